"""The runtime's side of a back end's work: each step goes by the journal, gate and meter."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

import structlog

from tagmate.core.errors import ConfigError, LimitReached, ModelError
from tagmate.core.model import Model, Response, ToolSpec
from tagmate.delivery.progress import Progress
from tagmate.runtime import asking, hearing, prompting, wording
from tagmate.runtime.context import Context
from tagmate.runtime.gate import MAX_RESULT, Gate, find_tool
from tagmate.runtime.hearing import Heard
from tagmate.runtime.tool import Tool
from tagmate.runtime.transcript import Exchange, output_body, response_body
from tagmate.store import journal
from tagmate.store.database import Tx
from tagmate.store.messages import Line

log = structlog.get_logger()

_SILENCE = ToolSpec(
    "stay_silent",
    "End your turn and post nothing. For messages that need no reply from you.",
    {"type": "object", "properties": {}},
)
# How much of the context to fill at first, and after each complaint that it overflowed.
_SHARES = (0.8, 0.4, 0.15)


class Silence(Exception):
    """The model decided that there is nothing to say."""


class RunTurn:
    def __init__(self, ctx: Context, progress: Progress, heard: Heard | None) -> None:
        self._ctx, self._progress, self._heard = ctx, progress, heard
        self._tools: dict[str, Tool] | None = None
        self._window: list[Line] | None = None
        self._fallen_back = False
        self._share = 0
        self._kept: journal.Entry | None = None
        self.active_at = time.monotonic()

    @property
    def response(self) -> Response | None:
        exchange = self._ctx.transcript.in_hand
        return exchange.response if exchange else None

    async def ask(self) -> Response:
        ctx = self._ctx
        await self._listen()
        most = ctx.services.settings.tagmate_max_requests
        if len(ctx.transcript.own) >= most:
            raise LimitReached(f"I stopped after {most} steps without finishing.")
        while True:
            llm = ctx.config.llm
            name = llm.fallback_model if self._fallen_back else llm.model
            try:
                await self._request(await ctx.services.models.get(name or ""))
                return self._exchange.response
            except ModelError as error:
                if error.overflow and self._share + 1 < len(_SHARES):
                    self._share += 1
                elif llm.fallback_model and not self._fallen_back:
                    log.warning("using the fallback model", run=ctx.run.id, cause=str(error))
                    self._fallen_back, self._share = True, 0
                else:
                    raise
            except ConfigError as error:
                if self._fallen_back:
                    raise ConfigError(
                        f"The model failed, and so did its fallback. {error}"
                    ) from None
                raise

    async def open_calls(self) -> Sequence[tuple[int, bool]]:
        exchange = self._exchange
        calls = exchange.response.calls
        if self._may_be_silent and any(call.name == _SILENCE.name for call in calls):
            raise Silence
        self._ctx.reload()  # A rule written while the model was thinking already holds.
        tools = self._tools = self._tools or await self._ctx.all_tools()
        found = {position: find_tool(tools, calls[position].name) for position in exchange.open}
        return [(position, bool(tool and tool.read_only)) for position, tool in found.items()]

    async def call(self, position: int) -> None:
        gate = Gate(self._ctx, self._exchange, position)
        await gate.pass_through(self._tools or {}, self._progress)
        self.active_at = time.monotonic()

    def on_text(self, text: str) -> None:
        self.active_at = time.monotonic()
        self._progress.write(text)

    def on_attempt_over(self) -> None:
        self.active_at = time.monotonic()
        self._progress.end_text()

    def keep(self, tx: Tx, response: Response) -> None:
        run, body = self._ctx.run, response_body(response, self._ctx.services.clean)
        self._kept = journal.append(tx, run.conversation_id, run.id, "response", body)

    @property
    def _exchange(self) -> Exchange:
        return next(reversed(self._ctx.transcript.exchanges.values()))

    @property
    def _may_be_silent(self) -> bool:
        return self._ctx.services.registry.kinds[self._ctx.run.kind].speaks == "optional"

    async def _listen(self) -> None:
        """Reading everything again is what lets edits, deletions and new rules take hold."""
        ctx, services, heard = self._ctx, self._ctx.services, self._heard
        self._heard = None
        if heard is None:
            ctx.reload()
            heard = await ctx.db.write(
                hearing.listen, services, ctx.run.conversation_id, ctx.run.id
            )
        ctx.run, ctx.transcript = heard.transcript.run, heard.transcript
        if self._window is None:
            self._window = services.windows.choose(ctx.channel_id, heard.recent)
        elif self._window:
            self._window = [line for line in heard.recent if line.at >= self._window[0].at]
        self._progress.people = ctx.transcript.people
        self._progress.expected = not self._may_be_silent
        if (requests := ctx.transcript.just_heard) is not None:
            await self._brief(requests)
        self._tools = await ctx.all_tools()

    async def _brief(self, requests: Sequence[Line]) -> None:
        ctx, registry, run = self._ctx, self._ctx.services.registry, self._ctx.run
        writes = []
        for note in [await registry.attempt(hook, ctx, requests) for hook in registry.briefing]:
            if note:
                text = wording.clip(registry.clean(note.text), MAX_RESULT)
                body = output_body(replace(note, text=text, receipt=registry.clean(note.receipt)))
                where = run.conversation_id, run.id
                writes.append(ctx.db.write(journal.append, *where, "note", body, note.sources))
        for entry in await asyncio.gather(*writes) if writes else ():
            ctx.transcript.add(entry)

    async def _request(self, model: Model) -> None:
        ctx = self._ctx
        specs = [
            tool.spec
            for tool in (self._tools or {}).values()
            if (not tool.on_demand or tool.name in ctx.transcript.unlocked)
            and ctx.rule(tool) != "deny"
        ]
        specs += [_SILENCE] * self._may_be_silent
        prompt = await prompting.build(ctx, model, specs, self._window or (), _SHARES[self._share])
        await asking.ask(ctx.services, ctx.run, ctx.config, model, prompt, ctx.run.kind, self)
        assert self._kept
        ctx.transcript.add(self._kept)
