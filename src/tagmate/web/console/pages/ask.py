"""Asking the teammate through the API, in a local channel."""

import asyncio
import contextlib
import secrets
import time
from dataclasses import dataclass
from typing import Annotated

from fastapi import Query, Request
from pydantic import Field
from sqlalchemy import select

from tagmate.core.chat import Message, Place
from tagmate.core.errors import NotAllowed, TagmateError
from tagmate.core.news import RUNS
from tagmate.governance import approvals
from tagmate.runtime.context import Scope
from tagmate.runtime.endings import for_asker
from tagmate.runtime.judging import bare_words
from tagmate.store.database import Tx
from tagmate.store.messages import answer_of, find_message
from tagmate.store.runs import Run, find_runs
from tagmate.store.schema import outbox, runs
from tagmate.web.console.desk import Body, Desk, Number, note_token
from tagmate.web.console.gates import MemberScope, SignedIn
from tagmate.web.console.sessions import digest
from tagmate.web.console.tabs import CHANNEL
from tagmate.web.console.viewer import NotFound, is_chat

router = Desk("Asking")

_WAIT = "Seconds to wait for the run to end or pause."
_SOON, _AT_LEISURE = 0.01, 1.0  # Seconds between looks.


class Question(Body):
    text: str = Field(pattern=r"\S", max_length=40_000)
    thread: str | None = Field(None, max_length=200, description="To go on in an earlier one.")
    key: str | None = Field(None, max_length=200, description="Sent twice, it is asked once.")
    wait: float = Field(60, ge=0, le=300, description=_WAIT)


@dataclass(frozen=True, slots=True)
class Answer:
    run: int
    thread: str
    state: str
    answer: str | None
    error: str | None
    approval: str | None  # The key of the call that it waits for.


@router.api("POST", f"{CHANNEL}/ask", "ask")
async def ask(request: Request, viewer: SignedIn, scope: MemberScope, body: Question) -> Answer:
    """Post in a local channel, in your name, and wait for the answer."""
    services, channel, person = scope.services, scope.channel, scope.person
    if not is_chat(channel):
        raise TagmateError("Ask in a local channel. A webhook can start work in a chat's channel.")
    if refusal := services.refusal(channel, person):
        raise NotAllowed(refusal)
    # A command runs as its owner, and some reach beyond their channel.
    limited = viewer.is_confined or (viewer.token and "write" not in viewer.token.permissions)
    if limited and services.registry.find_command(bare_words(services.clean(body.text))):
        raise NotAllowed("That is a command, which takes a token with `write` for all channels.")
    if body.thread and not await scope.db.read(_is_thread, scope.channel_id, body.thread):
        raise NotFound("This channel has no such thread.")
    key = digest(f"{person.id} {body.key}")[:32] if body.key else secrets.token_hex(8)
    place = Place(channel, body.thread or key)
    await request.state.app.local.receive(Message(place, key, person, body.text, time.time(), True))
    await note_token(request)
    if not (started := await scope.db.read(_started_by, scope.channel_id, key)):
        raise TagmateError("That started no work. The word `stop` only stops it.")
    return await _await_answer(scope, started[0].id, body.wait)


@router.reading(f"{CHANNEL}/answers/{{number}}", "ask")
async def get_answer(
    scope: MemberScope,
    number: Number,
    wait: Annotated[float, Query(ge=0, le=300, description=_WAIT)] = 0,
) -> Answer:
    """How one of your own requests stands."""
    own = runs.c.channel_id == scope.channel_id, runs.c.requester_id == scope.person.id
    if not is_chat(scope.channel) or not await scope.db.read(find_runs, runs.c.id == number, *own):
        raise NotFound("You asked for no such run in this channel.")
    return await _await_answer(scope, number, wait)


async def _await_answer(scope: Scope, number: int, seconds: float) -> Answer:
    until, pause = time.monotonic() + seconds, _SOON
    with scope.services.news.subscribe([RUNS]) as news:
        while True:
            answer = await scope.db.read(_standing, number)
            left = until - time.monotonic()
            if answer.state not in ("queued", "running") or left <= 0:
                return answer
            pause = min(pause * 2, _AT_LEISURE)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(news.next(), min(pause, left))
                pause = _SOON


def _standing(tx: Tx, number: int) -> Answer:
    [run] = find_runs(tx, runs.c.id == number)
    if run.state == "merged":  # It steered the run before it, whose answer is for both.
        earlier = runs.c.conversation_id == run.conversation_id, runs.c.id < run.id
        run = find_runs(tx, *earlier, runs.c.state != "merged")[-1]
    pending = [call.key for call in approvals.of_task(tx, run) if call.state == "pending"]
    unsent = select(outbox.c.key).where(
        outbox.c.key == run.reply_key, outbox.c.body.is_not(None), outbox.c.error.is_(None)
    )
    state = "running" if run.state == "done" and tx.one(unsent) else for_asker(run)
    answer = answer_of(tx, run) if state == "done" else None
    error = run.result if state == "failed" else None
    return Answer(run.id, run.place.thread, state, answer, error, next(iter(pending), None))


def _is_thread(tx: Tx, channel_id: int, key: str) -> bool:
    return bool((row := find_message(tx, channel_id, key)) and row.thread == key)


def _started_by(tx: Tx, channel_id: int, key: str) -> list[Run]:
    row = find_message(tx, channel_id, key)
    return find_runs(tx, runs.c.message_id == row.id) if row else []
