"""Runs an agent that has no sandbox, and ends all that it started when it or Tagmate ends."""

import ctypes
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER


def parents() -> dict[int, int]:
    if sys.platform != "linux":
        rows = subprocess.run(("ps", "-A", "-o", "pid=,ppid="), capture_output=True).stdout
        return {int(row.split()[0]): int(row.split()[1]) for row in rows.splitlines()}
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            found[int(stat.parent.name)] = int(stat.read_bytes().rpartition(b")")[2].split()[1])
    return found


def end_descendants() -> None:
    """Commands are put in process groups of their own, so no one signal reaches them all."""
    while True:
        parent_of, family = parents(), [os.getpid()]
        for member in family:
            family += [pid for pid, parent in parent_of.items() if parent == member]
        for pid in family[1:]:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        try:
            os.wait()
        except ChildProcessError:
            return


def main() -> None:
    line, *command = sys.argv[1:]
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)
    agent = subprocess.Popen(command)
    while agent.poll() is None and not select.select([int(line)], [], [], 0.02)[0]:
        pass
    end_descendants()
    sys.exit(agent.returncode != 0)


if __name__ == "__main__":
    main()
