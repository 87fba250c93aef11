"""The transcript: everything a run heard, said and did, in order."""

import time
from collections.abc import Collection, Iterable
from typing import Any, Literal, NamedTuple

import orjson
from sqlalchemy import bindparam, delete, insert, select, update

from tagmate.store.database import Row, Tx, dumps, upsert
from tagmate.store.schema import entries, entry_sources, runs

# heard:    ids of the messages that the run read at this point; their text stays in `messages`
# note:     text that the runtime or a plugin added
# response: what the model said
# intent:   a tool call is about to be made
# result:   what came of it
# summary:  stands in for older entries and messages
Kind = Literal["heard", "note", "response", "intent", "result", "summary"]

REMOVED = "[Removed: a message that this drew on was edited or deleted.]"
STANDING = 0  # In place of an entry's id: the text that every prompt of the channel starts with.


class Entry(NamedTuple):
    id: int
    run_id: int
    kind: Kind
    body: dict[str, Any]
    at: float


_c = entries.c
_ADD = insert(entries).returning(_c.id)
_CITE = insert(entry_sources)
_SINCE = (
    select(_c.id, _c.run_id, _c.kind, _c.body, _c.at)
    .where(_c.conversation_id == bindparam("conversation"), _c.id > bindparam("epoch"))
    .order_by(_c.id)
)
_CITING = (
    select(entries)
    .join(entry_sources, entry_sources.c.entry_id == _c.id)
    .where(entry_sources.c.message_id.in_(bindparam("messages", expanding=True)))
    .group_by(_c.id)
)
_ERASED = select(runs.c.erased).where(runs.c.id == bindparam("run"))
_REWRITE = update(entries).where(_c.id == bindparam("entry"))


def append(
    tx: Tx,
    conversation_id: int,
    run_id: int,
    kind: Kind,
    body: dict[str, Any],
    sources: Iterable[int] = (),
) -> Entry:
    """Add an entry. `sources` are the messages whose content it repeats."""
    at = time.time()
    if is_erased(tx, run_id):  # A model or a tool was still at work when that happened.
        body, sources = _emptied(kind, body), ()
    values = {"conversation_id": conversation_id, "run_id": run_id, "kind": kind, "at": at}
    entry_id = tx.one(_ADD, values | {"body": dumps(body)}).id
    if cited := [{"message_id": message, "entry_id": entry_id} for message in set(sources)]:
        tx.run(_CITE, cited)
    return Entry(entry_id, run_id, kind, body, at)


def load(tx: Tx, conversation_id: int, epoch: int) -> list[Entry]:
    return _entries(tx.all(_SINCE, {"conversation": conversation_id, "epoch": epoch}))


def of_run(tx: Tx, conversation_id: int, run_id: int) -> list[Entry]:
    rows = tx.all(_SINCE.where(_c.run_id == run_id), {"conversation": conversation_id, "epoch": 0})
    return _entries(rows)


def _entries(rows: Iterable[Row]) -> list[Entry]:
    return [Entry(id_, run, kind, orjson.loads(body), at) for id_, run, kind, body, at in rows]


def sources_of(tx: Tx, entry_ids: Iterable[int]) -> set[int]:
    cited = select(entry_sources.c.message_id).where(entry_sources.c.entry_id.in_(list(entry_ids)))
    return {row.message_id for row in tx.all(cited)}


def cite_standing(tx: Tx, message_ids: Iterable[int]) -> None:
    """These were repeated in standing text, such as a fact, so any run may have read them."""
    if cited := [{"message_id": id_, "entry_id": STANDING} for id_ in set(message_ids)]:
        tx.run(upsert(entry_sources).on_conflict_do_nothing(), cited)


def is_erased(tx: Tx, run_id: int) -> bool:
    return bool((row := tx.one(_ERASED, {"run": run_id})) and row.erased)


def rewrite(tx: Tx, entry_id: int, body: dict[str, Any]) -> None:
    tx.run(_REWRITE, {"entry": entry_id, "body": dumps(body)})


def forget_messages(tx: Tx, message_ids: Collection[int]) -> None:
    """Take changed or deleted messages out of the entries that repeat them."""
    _empty(tx, tx.all(_CITING, {"messages": list(message_ids)}))


def forget_runs(tx: Tx, conversation_ids: Collection[int], run_ids: Collection[int]) -> None:
    """Their entries keep their shape and their marks, which later runs depend on."""
    theirs = _c.run_id.in_(run_ids) | (_c.kind == "summary")
    _empty(tx, tx.all(select(entries).where(_c.conversation_id.in_(conversation_ids), theirs)))


def _empty(tx: Tx, rows: Iterable[Row]) -> None:
    changes = []
    for row in rows:
        if row.kind == "summary":  # What it covered is still there, to be summarised again.
            tx.run(delete(entries).where(_c.id == row.id))
        elif row.kind != "intent":
            body = _emptied(row.kind, orjson.loads(row.body))
            changes.append({"entry": row.id, "body": dumps(body)})
    if changes:
        tx.run(_REWRITE, changes)


def _emptied(kind: Kind, body: dict[str, Any]) -> dict[str, Any]:
    body = {key: value for key, value in body.items() if key not in ("images", "receipt")}
    if kind == "response":
        body |= {"calls": [call | {"arguments": "{}"} for call in body["calls"]], "native": ""}
    return body if kind == "intent" else body | {"text": REMOVED}


def forget_answer(tx: Tx, conversation_id: int, run_id: int) -> None:
    """Someone deleted a run's reply, so the model no longer sees it either."""
    for entry in load(tx, conversation_id, 0):
        if entry.run_id == run_id and entry.kind == "response" and not entry.body["calls"]:
            rewrite(tx, entry.id, entry.body | {"text": "[This reply was deleted.]", "native": ""})
