"""Temporary files for what would not fit in memory. They are written and read by this program alone."""

import pickle
import tempfile
from pathlib import Path
from typing import Any, Self

import zstandard

from harnest_otel.model import UserError

Place = tuple[str, int, int]
"""A spool's path, and the offset and length of one record. Any process can load it once the spool is closed."""


class Spool:
    def __init__(self, folder: str) -> None:
        self._file = tempfile.NamedTemporaryFile(dir=folder, delete=False, buffering=0)  # noqa: SIM115
        self._compress = zstandard.ZstdCompressor(level=1).compress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def add(self, value: Any) -> Place:
        record, offset = self._compress(pickle.dumps(value, pickle.HIGHEST_PROTOCOL)), self._file.tell()
        try:
            while (written := self._file.tell() - offset) < len(record):
                self._file.write(record[written:])
        except OSError as error:
            cure = "set TMPDIR to a folder with more room"
            raise UserError(f"cannot write to {tempfile.gettempdir()}: {error.strerror}; {cure}") from error
        return self._file.name, offset, len(record)


def load(place: Place) -> Any:
    path, offset, length = place
    with Path(path).open("rb", buffering=0) as file:
        file.seek(offset)
        return pickle.loads(zstandard.decompress(file.read(length)))
