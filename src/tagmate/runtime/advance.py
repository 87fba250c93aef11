"""`advance`: load a conversation's next run and go on. A first start and a restart are the same."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

import structlog

from tagmate.core.errors import (
    Declined,
    LimitReached,
    ModelError,
    NotAllowed,
    PlatformError,
    RateLimited,
    TagmateError,
)
from tagmate.core.model import Response
from tagmate.core.news import RUNS
from tagmate.core.platform import Post
from tagmate.governance import approvals, audit
from tagmate.governance.caps import CapReached
from tagmate.runtime import admitting, approving, at_cap, endings, hearing, intake
from tagmate.runtime.context import Context
from tagmate.runtime.gate import NeedsApproval
from tagmate.runtime.hearing import Ended, Heard
from tagmate.runtime.services import Services
from tagmate.runtime.tool import Suspend
from tagmate.runtime.transcript import Transcript
from tagmate.runtime.turn import RunTurn, Silence
from tagmate.store.database import StoreError, Tx
from tagmate.store.owed import owe
from tagmate.store.runs import move_run, unfinished_in

log = structlog.get_logger()

_MAX_RESTARTS = 50  # A run that takes the process down each time must not do so for ever.


@dataclass(frozen=True, slots=True)
class _Begun:
    transcript: Transcript
    heard: Heard | None = None
    misses_thread: bool = False


async def advance(services: Services, conversation_id: int) -> None:
    """Work on one run until it ends or waits. If this raises, the run is still there to resume."""
    begun = await services.db.write(_begin, services, conversation_id)
    if begun is None:
        return
    run = begun.transcript.run
    ctx = Context.of(services, run, begun.transcript)
    services.news.publish(RUNS)
    first = not (run.worked or run.restarts or run.wake_at)
    with services.observer.during("advance", run=run, first=first), contextlib.ExitStack() as shown:
        turn = RunTurn(ctx, begun.heard, shown)
        turn.show()
        try:
            post = await _work(ctx, begun, turn)
            await ctx.db.write(_conclude, ctx, post, turn.worked)
        except NeedsApproval as need:
            await ctx.db.write(approving.pause, ctx, ctx.config, need, turn.worked)
        except Suspend as suspend:
            await ctx.db.write(suspend.park, turn.worked)
        except CapReached as reached:
            await ctx.db.write(at_cap.meet, services, ctx.run, reached, turn.worked)
        except Declined as why:
            await ctx.db.write(endings.decline, services, ctx.run, services.clean(str(why)))
        except Ended:
            pass
        except StoreError:
            raise
        except Exception as error:
            await ctx.db.write(endings.fail, services, ctx.run, _explain(ctx, error))
    services.news.publish(RUNS)


def _begin(tx: Tx, services: Services, conversation_id: int) -> _Begun | None:
    queue = unfinished_in(tx, conversation_id)
    if not queue or queue[0].owner not in (None, services.owner):
        return None
    run = queue[0]
    if run.state == "waiting":
        if run.wake_at is None or run.wake_at > time.time():
            if run.wake_at:
                tx.then(services.engine.wake, run.channel_id, conversation_id, run.wake_at)
            return None
        for approval in approvals.pending_for(tx, run):
            endings.close_approval(tx, services, run, approval, "expired")
    at_cap.leave(tx, services, run)
    run = replace(run, state="running", restarts=run.restarts + (run.state == "running"))
    move_run(tx, run.id, "running", owner=services.owner, restarts=run.restarts, wake_at=None)
    transcript = hearing.load(tx, replace(run, owner=services.owner))
    kind = services.registry.kinds.get(run.kind)
    if not kind or kind.perform or transcript.in_hand:
        return _Begun(transcript)
    if hearing.misses_thread(tx, transcript):
        return _Begun(transcript, misses_thread=True)
    heard = hearing.hear(tx, services, transcript, queue[1:])
    return _Begun(heard.transcript, heard)


async def _work(ctx: Context, begun: _Begun, turn: RunTurn) -> Post | None:
    services, run = ctx.services, ctx.run
    kind = services.registry.kinds.get(run.kind)
    if kind is None:
        raise TagmateError(f"The plugin that does {run.kind} work is not installed.")
    if run.restarts > _MAX_RESTARTS:
        raise LimitReached("I was restarted too often while working on this, so I gave up.")
    try:
        await admitting.admit(ctx)
    except NotAllowed as refusal:
        if run.kind == "command":
            raise Declined(str(refusal)) from None
        raise
    if kind.admit:
        await kind.admit(ctx)
    turn.progress.expected = kind.speaks == "always"
    turn.active_at = time.monotonic()
    async with _time_limits(services, turn, may_idle=bool(kind.perform)):
        if kind.perform:
            text = await kind.perform(ctx)
            return Post(text) if text else None
        if begun.misses_thread:
            await _read_thread(ctx)
        model = kind.model(ctx) if kind.model else ctx.config.llm.model or ""
        coder = services.registry.coder(model)
        try:
            response = await (coder.run(turn, model) if coder else services.backend.run(turn))
        except Silence:
            return None
    return _answer(ctx, response, turn.worked)


def _answer(ctx: Context, response: Response, seconds: float) -> Post:
    text = response.text.strip()
    if response.truncated:
        if not text:
            raise ModelError("The model used up its output limit before it wrote an answer.")
        text += "\n```" * (text.count("```") % 2) + "\n\n_This was cut off at the output limit._"
    bodies = (entry.body for entry in ctx.transcript.entries if entry.run_id == ctx.run.id)
    receipts = dict.fromkeys(body["receipt"] for body in bodies if "receipt" in body)
    footer = f"{response.model} · thinking {response.thinking or 'default'} · {_duration(seconds)}"
    return Post(text, footer="\n".join((*list(receipts)[-8:], footer)))


def _conclude(tx: Tx, ctx: Context, post: Post | None, worked: float) -> None:
    services, run = ctx.services, ctx.run
    used_tools = any(exchange.results for exchange in ctx.transcript.own)
    if used_tools and endings.wait_for_tasks(
        tx, services, run, Post(post.text if post else ""), worked
    ):
        return None
    if post and not post.text:
        if services.registry.kinds[run.kind].speaks != "optional":
            return endings.fail(tx, services, run, "The model ended without giving an answer.")
        post = None
    if post and run.in_chat:
        post = admitting.with_notice(tx, ctx, post)
    return endings.finish(tx, services, run, post, ctx.transcript.people)


async def _read_thread(ctx: Context) -> None:
    """Fetch the part of the thread that was written before the teammate could hear it."""
    for _ in range(3):
        try:
            found = await ctx.platform.read_thread(ctx.place)
        except RateLimited as error:
            await asyncio.sleep(error.retry_after)
            continue
        except PlatformError as error:
            raise PlatformError(f"I couldn't read the start of this thread. {error}") from None
        return await ctx.db.write(intake.store_history, ctx.services, ctx.channel_id, found)
    raise PlatformError("The chat platform is too busy to show me the start of this thread.")


@contextlib.asynccontextmanager
async def _time_limits(services: Services, turn: RunTurn, may_idle: bool) -> AsyncIterator[None]:
    idle, total = services.settings.tagmate_idle_seconds, services.settings.tagmate_run_seconds
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def check() -> None:
        nonlocal timer
        deadline = min(turn.started + total, math.inf if may_idle else turn.active_at + idle)
        if (left := deadline - time.monotonic()) > 0:
            timer = loop.call_later(left, check)
        else:
            timeout.reschedule(0)

    timer = loop.call_later(min(idle, total - turn.worked), check)
    try:
        async with asyncio.timeout(None) as timeout:
            yield
    except TimeoutError:
        if not timeout.expired():
            raise
        if turn.worked >= total:
            raise LimitReached(f"I stopped after {_duration(total)} of work.") from None
        raise LimitReached(f"I stopped because nothing happened for {_duration(idle)}.") from None
    finally:
        timer.cancel()


def _explain(ctx: Context, error: Exception) -> str:
    if isinstance(error, TagmateError):
        log.warning("run failed", run=ctx.run.id, cause=str(error))
        return ctx.services.clean(str(error))
    log.error("run failed", run=ctx.run.id, exc_info=error)
    owe(ctx.db, audit.record_for, ctx.run, "run_error", **audit.trace_of(error))
    return f"Something broke on my side. The log has the details, under run {ctx.run.id}."


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if rest else f"{minutes} min"
