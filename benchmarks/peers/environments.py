"""One virtual environment for each peer, under .bench/.

To move a peer to another version, edit its file in locks/ and run there:

    uv pip compile --python-version 3.11 --no-annotate --no-header mlflow.in -o mlflow.lock
"""

import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
WORK = ROOT / ".bench"
_LOCKS = Path(__file__).with_name("locks")


@cache
def programs_of(peer: str) -> Path:
    """Installs the peer if need be, and returns the folder of its programs."""
    folder, uv = WORK / peer, [sys.executable, "-m", "uv", "--quiet"]
    if not folder.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    # Without byte code, a peer's first start would be slower than its users' starts are.
    subprocess.run([*uv, "pip", "sync", "--compile-bytecode", "--python", folder, _LOCKS / f"{peer}.lock"], check=True)
    return folder / "bin"


def version_of(peer: str) -> str:
    return (_LOCKS / f"{peer}.in").read_text().strip().partition("==")[2]
