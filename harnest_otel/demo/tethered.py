"""`harnest-otel`, stopping when its input closes, so that the service cannot outlive a demo that was killed."""

import os
import runpy
import signal
import threading


def stop_at_end_of_input() -> None:
    os.read(0, 1)
    # This process leads a group of its own. Its workers go with it, even those that are still starting.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    runpy.run_module("harnest_otel")
