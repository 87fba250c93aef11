"""claude-slack's messages, DMs and notes, in short transactions. None of them is news."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError
from sqlalchemy import func, select, update

from tagmate.core.errors import TagmateError
from tagmate.core.report import Report
from tagmate.hub.moving.old import Old, Record
from tagmate.hub.moving.roster import Roster
from tagmate.hub.names import slug
from tagmate.hub.posts import TOPIC, Draft, post
from tagmate.hub.rooms import Room
from tagmate.hub.rules import FILE, Rules
from tagmate.hub.tables import members
from tagmate.hub.tools.arguments import MAX_TAGS, Metadata, Tags, decoded, moment
from tagmate.runtime.intake import MAX_MESSAGE
from tagmate.runtime.services import Services
from tagmate.store.database import Tx, dumps
from tagmate.store.schema import messages

BATCH = 500

_TAGS, _METADATA = TypeAdapter[list[str]](Tags), TypeAdapter[dict[str, Any]](Metadata)
_OF_NOTES = ("type", "tags", "session_context", "session_id")  # These have places of their own.
_LEFT_OUT = {
    "closed": "Left out the channels that only invited agents could read, with their {} messages. "
    "Here every agent that reaches a channel can read it.",
    "old": "Left out {} messages that are older than the hub keeps any. To keep them, raise "
    f"message_retention_days in {FILE} (0 is for ever) and import again.",
    "metadata": "Left out the metadata of {} messages, as unreadable or over the hub's limits.",
}


async def move(
    services: Services,
    old: Old,
    roster: Roster,
    rules: Rules,
    report: Report,
    progress: Callable[[int, int], object],
) -> None:
    mover, counts = _Mover(roster, services.clean, rules.kept_since), Counter[str]()
    total, done, found = old.count(), 0, old.messages()
    while batch := list(islice(found, BATCH)):
        counted, used = await services.db.write(mover.store, batch)
        counts += counted
        report.channels |= used
        report.added += counted["added"]
        report.known += counted["known"]
        progress(done := done + len(batch), total)
    for what, text in _LEFT_OUT.items():
        if counts[what] or (what == "closed" and roster.closed):
            report.note(text.format(f"{counts[what]:,}"))
    if counts["bad"]:
        problem = f"{counts['bad']:,} of its messages have no readable channel, recipient or time"
        report.problems.append(f"{old.path}: {problem}.")


class _Mover:
    def __init__(self, roster: Roster, clean: Callable[[str], str], kept_since: float) -> None:
        self._roster, self._clean, self._kept_since = roster, clean, kept_since
        self._threads: dict[tuple[int, str], str] = {}  # By room, and the message's number there.

    def store(self, tx: Tx, batch: Sequence[Record]) -> tuple[Counter[str], set[int]]:
        counts, before = Counter[str](), dict[int, int]()
        for record in batch:
            if record["channel_id"] in self._roster.closed:
                counts["closed"] += 1
                continue
            try:
                room, at = self._room(tx, record), moment(record["timestamp"])
            except TagmateError:
                counts["bad"] += 1
                continue
            if at < self._kept_since and room.kind != "notes":
                counts["old"] += 1
                continue
            if room.channel_id not in before:
                before[room.channel_id] = _newest(tx, room.channel_id)
            author = self._roster.author(record["sender_id"], record["sender_project_id"], room)
            draft = self._draft(record, room, at, counts)
            counts["added" if post(tx, room, author, draft) else "known"] += 1
        for channel_id, newest in before.items():
            read = dict.fromkeys(("read_to", "told_to"), _newest(tx, channel_id))
            caught_up = members.c.read_to.between(newest, read["read_to"])
            tx.run(
                update(members).where(members.c.channel_id == channel_id, caught_up).values(read)
            )
        return counts, set(before)

    def _room(self, tx: Tx, record: Record) -> Room:
        if record["recipient_id"]:
            sides = (
                (record[f"{n}_id"], record[f"{n}_project_id"]) for n in ("sender", "recipient")
            )
            return self._roster.direct(tx, sides, record["project_id"])
        if not (room := self._roster.rooms.get(record["channel_id"])):
            raise TagmateError("its channel is not known")
        return room

    def _draft(self, record: Record, room: Room, at: float, counts: Counter[str]) -> Draft:
        key = f"claude-slack-{record['number']}-{at:.0f}"  # Two machines' databases number alike.
        written = self._clean(record["thread_id"]).strip()
        thread = self._threads.get((room.channel_id, written), "")
        if slug(written) and not thread:  # A number would be taken for one of our messages.
            thread = TOPIC + "thread-" * written.isdigit() + slug(written)
        self._threads[room.channel_id, record["number"]] = thread or key
        more = decoded(record["metadata"] or "{}")
        metadata, tags, session = more if isinstance(more, dict) else {}, list[str](), ""
        if room.kind == "notes":
            tags = self._tags(decoded(record["tags"]) or metadata.get("tags"))
            session = record["session_id"] or str(metadata.get("session_context") or "")
            metadata = {name: metadata[name] for name in metadata if name not in _OF_NOTES}
        try:
            metadata = orjson.loads(self._clean(dumps(_METADATA.validate_python(metadata))))
        except ValueError:
            metadata, more = {}, ""
        counts["metadata"] += not isinstance(more, dict | None)
        text, label = self._clean(record["content"][:MAX_MESSAGE]), self._clean(session)
        return Draft(text, thread, metadata, tags, " ".join(label.split())[:2000], key, at)

    def _tags(self, written: object) -> list[str]:
        listed = written.split(",") if isinstance(written, str) else written
        with contextlib.suppress(ValidationError):
            if isinstance(listed, list):
                return _TAGS.validate_python([self._clean(str(tag)) for tag in listed[:MAX_TAGS]])
        return []


def _newest(tx: Tx, channel_id: int) -> int:
    newest = select(func.max(messages.c.id)).where(messages.c.channel_id == channel_id)
    return int(tx.one(newest)[0] or 0)
