"""The runtime's side of a back end's work: each step goes by the journal, gate and meter."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import structlog

from tagmate.core.errors import ConfigError, LimitReached, ModelError
from tagmate.core.model import Model, Response, ToolSpec
from tagmate.delivery.progress import Progress
from tagmate.models.catalog import agent_of
from tagmate.runtime import asking, endings, hearing, prompting, wording
from tagmate.runtime.context import Context
from tagmate.runtime.gate import MAX_RESULT, Gate, find_tool
from tagmate.runtime.hearing import Heard
from tagmate.runtime.tool import Tool
from tagmate.runtime.transcript import Exchange, output_body, response_body
from tagmate.store import journal
from tagmate.store.database import Tx
from tagmate.store.messages import Line

log = structlog.get_logger()

SILENCE = ToolSpec(
    "stay_silent",
    "End your turn and post nothing. For messages that need no reply from you.",
    {"type": "object", "properties": {}},
)
# How much of the context to fill at first, and after each complaint that it overflowed.
_SHARES = (0.8, 0.4, 0.15)


class Silence(Exception):
    """The model decided that there is nothing to say."""


class RunTurn:
    def __init__(self, ctx: Context, heard: Heard | None, shown: ExitStack) -> None:
        self.ctx, self._heard, self._shown = ctx, heard, shown
        self.progress = Progress(ctx.run.requester.id, endings.stop_button(ctx.run), expected=False)
        self._model: str | None = None
        self.tools: dict[str, Tool] | None = None
        self.window: list[Line] | None = None
        self._fallen_back = False
        self._share = 0
        self._kept: journal.Entry | None = None
        self.active_at = time.monotonic()
        self.started = self.active_at - ctx.run.worked  # Moved on by any time spent waiting.

    @property
    def worked(self) -> float:
        return time.monotonic() - self.started

    def show(self) -> None:
        """Show progress in the message that is now the run's reply."""
        services, run = self.ctx.services, self.ctx.run
        if endings.shows_work(services, run):
            live = services.outbox.live(endings.reply_address(run), self.progress)
            self._shown.enter_context(live)

    @property
    def response(self) -> Response | None:
        exchange = self.ctx.transcript.in_hand
        return exchange.response if exchange else None

    async def ask(self) -> Response:
        ctx = self.ctx
        self._model = self._model or ctx.config.llm.model
        await self.listen()
        if not agent_of(ctx.config.llm.model):  # A change of engine waits for the next request.
            self._model = ctx.config.llm.model
        most = ctx.services.settings.tagmate_max_requests
        if len(ctx.transcript.own) >= most:
            raise LimitReached(f"I stopped after {most} steps without finishing.")
        while True:
            llm = ctx.config.llm
            name = llm.fallback_model if self._fallen_back else self._model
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
        if self.may_be_silent and any(call.name == SILENCE.name for call in calls):
            raise Silence
        self.ctx.reload()  # A rule written while the model was thinking already holds.
        tools = self.tools = self.tools or await self.ctx.all_tools()
        found = {position: find_tool(tools, calls[position].name) for position in exchange.open}
        return [(position, bool(tool and tool.read_only)) for position, tool in found.items()]

    async def call(self, position: int) -> None:
        gate = Gate(self.ctx, self._exchange, position)
        await gate.pass_through(self.tools or {}, self.progress)
        self.active_at = time.monotonic()

    def on_text(self, text: str) -> None:
        self.active_at = time.monotonic()
        self.progress.write(text)

    def on_attempt_over(self) -> None:
        self.active_at = time.monotonic()
        self.progress.end_text()

    def keep(self, tx: Tx, response: Response) -> None:
        run, body = self.ctx.run, response_body(response, self.ctx.services.clean)
        self._kept = journal.append(tx, run.conversation_id, run.id, "response", body)

    @property
    def _exchange(self) -> Exchange:
        return next(reversed(self.ctx.transcript.exchanges.values()))

    @property
    def may_be_silent(self) -> bool:
        return self.ctx.services.registry.kinds[self.ctx.run.kind].speaks == "optional"

    async def listen(self) -> None:
        """Reading everything again is what lets edits, deletions and new rules take hold."""
        ctx, services, heard = self.ctx, self.ctx.services, self._heard
        self._heard = None
        if heard is None:
            ctx.reload()
            heard = await ctx.db.write(
                hearing.listen, services, ctx.run.conversation_id, ctx.run.id
            )
        ctx.run, ctx.transcript = heard.transcript.run, heard.transcript
        if self.window is None:
            self.window = services.windows.choose(ctx.channel_id, heard.recent)
        elif self.window:
            self.window = [line for line in heard.recent if line.at >= self.window[0].at]
        self.progress.people = ctx.transcript.people
        self.progress.expected = not self.may_be_silent
        if (requests := ctx.transcript.just_heard) is not None:
            await self._brief(requests)
        self.tools = await ctx.all_tools()

    async def _brief(self, requests: Sequence[Line]) -> None:
        ctx, registry, run = self.ctx, self.ctx.services.registry, self.ctx.run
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
        ctx = self.ctx
        specs = [
            tool.spec
            for tool in (self.tools or {}).values()
            if (not tool.on_demand or tool.name in ctx.transcript.unlocked)
            and ctx.rule(tool) != "deny"
        ]
        specs += [SILENCE] * self.may_be_silent
        prompt = await prompting.build(ctx, model, specs, self.window or (), _SHARES[self._share])
        await asking.ask(ctx.services, ctx.run, ctx.config, model, prompt, ctx.run.kind, self)
        assert self._kept
        ctx.transcript.add(self._kept)
