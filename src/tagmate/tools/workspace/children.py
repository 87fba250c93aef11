"""Child processes that are watched, bounded in number, and ended with their caller."""

import asyncio
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TypeVar

from tagmate.core.errors import ToolError

T = TypeVar("T")
Child = subprocess.Popen[bytes]

SCRIPTS = Path(__file__).parent / "scripts"
_TICK = 0.02


@dataclass(frozen=True, slots=True)
class Launch:
    arguments: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    fds: Sequence[int] = ()
    check: Callable[[], str | None] = lambda: None  # Gives a reason to end it.


@dataclass(frozen=True, slots=True)
class Ended:
    output: bytes
    status: int
    reason: str = ""  # Why we ended it, if we did.

    @property
    def failed(self) -> bool:
        return bool(self.status or self.reason)


def package_folders() -> list[Path]:
    """Where packages are installed. Checkouts that are on the path are left out."""
    names = ("site-packages", "dist-packages")
    return [path.resolve() for path in map(Path, sys.path) if path.name in names and path.is_dir()]


def own_python(script: str, *arguments: str, **env: str) -> Launch:
    """One of our scripts, in a Python that has our packages but none of our environment."""
    path = os.pathsep.join(map(str, package_folders()))
    python = [sys.executable, "-S", "-P", "-X", "utf8", str(SCRIPTS / "tied.py")]
    return Launch([*python, str(SCRIPTS / script), *arguments], {"PYTHONPATH": path, **env})


def supervise(
    launch: Launch, given: bytes, seconds: float, most: int, cancelled: threading.Event
) -> Ended:
    """Run it to its end, with `given` as its input and at most `most` bytes of output."""
    with tempfile.TemporaryFile() as stdin:
        stdin.write(given)
        stdin.seek(0)
        child = _start(launch, stdin)
    with child:
        try:
            output, reason = _watch(child, launch, seconds, most, cancelled)
        finally:
            _kill(child)
    return Ended(output, child.returncode, reason)


class Residents:
    """Children that stay for more jobs, for a script that takes longer to start than to work.

    A job is its size on a line, and then its bytes. The script ends each answer with a NUL, and
    leaves by itself once it has had no job for twice `stay` seconds.
    """

    def __init__(self, launch: Launch, stay: float) -> None:
        self._launch, self._stay = launch, stay
        self._idle: deque[tuple[Child, float]] = deque()

    def ask(self, given: bytes, seconds: float, most: int, cancelled: threading.Event) -> Ended:
        """As `supervise`. A child that did not answer in full is not used again."""
        child, answered = self._rested() or _start(self._launch, subprocess.PIPE), False
        assert child.stdin
        try:
            with suppress(BrokenPipeError):  # Its output then ends too.
                child.stdin.write(b"%d\n%b" % (len(given), given))
                child.stdin.flush()
            output, reason = _watch(child, self._launch, seconds, most, cancelled, until=b"\0")
            answered = not reason and output.endswith(b"\0")
        finally:
            if answered:
                self._idle.append((child, time.monotonic()))
            else:
                _dismiss(child)
        return Ended(output.removesuffix(b"\0"), 0 if answered else child.returncode, reason)

    def close(self) -> None:
        while child := self._rested():
            _dismiss(child)

    def _rested(self) -> Child | None:
        with suppress(IndexError):
            while True:
                child, since = self._idle.pop()
                if time.monotonic() - since < self._stay and child.poll() is None:
                    return child
                _dismiss(child)
        return None


def _start(launch: Launch, stdin: IO[bytes] | int) -> Child:
    return subprocess.Popen(
        launch.arguments,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=launch.env,
        cwd="/",
        pass_fds=launch.fds,
        start_new_session=True,
    )


def _watch(
    child: Child,
    launch: Launch,
    seconds: float,
    most: int,
    cancelled: threading.Event,
    until: bytes = b"",
) -> tuple[bytes, str]:
    """Its output, and any reason to end it."""
    assert child.stdout
    output, reason, began, checked = bytearray(), "", time.monotonic(), 0.0
    pipe = select.poll()
    pipe.register(child.stdout, select.POLLIN)
    while not (reason or (until and output.endswith(until))):
        if pipe.poll(_TICK * 1000):
            if not (piece := os.read(child.stdout.fileno(), 1 << 16)):
                # The pipe closes a moment before the exit status is ready.
                with suppress(subprocess.TimeoutExpired):
                    child.wait(1)
                break
            output += piece
        elapsed = time.monotonic() - began
        if cancelled.is_set():
            reason = "it was cancelled"
        elif len(output) > most:
            reason = f"it printed more than {most:,} bytes"
        elif elapsed > seconds:
            reason = f"it took more than {seconds:g} seconds"
        elif elapsed - checked >= _TICK:
            reason, checked = launch.check() or "", elapsed
    return bytes(output[:most]), reason


def _kill(child: Child) -> None:
    if child.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)


def _dismiss(child: Child) -> None:
    with suppress(BrokenPipeError), child:
        _kill(child)


class Places:
    """Threads of their own, so that long jobs never hold up the loop's shared ones."""

    def __init__(self, count: int, patience: float) -> None:
        self._free, self._patience = asyncio.Semaphore(count), patience
        self._threads = ThreadPoolExecutor(count, "tagmate-child")

    async def run(self, work: Callable[[threading.Event], T]) -> T:
        """`work` is given an event that is set when its caller is cancelled."""
        try:
            async with asyncio.timeout(self._patience):
                await self._free.acquire()
        except TimeoutError:
            raise ToolError("Too much other work is running. Try again shortly.") from None
        cancelled = threading.Event()
        try:
            return await asyncio.wrap_future(self._threads.submit(work, cancelled))
        finally:
            cancelled.set()
            self._free.release()
