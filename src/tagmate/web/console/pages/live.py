"""Server-sent events that name a topic with news. The page then fetches itself again."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from tagmate.core.news import SETUP
from tagmate.web.console.gates import SignedIn

router = APIRouter(include_in_schema=False)

_QUIET_SECONDS = 25  # Proxies cut a connection that stays silent.
_LIFE_SECONDS = 300  # The browser then connects again, and so is authorised again.


@router.get("/live")
async def live(
    request: Request, viewer: SignedIn, topic: Annotated[list[str], Query(max_length=20)]
) -> Response:
    for _, _, folder in (name.partition(":") for name in topic):
        if folder:
            await viewer.scope(folder)
    console, app = request.state.console, request.state.app

    async def events() -> AsyncIterator[str]:
        loop = asyncio.get_running_loop()
        until = loop.time() + _LIFE_SECONDS
        with app.services.news.subscribe((*topic, SETUP)) as news:
            yield "retry: 1000\n\n"
            while loop.time() < until and console.is_showing(app):
                heard: set[str] = set()
                with contextlib.suppress(TimeoutError):
                    heard = await asyncio.wait_for(news.next(), _QUIET_SECONDS)
                yield "".join(f"data: {name}\n\n" for name in heard.intersection(topic)) or ":\n\n"

    headers = {"X-Accel-Buffering": "no"}
    return StreamingResponse(events(), media_type="text/event-stream", headers=headers)
