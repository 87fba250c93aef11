"""Runs the script that it is given, for no longer than Tagmate lives."""

import os
import runpy
import select
import signal
import sys
import threading


def end_with_tagmate() -> None:
    """Our output's pipe reports an error once nobody is left to read it."""
    pipe = select.poll()
    pipe.register(1, select.POLLERR | select.POLLHUP)
    pipe.poll()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=end_with_tagmate, daemon=True).start()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
