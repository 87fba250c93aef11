"""The agent's tools. They work out where a change comes from, and leave the rest to `changes`."""

from tagmate.core.chat import Role
from tagmate.core.errors import ToolError
from tagmate.core.spelling import shortened
from tagmate.memory import changes, rows, trust
from tagmate.memory.changes import Origin
from tagmate.memory.rows import Fact
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry
from tagmate.runtime.tool import Output
from tagmate.store import journal
from tagmate.store.database import Tx
from tagmate.store.messages import LINES, Line, recent_lines
from tagmate.store.runs import find_runs
from tagmate.store.schema import messages, runs

_RECEIPT = 140
_WAITING = (
    "Not in effect yet: this conversation has outside text, so a person must approve it. "
    "Tell them to say `memory review`."
)


async def memory_append(ctx: Context, content: str) -> Output:
    """Remember one lasting, self-contained fact for this channel, when asked to."""
    return await _append(ctx, content, workspace=False)


async def memory_replace(ctx: Context, old: str, new: str) -> Output:
    """Correct a remembered fact: replace `old`, quoted exactly, with `new`."""
    if not new.strip():
        raise ToolError("`new` is empty. Give the corrected text, or use memory_forget.")
    origin = await _origin(ctx, new, old)
    return _result("Corrected", await changes.correct(ctx, old, new, origin), origin)


async def memory_forget(ctx: Context, fact: str) -> Output:
    """Forget the quoted fact."""
    origin = await _origin(ctx, fact)
    [gone] = await changes.forget(ctx, [fact], origin)
    if origin.review:
        return Output(_WAITING, receipt=_receipt("To forget, after `memory review`", gone))
    return Output("Forgotten.", receipt=_receipt("Forgot", gone))


async def memory_share(ctx: Context, content: str) -> Output:
    """Remember a fact in every channel. Only when an admin asks for that."""
    return await _append(ctx, content, workspace=True)


async def _append(ctx: Context, content: str, workspace: bool) -> Output:
    origin = await _origin(ctx, content)
    fact, new = await changes.remember(ctx, content, origin, workspace=workspace)
    if not new and fact.state == "active":
        return Output("Already remembered.")
    return _result("Remembered in every channel" if workspace else "Remembered", fact, origin)


def _result(verb: str, fact: Fact, origin: Origin) -> Output:
    if fact.state == "pending":
        return Output(_WAITING, receipt=_receipt("Waiting for `memory review`", fact))
    return Output(f"{verb}: {fact.text}", sources=origin.messages, receipt=_receipt(verb, fact))


def _receipt(verb: str, fact: Fact) -> str:
    return f"{verb} ({fact.id}): {shortened(fact.text, _RECEIPT)}"


async def _origin(ctx: Context, text: str, old: str = "") -> Origin:
    return await ctx.db.read(_trace, ctx, text, old)


def _trace(tx: Tx, ctx: Context, text: str, old: str) -> Origin:
    run, transcript = ctx.run, ctx.transcript
    root = find_runs(tx, runs.c.id == run.parent_id)[0] if run.parent_id else run
    heard = (e for e in transcript.entries if e.kind == "heard" and e.run_id == run.id)
    asks = {ask for entry in heard for ask in entry.body["asks"]} | {root.message_id}
    thread = [line for line in transcript.thread if line.id in transcript.heard | asks]
    requests = [line for line in thread if line.id in asks]
    shown = messages.c.id.in_(journal.sources_of(tx, (e.id for e in transcript.entries)))
    found = map(Line._make, tx.all(LINES.where(shown), {"channel_id": ctx.channel_id}))
    most = ctx.services.windows.largest
    window = recent_lines(tx, ctx.channel_id, run.place.thread, run.asked_at, most)
    lines = [line for line in (*window, *found, *thread) if line.author_role != Role.SELF]
    # What a person dictated word for word is theirs, whatever else the run has read.
    words = " ".join(text.casefold().split()).rstrip(".")
    dictated = len(words.split()) > 2 and any(
        words in " ".join(trust.own_words(line).casefold().split()) for line in requests
    )
    borrowed = trust.Voices.of(lines).borrows(text, old)
    review = bool(transcript.marks and (old or not dictated)) or borrowed
    cited = trust.likely_sources(text, lines) or [line.id for line in requests]
    return Origin("tool", cited, review)


def _may_share(ctx: Context) -> bool:
    public = ctx.channel.kind == "public" and rows.workspace_shelf(ctx.channel)
    return bool(ctx.run.requester.role >= Role.ADMIN and ctx.run.message_id and public)


def register(registry: Registry) -> None:
    for tool in (memory_append, memory_replace, memory_forget):
        registry.tool(step="Updating memory")(tool)
    # It asks, because only a person can say that the admin really meant every channel.
    registry.tool(step="Updating memory", rule="ask", on_demand=True, when=_may_share)(memory_share)
