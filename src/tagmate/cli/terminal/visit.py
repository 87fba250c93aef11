"""The teammate's end of one terminal: frames become events, and posts become frames."""

import asyncio
import contextlib
import json
import secrets
import time
from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import select

from tagmate.app import App
from tagmate.cli.terminal.line import Frame, encode
from tagmate.core.chat import Click, File, Message, Person, Place, Role, Stop
from tagmate.core.errors import TagmateError
from tagmate.core.platform import Post
from tagmate.governance.approvals import may_decide
from tagmate.platforms.local.names import local_channel
from tagmate.platforms.local.platform import Shown
from tagmate.proactive.waiting import sleeping
from tagmate.runtime.endings import for_asker
from tagmate.store.database import Tx
from tagmate.store.local_people import find_account, save_account
from tagmate.store.runs import Run, find_runs
from tagmate.store.schema import channels, conversations, outbox, runs

_SOON, _AT_LEISURE = 0.005, 1.0  # Seconds between looks at whether a request has ended.
_GOING = ("queued", "running", "waiting")


class Visit:
    """One person in one new thread. The store, not any post, says when their request is over."""

    _place: Place
    _person: Person

    def __init__(
        self, app: App, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._app, self._reader, self._writer = app, reader, writer
        self._unsent: dict[str, Shown] = {}  # By id, so a slow terminal skips drafts.
        self._news = asyncio.Event()
        self._reporting = asyncio.Lock()
        self._waiting = False  # For the end of a request.
        self._first = True
        self._unapproved = False
        self._ended_run = 0

    async def run(self) -> None:
        """Until the terminal hangs up, which stops what it had asked for."""
        try:
            if hello := await self._next():
                self._place = Place(local_channel(hello["channel"]), secrets.token_hex(8))
                self._person = Person(hello["id"], hello["name"], Role.OPERATOR, hello["timezone"])
                db = self._app.services.db
                if not await db.read(find_account, self._person.id):  # For work that outlasts it.
                    await db.write(save_account, self._person, "shell")
                await self._converse()
        except TagmateError as error:
            self._send({"kind": "error", "text": self._app.services.clean(str(error))})

    async def report(self) -> None:
        """Send what is new, and then the end of the request if it has come."""
        async with self._reporting:
            waiting, batch, self._unsent = self._waiting, self._unsent.values(), {}
            if not (waiting or batch):
                return
            db = self._app.services.db
            asked, asleep, owed = await db.read(_standing, self._place, self._ended_run)
            for shown in batch:
                await self._forward(shown, asked, asleep)
            awake = [run for run in asked if run.id not in asleep and run.state != "merged"]
            if waiting and not (owed or self._unsent or any(r.state in _GOING for r in awake)):
                self._waiting = False
                # A sleeper stays in view, since the next message may wake it.
                last = asked[-1].id if asked else self._ended_run
                self._ended_run = min(asleep) - 1 if asleep else last
                ended = for_asker(awake[-1]) if awake else "done"
                state = "failed" if self._unapproved else ended
                self._unapproved = False
                self._send({"kind": "end", "state": state})

    async def _converse(self) -> None:
        local, place = self._app.local, self._place
        with local.watch(place, self._note), local.watch(Place(place.channel), self._note_aside):
            self._send({"kind": "ready"})
            try:
                async with asyncio.TaskGroup() as group:
                    reporter = group.create_task(self._keep_reporting())
                    while frame := await self._next():
                        await self._act(frame)
                    reporter.cancel()
            except* TagmateError as errors:
                raise errors.exceptions[0] from None
            if self._waiting:
                await local.receive(Stop(place, self._person))

    async def _next(self) -> Frame | None:
        try:
            return dict(json.loads(await self._reader.readline()))
        except (OSError, ValueError):
            return None

    async def _act(self, frame: Frame) -> None:
        place, person, receive = self._place, self._person, self._app.local.receive
        match frame["kind"]:
            case "say":
                key, self._first = place.thread if self._first else secrets.token_hex(8), False
                files = tuple(File(**file) for file in frame["files"])
                text = frame["text"]
                await receive(Message(place, key, person, text, time.time(), True, files=files))
            case "click" | "retry":
                self._unapproved |= frame["action"] == "stop"  # It was given up at a limit.
                await self._click(frame["action"], frame["value"])
            case "stop":
                await receive(Stop(place, person))
        self._waiting |= frame["kind"] in ("say", "retry")
        self._news.set()

    async def _click(self, action: str, value: str) -> None:
        await self._app.local.receive(Click(self._place, self._person, action, value, "terminal"))

    def _note(self, shown: Shown) -> None:
        self._unsent[shown.id] = shown
        self._news.set()

    def _note_aside(self, shown: Shown) -> None:
        if shown.post and shown.post.state == "done" and not shown.private:
            post = Post(f"Posted in #{self._place.channel.name}: {shown.post.text}")
            self._note(Shown(shown.id, post))

    async def _keep_reporting(self) -> None:
        pause = _SOON
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause if self._waiting else None):
                    await self._news.wait()
            pause = _SOON if self._news.is_set() else min(pause * 4, _AT_LEISURE)
            self._news.clear()
            await self.report()
            with contextlib.suppress(OSError):
                await self._writer.drain()

    async def _forward(self, shown: Shown, asked: Sequence[Run], asleep: dict[int, str]) -> None:
        if (post := shown.post) is None:
            return
        actions = {button.action: button.value for button in post.buttons}
        keys = (asleep.get(run.id, run.reply_key) for run in asked)
        is_reply = any(shown.id.startswith(f"{key}.") for key in keys)
        if "review" in actions and not shown.private:
            await self._review(actions["review"], asked)
            return
        if "approve" in actions or "grant" in actions:
            if "approve" in actions and not shown.token:
                return
            kind = "choice"
        elif post.state in ("working", "waiting") and not shown.private:
            kind = "draft"
        else:
            kind = "answer" if is_reply and post.state == "done" else "notice"
        self._send({"kind": kind, "id": shown.id, **asdict(post)})

    async def _review(self, key: str, asked: Sequence[Run]) -> None:
        """Nobody else can see this thread, so a call that needs someone else would wait in vain."""
        channel, person = self._place.channel, self._person
        rules = self._app.services.files.of(channel).approvals
        if not asked or may_decide(rules, asked[-1], person):
            await self._click("review", key)
            return
        why = (
            "A call needs one of this channel's approvers. To be one, add "
            f'"local:{person.id}" to approvers, under [approvals] in '
            f"channels/{channel.folder}/tools.toml."
        )
        self._unapproved = True
        self._send({"kind": "notice", "id": key, **asdict(Post(why))})
        await self._app.local.receive(Stop(self._place, person))

    def _send(self, frame: Frame) -> None:
        if not self._writer.is_closing():
            self._writer.write(encode(frame))


def _standing(tx: Tx, place: Place, after: int) -> tuple[list[Run], dict[int, str], bool]:
    """The thread's newer requests, those asleep, and whether any post has yet to be shown."""
    channel = select(channels.c.id).where(
        channels.c.platform == "local", channels.c.key == place.channel.id
    )
    thread = select(conversations.c.id).where(
        conversations.c.channel_id.in_(channel), conversations.c.thread == place.thread
    )
    asked = find_runs(
        tx, runs.c.conversation_id.in_(thread), runs.c.message_id.is_not(None), runs.c.id > after
    )
    ours = (outbox.c.thread == place.thread) | outbox.c.run_id.in_([run.id for run in asked])
    pending = select(outbox.c.key).where(outbox.c.body.is_not(None), outbox.c.error.is_(None), ours)
    return asked, sleeping.notices(tx, asked), tx.one(pending) is not None
