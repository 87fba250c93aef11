"""Erasing, inside the caller's transaction: messages, the runs that they asked for, and then
whatever each plugin drew from either."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import orjson
from sqlalchemy import ColumnElement, Select, select, update

from tagmate.core.errors import TagmateError
from tagmate.delivery import parcels
from tagmate.governance import audit
from tagmate.runtime import endings
from tagmate.runtime.services import Services
from tagmate.store import journal
from tagmate.store.database import Row, Tx
from tagmate.store.messages import erase_message, erase_stored
from tagmate.store.runs import UNFINISHED, Run, find_runs
from tagmate.store.schema import (
    approvals,
    entries,
    entry_sources,
    messages,
    outbox,
    runs,
)
from tagmate.store.schema import audit as record
from tagmate.store.tombstones import Selection

AT_ONCE = 500  # The most messages that are named in one part.
# What an audit entry can say without repeating anyone. It outlives the rest of the detail.
PLAIN_DETAIL = frozenset(
    (
        *("tool", "decision", "outcome", "kind", "choice", "change", "entry", "was"),
        *("fact", "version", "via", "shelf", "skill", "schedule", "slot", "until", "for_reply"),
    )
)
_GOVERNING = ("settings", "forget", "expired", "budget_warning", audit.ERASURE)


@dataclass(frozen=True, slots=True)
class Erasure:
    """What each of `registry.eraser` is told. A large erasure comes in many parts."""

    channel_id: int
    cause: Literal["edit", "deletion", "forget", "retention"]
    messages: Sequence[Row] = ()  # As they were. After an edit, the store has their new text.
    runs: Sequence[Run] = ()  # Ended, and their transcripts emptied.
    # In the last part: also erase all else that is kept about this person, time or channel.
    rest: Selection | None = None
    keep_learned: bool = False  # Facts and skills are to outlive their sources.

    @property
    def ids(self) -> list[int]:
        return [message.id for message in self.messages]

    @property
    def edited(self) -> bool:
        return self.cause == "edit"

    @property
    def whole(self) -> bool:
        return bool(self.rest and self.rest.whole)


def after_edit(tx: Tx, services: Services, *was: Row) -> None:
    """Take out what was drawn from the old text of these messages, which are of one channel."""
    _tell(tx, services, Erasure(was[0].channel_id, "edit", was))


def delete_messages(tx: Tx, services: Services, channel_id: int, keys: Collection[str]) -> int:
    """Apply a platform's deletions. Returns how many were of stored messages."""
    gone = [stored for key in keys if (stored := erase_message(tx, channel_id, key))]
    for start in range(0, len(gone), AT_ONCE):
        erase(tx, services, Erasure(channel_id, "deletion", gone[start : start + AT_ONCE]))
    return len(gone)


def erase(tx: Tx, services: Services, named: Erasure) -> Erasure:
    """Erase the messages and runs named, and all that goes with them, which is returned."""
    erase_stored(tx, named.ids)
    ended = _with_tasks(tx, [*named.runs, *_drawing_on(tx, named.messages)])
    if named.cause == "deletion":
        for run in ended:
            if run.state in ("queued", "running", "waiting"):
                endings.release_mentions(tx, run)
    _erase_runs(tx, services, ended)
    theirs = messages.c.run_id.in_([run.id for run in ended]), ~messages.c.deleted
    replies = tx.all(select(messages).where(*theirs)) if ended else ()
    erase_stored(tx, [reply.id for reply in replies])
    if answered := {message.run_id for message in named.messages if message.run_id}:
        for run in find_runs(tx, runs.c.id.in_(answered), ~runs.c.erased):
            journal.forget_answer(tx, run.conversation_id, run.id)
    gone = replace(named, messages=[*named.messages, *replies], runs=ended)
    _tell(tx, services, gone)
    return gone


def is_chat_detail(entry: Row) -> bool:
    """Whether an audit entry's detail may repeat a message. The record of governing never goes."""
    return entry.detail is not None and entry.action not in _GOVERNING


def restate(tx: Tx, kept: Sequence[tuple[Row, dict[str, object]]]) -> None:
    """Erase audit entries' detail. What may stay of each is recorded again, in its actor's name."""
    if kept:
        audit.erase(tx, record.c.id.in_([row.id for row, _ in kept]))
    for row, detail in kept:
        about = {"entry": row.id, "was": row.action} | detail
        audit.record(tx, "restated", row.actor, row.channel_id, row.run_id, **about)


def erase_detail(tx: Tx, *where: ColumnElement[bool]) -> None:
    """Who used which tool stays on the record, so that deleting a request hides no action."""
    c, kept = record.c, []
    for row in tx.all(select(record).where(c.detail.is_not(None), *where)):
        detail = orjson.loads(row.detail) if is_chat_detail(row) else {}
        if detail.keys() - PLAIN_DETAIL:
            kept.append((row, {key: detail[key] for key in detail if key in PLAIN_DETAIL}))
    restate(tx, kept)


def readers_of(message_ids: Sequence[int] | Select[Any]) -> Select[Any]:
    """The ids of the runs that have read these messages."""
    read = entry_sources.c.message_id.in_(message_ids)
    return select(entries.c.run_id).where(entries.c.id == entry_sources.c.entry_id, read)


def _drawing_on(tx: Tx, gone: Sequence[Row]) -> list[Run]:
    """The runs that these messages asked for, and those that read their files."""
    found = find_runs(tx, runs.c.message_id.in_([row.id for row in gone]), ~runs.c.erased)
    if with_files := [row.id for row in gone if row.files]:
        # One that is still at work loses only the file: it is someone else's request.
        found += find_runs(tx, runs.c.id.in_(readers_of(with_files)), ~runs.c.erased, ~UNFINISHED)
    return found


def _with_tasks(tx: Tx, found: Sequence[Run]) -> list[Run]:
    parents = runs.c.parent_id.in_([run.id for run in found])
    tasks = find_runs(tx, parents, ~runs.c.erased) if found else []
    return list({run.id: run for run in (*found, *tasks)}.values())


def _erase_runs(tx: Tx, services: Services, found: Sequence[Run]) -> None:
    if not found:
        return
    ids = [run.id for run in found]
    parcels.take_back(tx, outbox.c.run_id.in_(ids))
    endings.stop(tx, services, find_runs(tx, runs.c.id.in_(ids), UNFINISHED), None)
    # `followed` keeps a Retry button from starting it again.
    emptied = {"erased": True, "followed": True, "instruction": "", "result": None}
    tx.run(update(runs).where(runs.c.id.in_(ids)).values(emptied))
    tx.run(update(approvals).where(approvals.c.run_id.in_(ids)).values(arguments="", reason=""))
    journal.forget_runs(tx, {run.conversation_id for run in found}, ids)
    erase_detail(tx, record.c.run_id.in_(ids))


def _tell(tx: Tx, services: Services, gone: Erasure) -> None:
    """A broken plugin can't hold up a deletion. But `forget` must not claim what it did not do."""
    journal.forget_messages(tx, gone.ids)
    for eraser in services.registry.eraser:
        if not services.registry.attempt_now(eraser, tx, services, gone) and gone.cause == "forget":
            cause = services.registry.failures[eraser.__module__]
            raise TagmateError(f"The plugin {eraser.__module__} could not erase its part: {cause}")
