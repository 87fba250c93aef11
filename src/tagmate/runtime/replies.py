"""Messages that answer one message in particular, as they must where there are no threads."""

from dataclasses import replace
from typing import NamedTuple

import orjson
from sqlalchemy import select

from tagmate.core.chat import RELAYED, Message, Role
from tagmate.store.database import Tx
from tagmate.store.messages import find_message
from tagmate.store.runs import UNFINISHED, find_runs
from tagmate.store.schema import outbox, runs


class Answered(NamedTuple):
    thread: str
    ours: bool


def answered(tx: Tx, channel_id: int, message: Message) -> Answered | None:
    """What is known of the message that this one replies to."""
    if not message.reply_to:
        return None
    stored = find_message(tx, channel_id, message.reply_to)
    if stored and stored.at:  # Without a time, it only marks a deletion.
        return Answered(stored.thread, stored.author_role == Role.SELF)
    # A draft, or a request for approval, is known to the outbox alone.
    for run in find_runs(tx, runs.c.channel_id == channel_id, UNFINISHED):
        its_own = outbox.c.key.between(f"{run.key}-0", f"{run.key}-g")
        for row in tx.all(select(outbox.c.sent).where(its_own)):
            if message.reply_to in orjson.loads(row.sent):
                return Answered(run.place.thread, ours=True)
    return None


def answers_relayed(tx: Tx, channel_id: int, message: Message) -> bool:
    """Whether it replies to what we only passed on for someone else."""
    stored = find_message(tx, channel_id, message.reply_to)
    return bool(stored and stored.author_id == RELAYED)


def chained(message: Message, to: Answered | None) -> Message:
    """A reply that is in no topic belongs to the conversation of what it answers."""
    if to and to.thread and message.place.thread == message.id:
        return replace(message, place=replace(message.place, thread=to.thread))
    return message
