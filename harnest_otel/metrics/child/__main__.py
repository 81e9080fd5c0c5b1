"""The child's side: it loads one function, then answers calls until its parent goes away."""

import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from harnest_otel.model.garbage import collect_rarely

GRACE_SECONDS = 2
MAX_MESSAGE_CHARS = 2000


def serve(connection: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    function: Callable[[Any], Any] | None = None
    while True:
        seconds, request = connection.recv()
        # A regular expression never lets that thread run. This watchdog is in C, and needs no parent either.
        faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True)
        try:
            if function is None:
                function, reply = request()
            else:
                reply = function(request)
        except BaseException as error:  # noqa: BLE001 (a metric may even call sys.exit)
            notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ())[-1:])
            connection.send((False, f"{type(error).__name__}: {error}"[:MAX_MESSAGE_CHARS] + notes[:MAX_MESSAGE_CHARS]))
        else:
            connection.send((True, reply))
        faulthandler.cancel_dump_traceback_later()


def _end_with_parent() -> None:
    """Standard input is a pipe that the parent never writes to, so it ends only when the parent does."""
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    collect_rarely()
    serve(Connection(int(sys.argv[1])))
