"""What fake servers share: a loopback port, and a way to wait for what they see."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from aiohttp import web

T = TypeVar("T")


async def serve(app: web.Application, *, cancel: bool = True) -> tuple[web.AppRunner, str]:
    """The runner to clean up, and its address. With `cancel`, hanging up ends a handler."""
    runner = web.AppRunner(app, access_log=None, handler_cancellation=cancel, shutdown_timeout=0.02)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    return runner, f"http://127.0.0.1:{runner.addresses[0][1]}"


async def until(
    condition: Callable[[], T | None],
    seconds: float = 30,
    explain: Callable[[], str] = str,
    every: float = 0.005,
) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Still false after {seconds} s. {explain()}")
        await asyncio.sleep(every)
    return result
