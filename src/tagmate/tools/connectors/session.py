"""One session with a server, on the MCP SDK. Importing this takes about a second."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from importlib.metadata import version
from pathlib import Path
from time import monotonic
from typing import Any

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError
from pydantic import ValidationError

from tagmate.core.errors import ToolError
from tagmate.runtime.plugins import Registry
from tagmate.tools.connectors.failures import Down, Lost
from tagmate.tools.connectors.oauth import Login
from tagmate.tools.connectors.schemas import Json
from tagmate.tools.connectors.servers import Offer
from tagmate.tools.connectors.transports import Child, Refused, Web

MAX_TOOLS = 2000
_START_SECONDS = 120  # A command such as npx may download the server first.
_ANSWER_SECONDS = 15
_QUIET_SECONDS, _PULSE_SECONDS = 1.0, 4.0
_US = types.Implementation(name="tagmate", version=version("tagmate"))


class Session:
    """One task opens and closes it. Any task may call through it."""

    def __init__(
        self, offer: Offer, registry: Registry, folder: Path, wake: Callable[[], None]
    ) -> None:
        server = offer.server.resolved(registry.settings.env, registry.redact)
        self._server, self._wake, self._clean = server, wake, registry.clean
        self._login = Login(server, offer.home, registry)
        self._way = (
            Web(server, self._login.auth if self._login.applies else None)
            if server.url
            else Child(server, folder, registry.clean)
        )
        self._client: Client
        self._asking, self._answered_at, self._busy = asyncio.Lock(), 0.0, 0
        self.ended = False
        self.in_doubt = False  # Its tools may have changed, or it may be dead.

    @contextlib.asynccontextmanager
    async def open(self, retries: int, scope: anyio.CancelScope) -> AsyncIterator[None]:
        """Raises Down. Cancelling `scope` abandons it, and still cleans up."""
        way = self._way
        # Some older servers exit when asked which protocol they speak.
        old = way.is_sse if isinstance(way, Web) else retries % 2
        self._client = Client(
            self._watched(),
            mode="legacy" if old else "auto",
            client_info=_US,
            message_handler=self._hear,
            cache=None,
            validate_tool_results=False,
        )
        seconds = _START_SECONDS if isinstance(way, Child) else _ANSWER_SECONDS
        scope.deadline = anyio.current_time() + seconds
        try:
            with scope:
                async with self._client, anyio.create_task_group() as listening:
                    scope.deadline = float("inf")
                    if isinstance(way, Web):
                        way.established = True
                    listening.start_soon(self._listen)
                    yield
                    listening.cancel_scope.cancel()
                    scope.deadline = anyio.current_time() + 2  # A goodbye can hang too.
                    return
            raise TimeoutError
        except Exception as error:
            raise self._explain(error) from None
        finally:
            self.ended = True

    async def tools(self) -> list[Json]:
        self.in_doubt = False
        found: list[Json] = []
        if not self._client.server_capabilities.tools:
            return found
        cursor = None
        with anyio.fail_after(_ANSWER_SECONDS):
            while len(found) <= MAX_TOOLS:
                page = await self._client.list_tools(cursor=cursor)
                found += (tool.model_dump(by_alias=True, exclude_none=True) for tool in page.tools)
                if not (cursor := page.next_cursor):
                    return found
        raise Down(f"it has more than {MAX_TOOLS:,} tools")

    async def check_pulse(self) -> None:
        """Tells a frozen server from a long call, before making one. Raises Down or Lost."""
        async with self._asking:
            if self.ended:
                raise Lost("the connection broke", sent=False)
            # A server that is busy with a call may be unable to answer anything else.
            if self._busy or monotonic() - self._answered_at < _QUIET_SECONDS:
                return
            session, spoken = self._client.session, self._client.protocol_version
            try:
                async with asyncio.timeout(_PULSE_SECONDS):
                    await (
                        session.send_ping() if spoken < "2026" else session.send_discover(spoken)
                    )
            except (TimeoutError, ConnectionClosedError) as error:
                self._end()
                down = self._explain(error)
                raise (down if down.slow else Lost(str(down), sent=False)) from None
            except (MCPError, OAuthError, ValidationError):
                pass  # A refusal is a sign of life too.
            self._answered_at = monotonic()

    async def call(self, name: str, arguments: Json) -> Json:
        """Raises Lost, TimeoutError or ToolError. Cancelling it tells the server to stop."""
        self._busy += 1
        try:
            async with asyncio.timeout(self._server.timeout_seconds):
                result = await self._client.call_tool(name, arguments)
            self._answered_at = monotonic()
        except (TimeoutError, RequestTimeoutError):
            self._doubt()
            raise TimeoutError from None
        except ConnectionClosedError as error:
            cause = error.__cause__
            unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) or (
                isinstance(cause, Refused) and cause.status < 500
            )
            # The same errors can come from resuming an answer that had already begun.
            unsent = unsent and error.error.message.startswith("HTTP request failed")
            self._end() if unsent else self._doubt()
            raise Lost(str(self._explain(error)), sent=not unsent) from None
        except OAuthError as error:
            self._doubt()
            raise ToolError(f"Not made: {self._explain(error)}.") from None
        except MCPError as error:
            message = self._clean(error.error.message)[:2000]
            raise ToolError(f"{self._server.name} answered with an error: {message}") from None
        except ValidationError:
            raise ToolError("The call was made, but the server's answer is unreadable.") from None
        finally:
            self._busy -= 1
        return result.model_dump(by_alias=True, exclude_none=True, mode="json")

    def _doubt(self) -> None:
        self.in_doubt = True
        self._wake()

    def _end(self) -> None:
        self.ended = True
        self._wake()

    @contextlib.asynccontextmanager
    async def _watched(self) -> AsyncIterator[Any]:
        async with self._way.open() as (incoming, outgoing):
            yield _Watched(incoming, self._end), outgoing

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._doubt()

    async def _listen(self) -> None:
        """Since 2026, servers announce changes only to those who ask."""
        tools = self._client.server_capabilities.tools
        if tools and tools.list_changed:
            with contextlib.suppress(
                ListenNotSupportedError, SubscriptionLost, MCPError, OAuthError, TimeoutError
            ):
                async with self._client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._doubt()
            if self._client.protocol_version >= "2026":
                self._doubt()

    def _explain(self, error: BaseException) -> Down:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ConnectionClosedError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, Down):
            return error
        way = self._way
        said = way.last_words if isinstance(way, Child) else ""
        # The text of an HTTP error may quote an address or a header.
        told = "" if isinstance(error, httpx2.HTTPError) else self._clean(str(error))[:300]
        slow = isinstance(error, TimeoutError | RequestTimeoutError | httpx2.TimeoutException)
        reason = "it doesn't answer" if slow else self._reason(error)
        return Down(reason, slow=slow, detail=said or told)

    def _reason(self, error: BaseException) -> str:
        status = self._way.status if isinstance(self._way, Web) else 0
        if isinstance(error, AuthorizationRequiredError) or status == 401:
            if self._login.has_own_header:
                return "it refused its credentials (HTTP 401)"
            return f"it needs a sign-in: the operator runs `{self._login.command}`"
        if isinstance(error, OAuthError):
            return "its sign-in could not be renewed"
        if isinstance(error, httpx2.ConnectError):
            secure = "CERTIFICATE" in str(error).upper()
            return "its certificate is not trusted" if secure else "it can't be reached"
        if isinstance(error, httpx2.LocalProtocolError | UnicodeEncodeError):
            return "one of its headers is not valid"
        if status >= 300:
            return f"it answered HTTP {status}"
        if isinstance(error, ConnectionClosedError | httpx2.TransportError):
            return "it exited" if isinstance(self._way, Child) else "the connection broke"
        return "it doesn't answer as an MCP server"


class _Watched(ObjectReceiveStream[Any]):
    """The SDK tells only callers that the other side has gone. This tells the owner."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream, self._on_end = stream, on_end

    async def receive(self) -> Any:
        try:
            return await self._stream.receive()
        except (anyio.EndOfStream, anyio.ClosedResourceError):
            self._on_end()
            raise

    async def aclose(self) -> None:
        await self._stream.aclose()
