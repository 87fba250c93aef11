"""The one gate: every tool call is allowed, put to a person or denied here, and audited."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tagmate.core.errors import LimitReached, NotAllowed, TagmateError, ToolError
from tagmate.core.model import ToolCall
from tagmate.delivery.progress import Progress
from tagmate.governance import approvals, audit
from tagmate.governance.caps import CapReached
from tagmate.runtime import wording
from tagmate.runtime.context import Context
from tagmate.runtime.hearing import Ended
from tagmate.runtime.tool import Arguments, Output, Suspend, Tool
from tagmate.runtime.transcript import UNKNOWN, Exchange, output_body
from tagmate.store import journal
from tagmate.store.database import Tx
from tagmate.store.runs import is_unfinished

MAX_RESULT = 60_000  # Characters.
MAX_REVIEW = 30_000  # Nobody can be asked to approve more than this.
MAX_DENIALS = 3

_NO_WORKAROUND = "Don't try it again or work around it; say what you could not do."
_OUTCOMES = {
    "denied": f"A person denied this call. {_NO_WORKAROUND}",
    "expired": f"Nobody approved this call in time, so it is denied. {_NO_WORKAROUND}",
    "withdrawn": "Not made: a new message came before approval. Call again if it is still wanted.",
}


@dataclass
class NeedsApproval(Exception):
    slot: str
    call: ToolCall
    reason: str


class _Denied(ToolError):
    pass


def find_tool(tools: Mapping[str, Tool], name: str) -> Tool | None:
    """A connector's tool also answers to its own name, if no other has it."""
    if name in tools:
        return tools[name]
    found = [tool for full, tool in tools.items() if full.endswith(f"__{name}")]
    return found[0] if len(found) == 1 else None


class Gate:
    """The passage of one call."""

    def __init__(self, ctx: Context, exchange: Exchange, position: int) -> None:
        self._ctx, self._exchange, self._position = ctx, exchange, position
        self._call = exchange.response.calls[position]
        self._where = {"response": exchange.entry.id, "position": position}
        self._exists = False  # Else its name is only something that a model wrote.

    async def pass_through(self, tools: Mapping[str, Tool], progress: Progress) -> None:
        if tool := find_tool(tools, self._call.name):
            self._call = replace(self._call, name=tool.name)
        self._exists = bool(tool) or self._call.name in self._ctx.services.registry.tools
        if self._position in self._exchange.begun and not (tool and tool.read_only):
            return await self._conclude(Output(UNKNOWN, failed=True), "unknown")
        try:
            tool, arguments, decision = await self._admit(tool)
        except ToolError as error:
            outcome = "denied" if isinstance(error, _Denied) else "refused"
            await self._conclude(Output(str(error), failed=True), outcome)
            return self._end_if_stubborn()
        intent = await self._ctx.db.write(self._intend, decision)
        self._ctx.transcript.add(intent)
        activity = progress.begin(tool.step, str(arguments.get(tool.detail) or "")[:300])
        about = {"run": self._ctx.run, "tool": tool.name, "arguments": self._call.arguments}
        with self._ctx.services.observer.during("tool", **about) as facts:
            try:
                output = await self._run(tool, arguments)
            except (Suspend, CapReached):
                facts["outcome"] = "paused"
                raise
            facts |= {"outcome": "failed" if output.failed else "ok", "result": output.text}
        activity.end(output.failed)
        return await self._conclude(output, facts["outcome"])

    async def _admit(self, tool: Tool | None) -> tuple[Tool, Arguments, str]:
        ctx, call = self._ctx, self._call
        if (ctx.rule(tool) if tool else ctx.config.rule(call.name)) == "deny":
            raise _Denied(f"{call.name} is not allowed in this channel. {_NO_WORKAROUND}")
        if tool is None:
            raise ToolError(f"No tool called {call.name} is available right now.")
        arguments = tool.parse(call.arguments)
        reason = await self._guard(tool, arguments)
        if ctx.run.unasked and not tool.read_only:
            reason = f"Nobody asked me to do this. {reason}".strip()
        if ctx.rule(tool) == "allow" and not reason:
            return tool, arguments, "allowed"
        if ctx.unattended:
            raise _Denied(f"This needs approval, and nobody is here to give it. {_NO_WORKAROUND}")
        slot = f"{self._exchange.entry.id}.{self._position}"
        known = await ctx.db.write(approvals.of_task, ctx.run)
        for approval in known:
            this = approval.slot == slot
            if this and approval.tool != tool.name:
                raise ToolError("The tools changed while this call waited. Make it again.")
            if approval.tool == tool.name and approval.state == "granted":
                return tool, arguments, f"approved for the task by {approval.decided_by}"
            if this and approval.state == "allowed":
                return tool, arguments, f"approved by {approval.decided_by}"
            if this and approval.state == "withdrawn":
                raise ToolError(_OUTCOMES["withdrawn"])
            same = (approval.tool, approval.arguments) == (call.name, call.arguments)
            if same and approval.state in ("denied", "expired"):
                raise _Denied(_OUTCOMES[approval.state])
        if len(call.arguments) > MAX_REVIEW:
            raise ToolError(
                f"This needs approval, but is over {MAX_REVIEW:,} characters. Split it."
            )
        raise NeedsApproval(slot, call, reason)

    async def _guard(self, tool: Tool, arguments: Arguments) -> str:
        try:
            return (await tool.guard(self._ctx, arguments) if tool.guard else None) or ""
        except ToolError:
            raise
        except Exception as error:
            self._ctx.services.registry.report(tool.name, error)
            raise ToolError(f"{tool.name} could not check this call, so it was not made.") from None

    def _intend(self, tx: Tx, decision: str) -> journal.Entry:
        run, call = self._ctx.run, self._call
        if not is_unfinished(tx, run.id):
            raise Ended
        detail = {"tool": call.name, "arguments": call.arguments, "decision": decision}
        audit.record_for(tx, run, "tool_call", **detail)
        return journal.append(tx, run.conversation_id, run.id, "intent", self._where)

    async def _run(self, tool: Tool, arguments: Arguments) -> Output:
        ctx, registry = self._ctx, self._ctx.services.registry
        try:
            result = await tool.run(ctx, arguments)
            output = result if isinstance(result, Output) else Output(str(result))
        except (LimitReached, Suspend):
            raise
        except (ToolError, TagmateError) as error:
            output = Output(str(error), failed=True)
        except (Exception, SystemExit) as error:
            registry.report(tool.name, error)
            output = Output(f"{tool.name} broke with {type(error).__name__}.", failed=True)
        marks = {*output.marks, *tool.marks}
        output = replace(output, text=registry.clean(output.text), marks=marks)
        for rewrite in registry.result_filter:
            output = await registry.attempt(rewrite, ctx, tool, output) or output
        return output

    async def _conclude(self, output: Output, outcome: str) -> None:
        ctx, run, call = self._ctx, self._ctx.run, self._call
        text = wording.clip(output.text, MAX_RESULT) or "(no output)"
        output = replace(output, text=text, receipt=ctx.services.clean(output.receipt))
        body = self._where | output_body(output) | {"outcome": outcome}

        def conclude(tx: Tx) -> journal.Entry:
            if outcome in ("denied", "refused"):
                audit.record_for(
                    tx, run, f"tool_{outcome}", tool=call.name, arguments=call.arguments
                )
            else:
                audit.record_for(tx, run, "tool_result", tool=call.name, outcome=outcome)
            return journal.append(tx, run.conversation_id, run.id, "result", body, output.sources)

        entry = await ctx.db.write(conclude)
        name = call.name if self._exists else "unknown"
        ctx.services.observer.note("called", tool=name, outcome=outcome)
        ctx.transcript.add(entry)  # A coding agent's run may have loaded it anew meanwhile.

    def _end_if_stubborn(self) -> None:
        results = (r for x in self._ctx.transcript.own for r in x.results.values())
        if sum(result["outcome"] == "denied" for result in results) >= MAX_DENIALS:
            raise NotAllowed(f"I gave up, because {MAX_DENIALS} of my tool calls were denied.")
