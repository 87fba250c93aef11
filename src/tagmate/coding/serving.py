"""All that an agent's process can reach: our tools, the metering proxy and the way out."""

import asyncio
import hmac
import secrets
import socket
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from aiohttp import web

from tagmate.coding.egress import Egress
from tagmate.coding.proxy import error_reply
from tagmate.coding.supervising import Supervisor

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

TOOLS_PATH = "/mcp"
_MOST_REQUEST = 64 << 20


class Endpoints:
    def __init__(self, tasks: Supervisor, tools: Handler, model: Handler | None) -> None:
        self._tasks, self._tools, self._model = tasks, tools, model
        self._open = AsyncExitStack()
        self.token = f"tagmate-{secrets.token_hex(24)}"

    async def serve_http(self, listener: socket.socket) -> None:
        http = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._open.push_async_callback(http.shutdown, 0.01)
        self._open.callback(http.pre_shutdown)  # Else idle connections are waited for.
        server = await asyncio.get_running_loop().create_server(http, sock=listener)
        self._open.callback(server.close)

    async def serve_way_out(self, listener: socket.socket, egress: Egress) -> None:
        server = await asyncio.start_server(
            lambda *ends: self._tasks.spawn(egress.serve(*ends)), sock=listener
        )
        self._open.callback(server.close)

    async def close(self) -> None:
        await self._open.aclose()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        offered = (request.headers.get("x-api-key") or bearer).encode(errors="replace")
        if not hmac.compare_digest(offered, self.token.encode()):
            return error_reply(401, "That is not this run's token.")
        if not (handler := self._tools if request.path == TOOLS_PATH else self._model):
            return error_reply(404, "There is nothing here.")
        request = request.clone(client_max_size=_MOST_REQUEST)
        return await self._tasks.spawn(_answered(handler, request))


async def _answered(handler: Handler, request: web.BaseRequest) -> web.StreamResponse:
    """A client's fault is no reason to end the run."""
    try:
        return await handler(request)
    except web.HTTPException as error:
        return error_reply(error.status, error.reason)
    except (ConnectionError, web.RequestPayloadError):
        return error_reply(400, "The request was cut short.")
