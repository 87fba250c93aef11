"""The bot under test: a shell command, with its process tree measured through /proc."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

# Positions in /proc/PID/stat, counted after the command name.
PARENT, SESSION, CPU_TICKS, RSS_PAGES = 1, 3, slice(11, 15), 21


class Bot:
    def __init__(self, command: str, env: dict[str, str], cwd: Path, log: Path) -> None:
        self.command, self.env, self.cwd, self.log = command, env, cwd, log
        self._process: subprocess.Popen[bytes] | None = None

    def spawn(self) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self.command,
                shell=True,
                env=self.env,
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def exited(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def kill(self) -> None:
        """SIGKILL the process group, and any descendant that has left it."""
        if self._process is None:
            return
        tree = self._tree()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        for pid in tree:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._process.wait()
        self._process = None

    def pids(self) -> list[int]:
        """Its own first, then its descendants'."""
        return sorted(self._tree(), key=lambda pid: pid != self._process.pid)

    def cpu_ms(self) -> float:
        """User and system time of the tree, with that of the children it has reaped."""
        ticks = sum(int(n) for stat in self._tree().values() for n in stat[CPU_TICKS])
        return ticks * 1000 / os.sysconf("SC_CLK_TCK")

    def rss_mib(self) -> float:
        pages = sum(int(stat[RSS_PAGES]) for stat in self._tree().values())
        return round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1)

    def _tree(self) -> dict[int, list[str]]:
        if self._process is None:
            return {}
        stats = {}
        for pid in filter(str.isdigit, (entry.name for entry in Path("/proc").iterdir())):
            with contextlib.suppress(OSError):
                stats[int(pid)] = Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()
        tree = {pid: s for pid, s in stats.items() if int(s[SESSION]) == self._process.pid}
        while more := {p: s for p, s in stats.items() if p not in tree and int(s[PARENT]) in tree}:
            tree |= more
        return tree
