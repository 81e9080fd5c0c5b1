"""Finding and running the real servers that tests use."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def require(program):
    """The program's path. Without it the test is skipped, except in CI, where it fails."""
    folders = [os.environ["PATH"], "/usr/sbin", ROOT / ".tools/bin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))]
    if path := shutil.which(program, path=os.pathsep.join(map(str, folders))):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(probe, seconds=60, what="the condition"):
    """Polls until `probe` returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"{what} did not come about in {seconds} s"
        time.sleep(0.1)
    return found


@contextmanager
def running(argv, log, **options):
    with Path(log).open("ab") as output:
        process = subprocess.Popen([str(word) for word in argv], stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
