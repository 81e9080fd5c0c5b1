"""Loaded before an application's first import: a library that tries to phone home fails before it sends anything."""

import sys
from typing import Any


def _loopback_only(event: str, args: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"The recorder allows only 127.0.0.1, not {host}")


sys.addaudithook(_loopback_only)
