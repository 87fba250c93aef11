"""Caps on a whole sandbox. Those of the kernel hold for one process, and not all for root."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from tagmate.tools.workspace import tree
from tagmate.tools.workspace.limits import MB, Limits
from tagmate.tools.workspace.space import Workspace

_MEMORY = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap|VmPTE):\s+(\d+)", re.MULTILINE)
_DISK_EVERY = 0.1
_START_SECONDS = 10


class DiskWatch:
    def __init__(self, space: Workspace) -> None:
        self._space, self._due = space, time.monotonic() + _DISK_EVERY
        # One that starts too full must be able to delete, and may not grow. See `Sandbox`.
        self._full = bool(space.excess(space.entries()))

    def __call__(self) -> str | None:
        if (now := time.monotonic()) < self._due:
            return None
        excess = self._space.excess(self._space.entries(), self._unnamed())
        # Counting a large workspace must leave time to watch the rest.
        self._due = now + max(_DISK_EVERY, 4 * (time.monotonic() - now))
        if self._full:
            self._full, self._due = False, now + 2
            return None
        return excess

    def _unnamed(self) -> int:
        return 0


def first_process(info: int) -> Path:
    """The sandbox's process 1 in the host's /proc, once bubblewrap has named it."""
    if not (found := re.search(rb'"child-pid": (\d+)\D', os.pread(info, 4096, 0))):
        raise FileNotFoundError
    return Path(f"/proc/{int(found[1])}")


class ProcessWatch:
    """Looks through the sandbox's own /proc, which lists just its processes."""

    def __init__(self, limits: Limits, info: int) -> None:
        self._limits, self._info, self._began = limits, info, time.monotonic()
        self._proc: Path | None = None
        self.processes: list[Path] = []

    def __call__(self) -> str | None:
        limits = self._limits
        try:
            self.processes = [p for p in self._find().iterdir() if p.name.isdigit()]
        except OSError:  # It is starting or ending.
            late = time.monotonic() - self._began > _START_SECONDS
            return "it could not be watched" if late else None
        self._began = time.monotonic()
        tasks = kilobytes = 0
        for process in self.processes:
            with suppress(OSError, IndexError):  # It has just ended.
                threads = list((process / "task").iterdir())
                tasks += len(threads)
                # A main thread that has ended shows no memory, so ask the newest.
                kilobytes += sum(map(int, _MEMORY.findall((threads[-1] / "status").read_bytes())))
            if tasks > limits.processes:
                return f"it ran more than {limits.processes} processes and threads"
        if kilobytes * 1024 > limits.memory_mb * MB:
            return f"it used more than {limits.memory_mb:,} MB of memory"
        return None

    def _find(self) -> Path:
        if self._proc is None:
            proc = first_process(self._info) / "root" / "proc"
            if proc.stat().st_dev == Path("/proc").stat().st_dev:
                raise FileNotFoundError  # It still has the host's root.
            self._proc = proc
        return self._proc


class TreeWatch(DiskWatch):
    def __init__(self, space: Workspace, info: int) -> None:
        super().__init__(space)
        self._tree = ProcessWatch(space.limits, info)

    def __call__(self) -> str | None:
        return self._tree() or super().__call__()

    def _unnamed(self) -> int:
        """Files that were deleted but are held open still fill the disk."""
        device, sizes = self._space.root.stat().st_dev, {}
        for process in self._tree.processes:
            with suppress(OSError):
                for handle in (process / "fd").iterdir():
                    info = handle.stat()
                    if info.st_dev == device and not info.st_nlink:
                        sizes[info.st_ino] = tree.weight(info)
        return sum(sizes.values())
