"""The compressed archives of captures that the tests read."""

import io
import tarfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "tests" / "recordings"
ARCHIVES = {"support": "captures.tar.xz", "travel": "variants.tar.xz"}
FURTHER_ARCHIVE = "further.tar.xz"


def replace_captures(path: Path, captures: dict[str, dict[str, bytes]]) -> None:
    """`captures` holds the files of each `producer/scenario`. All others stay as they are."""
    files = {f"{capture}/{name}": body for capture, own in captures.items() for name, body in own.items()}
    if path.exists():
        with tarfile.open(path) as archive:
            for member in archive:
                if member.name.rpartition("/")[0] not in captures and (content := archive.extractfile(member)):
                    files[member.name] = content.read()
    unfinished = path.with_suffix(".new")
    with tarfile.open(unfinished, "w:xz") as archive:
        for name, body in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(body)
            archive.addfile(member, io.BytesIO(body))
    unfinished.replace(path)
