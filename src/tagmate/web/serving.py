"""Plain handlers as a Starlette application, and uvicorn inside a process that has other work."""

import asyncio
import contextlib
import socket
from collections.abc import Iterable, Iterator
from functools import partial

import structlog
import uvicorn
from starlette import requests, routing
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.types import ASGIApp

from tagmate.core.http import Reply, Request, Route
from tagmate.store.database import StoreError

log = structlog.get_logger()

BODY_SECONDS = 15
MAX_CONNECTIONS = 256
# Hanging up on a caller that is still sending would lose it the answer that says why.
_DISCARD = 25 * 2**20


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the whole process."""
        yield


async def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Until cancelled. Requests in hand then get two seconds to finish."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=2,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving


def application(routes: Iterable[Route]) -> Starlette:
    return Starlette(
        routes=[routing.Route(r.path, partial(_respond, r), methods=[r.method]) for r in routes]
    )


async def _respond(route: Route, request: requests.Request) -> Response:
    try:
        reply = await _reply(route, request)
    except StoreError as error:
        log.error("a request could not be stored", path=route.path, cause=str(error))
        reply = Reply(503, "This could not be stored. Send it again.")
    except Exception as error:
        log.error("a request failed", path=route.path, exc_info=error)
        reply = Reply(500, "Something broke. The log has the details.")
    return Response(reply.body, reply.status, reply.headers, reply.media_type)


async def _reply(route: Route, request: requests.Request) -> Reply:
    close = {"Connection": "close"}
    body, size = bytearray(), 0
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                if (size := size + len(chunk)) <= route.limit:
                    body += chunk
                elif size > route.limit + _DISCARD:
                    break
    except (TimeoutError, requests.ClientDisconnect):
        return Reply(408, f"The body did not arrive within {BODY_SECONDS} s.", headers=close)
    if size > route.limit:
        return Reply(413, f"The body is over {route.limit:,} bytes.", headers=close)
    sent = request.method, request.path_params, dict(request.headers), bytes(body)
    return await route.handle(Request(*sent, request.receive))  # Only the hang-up is left to get.
