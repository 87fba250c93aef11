"""An agent's calls, through the same gate and journal as the native loop's."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

import orjson

from tagmate.core.coding import Action
from tagmate.core.model import Response, ToolCall, ToolSpec
from tagmate.governance import approvals
from tagmate.runtime import approving, endings
from tagmate.runtime.context import Context
from tagmate.runtime.gate import Gate, NeedsApproval
from tagmate.runtime.hearing import Ended
from tagmate.runtime.tool import Arguments, Output, Tool
from tagmate.runtime.transcript import response_body
from tagmate.runtime.turn import RunTurn
from tagmate.store import journal
from tagmate.store.database import Tx
from tagmate.store.runs import Run, is_unfinished, move_run

Result = Mapping[str, Any]  # As the journal holds it.

# A call's id says who makes it: the agent itself, or we for the agent.
_THEIRS, _OURS = "agent_", "served_"
_LOOK_EVERY = 0.2  # A click or a Stop may reach another process, so only the store can tell.


class Calls:
    def __init__(self, turn: RunTurn, model: str) -> None:
        self._turn, self._ctx, self._model = turn, turn.ctx, model
        self._asking = asyncio.Lock()  # A run waits for one approval at a time.
        self._decisions = 0
        # Those that an earlier process left waiting. Making one again takes up its approval.
        self._left = [x for x in turn.ctx.transcript.own if x.open and not x.begun]

    async def serve(self, name: str, arguments: Arguments, tools: Mapping[str, Tool]) -> Result:
        """Call one of Tagmate's tools."""
        return await self._pass(await self._entry(_OURS, name, arguments), tools)

    async def admit(
        self, action: Action, work: Callable[[], Awaitable[Output]], *, ask: bool = False
    ) -> Result:
        """Pass what the agent does by itself. `work` is called if it may."""

        async def boundary(ctx: Context, arguments: Arguments) -> str:
            return action.boundary

        tool = Tool(
            ToolSpec(action.tool, "", {}),
            lambda ctx, arguments: work(),
            action.step,
            read_only=action.read_only,
            rule="ask" if ask else "allow",
            detail="shown",
            validate=lambda arguments: {"shown": action.detail},
            guard=boundary,
        )
        entry = await self._entry(_THEIRS, action.tool, action.arguments)
        return await self._pass(entry, {tool.name: tool})

    async def finish_served(self, tools: Mapping[str, Tool]) -> None:
        """Go on with our own tools' calls that a wait or a restart left open."""
        for exchange in self._ctx.transcript.own:
            if exchange.open and exchange.response.calls[0].id.startswith(_OURS):
                await Gate(self._ctx, exchange, 0).pass_through(tools, self._turn.progress)

    async def _entry(self, maker: str, name: str, arguments: Arguments) -> int:
        ctx, run = self._ctx, self._ctx.run
        written = orjson.dumps(arguments, option=orjson.OPT_SORT_KEYS).decode()
        for exchange in self._left:
            call = exchange.response.calls[0]
            if call.id.startswith(maker) and (call.name, call.arguments) == (name, written):
                self._left.remove(exchange)
                return exchange.entry.id
        call = ToolCall(maker + secrets.token_hex(8), name, written)
        body = response_body(Response("", (call,), self._model), ctx.services.clean)
        entry = await ctx.db.write(journal.append, run.conversation_id, run.id, "response", body)
        ctx.transcript.add(entry)
        return entry.id

    async def _pass(self, entry: int, tools: Mapping[str, Tool]) -> Result:
        ctx, turn = self._ctx, self._turn
        while True:
            ctx.reload()
            decisions, turn.active_at = self._decisions, time.monotonic()
            try:
                await Gate(ctx, ctx.transcript.exchanges[entry], 0).pass_through(
                    tools, turn.progress
                )
            except NeedsApproval as need:
                async with self._asking:
                    if decisions == self._decisions:  # Else the last one may cover this too.
                        await self._hold(need)
                        self._decisions += 1
            else:
                turn.active_at = time.monotonic()
                return ctx.transcript.exchanges[entry].results[0]

    async def _hold(self, need: NeedsApproval) -> None:
        """Wait with the process alive for a while. After that the run waits as any other does."""
        ctx, turn, replies = self._ctx, self._turn, self._ctx.run.replies + 1
        await ctx.db.write(approving.pause, ctx, ctx.config, need, turn.worked)
        ctx.run = replace(ctx.run, replies=replies)
        looked = time.monotonic()
        until = looked + ctx.services.settings.tagmate_agent_hold_seconds
        while await ctx.db.read(_undecided, ctx.run):
            if looked > until:
                raise Ended
            await asyncio.sleep(_LOOK_EVERY)
            turn.active_at = time.monotonic()
            turn.started += turn.active_at - looked
            looked = turn.active_at
        if not await ctx.db.write(_go_on, ctx):
            raise Ended
        turn.show()


def _undecided(tx: Tx, run: Run) -> bool:
    waiting = any(a.expires_at > time.time() for a in approvals.pending_for(tx, run))
    return waiting and is_unfinished(tx, run.id)


def _go_on(tx: Tx, ctx: Context) -> bool:
    for approval in approvals.pending_for(tx, ctx.run):
        endings.close_approval(tx, ctx.services, ctx.run, approval, "expired")
    return move_run(tx, ctx.run.id, "running", wake_at=None)
