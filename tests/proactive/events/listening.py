"""The public listener of a team's app, on a free loopback port."""

import contextlib

import aiohttp
from structlog.testing import capture_logs

from tagmate.web import public


@contextlib.asynccontextmanager
async def listening(team):
    """Gives an HTTP client of it. Start the team with TAGMATE_PUBLIC_PORT=0."""
    async with contextlib.AsyncExitStack() as stack:
        with capture_logs() as logs:
            await stack.enter_async_context(public.listening(team.app))
            [port] = await team.until(lambda: [line["port"] for line in logs if "port" in line])
        yield await stack.enter_async_context(aiohttp.ClientSession(f"http://127.0.0.1:{port}"))
