"""Runs a stdio server, and ends all its processes once it or Tagmate has gone.

A script, so that it works even after SIGKILL: `leash.py TAGMATE_PID COMMAND [ARGUMENT...]`.
It leads its own process group.
"""

import os
import signal
import subprocess
import sys
import time


def main(parent: int, command: list[str]) -> None:
    server = subprocess.Popen(command)
    for pipe in (0, 1, 2):  # Only the server may hold them, so that its end is seen at once.
        os.close(pipe)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while server.poll() is None and os.getppid() == parent:
        time.sleep(0.2)
    os.killpg(os.getpid(), signal.SIGTERM)
    deadline = time.monotonic() + 1
    while server.poll() is None and time.monotonic() < deadline:
        time.sleep(0.05)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
