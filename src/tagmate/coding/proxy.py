"""The metering proxy. An agent holds only its run's token, and the real key is added here."""

import asyncio
import io
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from typing import Any

import aiohttp
import orjson
from aiohttp import web
from yarl import URL

from tagmate.coding.connections import Connection, Upstream
from tagmate.coding.wires import Json, Refused, Tally, Wire
from tagmate.core.errors import LimitReached, ModelError
from tagmate.core.model import Rates, Response
from tagmate.governance.caps import Payer
from tagmate.governance.ledger import Ask
from tagmate.models import failures
from tagmate.models.catalog import Route, split_name
from tagmate.models.traits import listed_rates
from tagmate.runtime import asking
from tagmate.runtime.context import Context
from tagmate.runtime.turn import RunTurn

_PASSED_ON: tuple[str, ...] = (
    "accept",
    "user-agent",
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
)
# Codex tells OpenAI how its request is laid out, and which conversation's cache it is for.
_PASSED_ON += ("x-openai-internal-codex-responses-lite", "x-codex-beta-features", "session-id")
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
_MOST_READ = 64 << 20
_MOST_OUTPUT = 256_000


@dataclass(frozen=True, slots=True)
class _Priced:
    route: Route
    surcharge: float

    @property
    def name(self) -> str:
        return self.route.name

    def rates(self, input_tokens: int) -> Rates | None:
        rates = listed_rates(self.route, input_tokens)
        return rates and Rates(*(rate * self.surcharge for rate in astuple(rates)))


def quote(
    ctx: Context, route: Route, sizes: tuple[int, int, int], surcharge: float = 1
) -> tuple[Ask, Rates | None]:
    who, model = Payer.of(ctx.run), _Priced(route, surcharge)
    return ctx.services.meter.quote(who, ctx.config.budget, model, ctx.run.kind, *sizes)


def check_count(ctx: Context, made: int) -> None:
    """Raises unless another request may follow those that were made."""
    if made >= (limit := ctx.services.settings.tagmate_max_requests):
        raise LimitReached(f"I stopped after {limit} steps without finishing.")


def error_reply(status: int, message: str) -> web.Response:
    kind = "invalid_request_error" if status < 500 else "api_error"
    body = {"type": "error", "error": {"type": kind, "message": message}}
    return web.json_response(body, status=status)


class Proxy:
    def __init__(
        self,
        turn: RunTurn,
        model: str,
        connection: Connection,
        wire: Wire,
        session: aiohttp.ClientSession,
    ) -> None:
        assert connection.upstream
        self._turn, self._ctx, self._model = turn, turn.ctx, model
        self._connection, self._upstream = connection, connection.upstream
        self._wire, self._session = wire, session
        self._requests = 0
        self.served: dict[str, str] = {}  # The model that answered, by the one that was asked for.
        self.problem: ModelError | None = None  # Why the last request failed, if it did.

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """Raises whatever must end the run."""
        ctx, path = self._ctx, request.path.removeprefix("/v1")
        counting = path == "/messages/count_tokens"
        if request.method != "POST" or not (counting or path in self._wire.paths):
            return error_reply(404, "There is nothing here.")
        ctx.reload()
        try:
            body = orjson.loads(await request.read())
            route = replace(self._upstream.route, model=self._permitted(body["model"]))
            most, likely = self._wire.screen(body, self._upstream)
            if counting:
                return web.json_response({"input_tokens": likely})
            output = min(max(self._wire.wanted_output(body), 1), _MOST_OUTPUT)
            if self._upstream.rewrite:
                self._upstream.rewrite(body)
        except Refused as refusal:
            self.problem = ModelError(str(refusal))
            return error_reply(400, str(refusal))
        except _MALFORMED:
            return error_reply(400, "That is not a request for a model.")
        check_count(ctx, self._requests)
        self._requests += 1
        quoted = quote(ctx, route, (most, likely, output), self._upstream.surcharge)
        relay = _Relay(self._session, self._upstream, self._wire, route, request, path, body)
        return await self._spend(quoted, relay)

    async def _spend(self, quoted: tuple[Ask, Rates | None], relay: "_Relay") -> web.StreamResponse:
        ctx, services = self._ctx, self._ctx.services
        allowance = asking.allowance(services, ctx.run, ctx.config)
        spend = partial(services.meter.spend, ctx.run, quoted, relay.attempt)
        try:
            await asking.with_retries(
                services, ctx.run, lambda: spend(on_text=self._alive, allowance=allowance)
            )
        except ModelError as error:
            self.problem = error
            # An agent can mend a broken stream, and can shorten or change a request.
            if not relay.begun and (error.transient or relay.status not in (400, 404, 413)):
                raise
            return await relay.finish() if relay.begun else relay.refusal()
        self.problem = None
        self.served[relay.route.model] = relay.model or relay.route.model
        return await relay.finish()

    def _alive(self, text: str) -> None:
        self._turn.active_at = time.monotonic()

    def _permitted(self, model: str) -> str:
        """Sub-agents choose models too, and the sandbox's commands can read the token."""
        config, connection = self._ctx.config, self._connection
        agent, provider = split_name(self._model)[0], self._upstream.route.provider
        if not re.fullmatch(r"[\w./:@~+-]{1,200}", model, re.ASCII):
            raise Refused("That is not the name of a model.")
        chosen = connection.model
        # An agent turns a family's name, such as "opus", into that of its latest model.
        family = chosen.isalpha() and re.fullmatch(rf"claude-{chosen.lower()}(-\d+)+", model)
        if model == chosen or family:
            return model
        names = agent, f"{agent}/{model}", f"{provider}/{model}"
        declared = not connection.models or model in connection.models
        # OpenRouter searches the web for the one, and takes settings of any kind from the other.
        loaded = re.search(":online|@preset/", model.lower()) and model not in connection.models
        if loaded or not declared or not any(asking.permits(config, name) for name in names):
            raise Refused(f"`{model}` may not be used in this channel.")
        return model


class _Rejected(Exception):
    """In the shape that `failures.explain` reads."""

    def __init__(self, response: aiohttp.ClientResponse, body: Any) -> None:
        self.response, self.status_code, self.body = response, response.status, body


@dataclass(slots=True)
class _Relay:
    """One request, and its answer on the way back."""

    session: aiohttp.ClientSession
    upstream: Upstream
    wire: Wire
    route: Route
    request: web.BaseRequest
    path: str
    body: Json
    status: int = 0
    model: str = ""
    _kind: str = ""
    # Held back are the start, so that a failure there can be retried unseen, and the end, so that
    # the request is settled before the agent can act on it.
    _held: bytearray = field(default_factory=bytearray)
    _reply: web.StreamResponse | None = None

    @property
    def begun(self) -> bool:
        return self._reply is not None

    async def attempt(self, output: int, count: Callable[[str], None]) -> Response:
        tally, self._held, self.status = Tally(), bytearray(), 0
        try:
            async with self._post(output) as answer:
                self.status, self._kind = answer.status, answer.content_type
                if answer.status != 200:
                    self._held = await _whole(answer)
                    raise _Rejected(answer, self._held.decode(errors="replace") or "no reason")
                await self._read(answer, tally, count)
                if tally.error:
                    raise _Rejected(answer, tally.error)
            if not tally.finished:
                raise aiohttp.ClientPayloadError
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise failures.unreachable(self.route) from None
        except (aiohttp.ClientError, _Rejected, *_MALFORMED) as error:
            failure = failures.explain(error, self.route, started=self.status == 200)
            failure.transient &= not self.begun
            raise failure from None
        used, self.model = self.wire.usage(tally), tally.model
        rates = _Priced(self.route, self.upstream.surcharge).rates(used.input)
        used = replace(used, cost=rates.cost(used) if rates else None)
        return Response("…" * tally.spoke, usage=used, truncated=tally.truncated)

    async def finish(self) -> web.StreamResponse:
        with suppress(ConnectionError):
            await self._pass_on()
        assert self._reply is not None
        return self._reply

    def refusal(self) -> web.Response:
        return web.Response(body=self._taken(), status=self.status, content_type=self._kind)

    def _post(self, output: int) -> Any:
        upstream, given = self.upstream, self.request
        body = self.wire.limited(self.path, self.body, output)
        url = URL(upstream.url)
        url = url.with_path(url.path.rstrip("/") + self.path, keep_query=True)
        url = url.update_query(beta="true") if "beta" in given.query else url
        headers = {name: given.headers[name] for name in _PASSED_ON if name in given.headers}
        headers |= {"content-type": "application/json", **upstream.headers}
        data = io.BytesIO(orjson.dumps(body))
        return self.session.post(url, data=data, headers=headers, allow_redirects=False)

    async def _read(
        self, answer: aiohttp.ClientResponse, tally: Tally, count: Callable[[str], None]
    ) -> None:
        if self._kind == "application/json":
            self._held = await _whole(answer)
            list(self.wire.read(orjson.loads(self._held), tally))
            return
        rest, wrote = bytearray(), False
        async for piece in answer.content.iter_any():
            whole, end, after = piece.rpartition(b"\n")
            lines = b"".join((rest, whole, end)).splitlines(keepends=True) if end else []
            if end:
                rest.clear()
            rest += after
            for line in lines:
                if line.startswith(b"data:") and line[5:].lstrip().startswith(b"{"):
                    for text in self.wire.read(event := orjson.loads(line[5:]), tally):
                        wrote = True
                        count(text)
                    if self.upstream.restore and self.upstream.restore(event):
                        line = b"data: %b\n" % orjson.dumps(event)
                self._held += line
            if len(rest) + len(self._held) > _MOST_READ:
                raise ValueError
            if tally.finished or tally.error:
                self._held += b"\n"  # The blank line that ends an event may be yet to come.
                with suppress(TimeoutError, aiohttp.ClientError):  # To keep the connection.
                    await asyncio.wait_for(answer.content.read(), 0.2)
                return
            if wrote:
                await self._pass_on()

    async def _pass_on(self) -> None:
        if self._reply is None:
            self._reply = web.StreamResponse(headers={"content-type": self._kind})
            await self._reply.prepare(self.request)
        if self._held:
            await self._reply.write(self._taken())

    def _taken(self) -> bytes:
        """Errors may quote the key."""
        held, self._held = bytes(self._held), bytearray()
        key = self.route.key.encode()
        return held.replace(key, b"[key]") if len(key) >= 8 else held


async def _whole(answer: aiohttp.ClientResponse) -> bytearray:
    data = bytearray()
    async for piece in answer.content.iter_any():
        data += piece
        if len(data) > _MOST_READ:
            raise ValueError
    return data
