"""Caps on a whole sandbox. Those of the kernel hold for one process, and not all for root."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from tagmate.tools.workspace import tree
from tagmate.tools.workspace.limits import MB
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


class TreeWatch(DiskWatch):
    """Looks through the sandbox's own /proc, which lists just its processes."""

    def __init__(self, space: Workspace, info: int) -> None:
        super().__init__(space)
        self._info, self._began = info, time.monotonic()
        self._proc: Path | None = None
        self._processes: list[Path] = []

    def __call__(self) -> str | None:
        limits = self._space.limits
        try:
            self._processes = [p for p in self._find().iterdir() if p.name.isdigit()]
        except OSError:  # It is starting or ending.
            late = time.monotonic() - self._began > _START_SECONDS
            return "it could not be watched" if late else None
        self._began = time.monotonic()
        tasks = kilobytes = 0
        for process in self._processes:
            with suppress(OSError, IndexError):  # It has just ended.
                threads = list((process / "task").iterdir())
                tasks += len(threads)
                # A main thread that has ended shows no memory, so ask the newest.
                kilobytes += sum(map(int, _MEMORY.findall((threads[-1] / "status").read_bytes())))
            if tasks > limits.processes:
                return f"it ran more than {limits.processes} processes and threads"
        if kilobytes * 1024 > limits.memory_mb * MB:
            return f"it used more than {limits.memory_mb:,} MB of memory"
        return super().__call__()

    def _find(self) -> Path:
        if self._proc is None:
            if not (found := re.search(rb'"child-pid": (\d+)\D', os.pread(self._info, 4096, 0))):
                raise FileNotFoundError
            proc = Path(f"/proc/{int(found[1])}/root/proc")
            if proc.stat().st_dev == Path("/proc").stat().st_dev:
                raise FileNotFoundError  # It still has the host's root.
            self._proc = proc
        return self._proc

    def _unnamed(self) -> int:
        """Files that were deleted but are held open still fill the disk."""
        device, sizes = self._space.root.stat().st_dev, {}
        for process in self._processes:
            with suppress(OSError):
                for handle in (process / "fd").iterdir():
                    info = handle.stat()
                    if info.st_dev == device and not info.st_nlink:
                        sizes[info.st_ino] = tree.weight(info)
        return sum(sizes.values())
