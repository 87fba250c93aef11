"""Facts, skills and sources in the search. Each function shares its caller's transaction."""

from dataclasses import asdict

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select

from tagmate.core.search import Document
from tagmate.recall import shelving
from tagmate.recall.dialects import dialect_of
from tagmate.recall.index import Entry
from tagmate.recall.tables import documents
from tagmate.store.database import Tx

_c = documents.c
_THE_ONE = [_c[name] == bindparam(name) for name in ("channel_id", "kind", "key")]
_FIND = select(_c.text, _c.title, _c.at).where(*_THE_ONE)
_REMOVE = delete(documents).where(*_THE_ONE).returning(_c.id)
_ADD = insert(documents).returning(_c.id)


def put_document(tx: Tx, channel_id: int, document: Document) -> None:
    """Add or replace. An unchanged document keeps its vector."""
    which = {"channel_id": channel_id, "kind": document.kind, "key": document.key}
    if stored := tx.one(_FIND, which):
        if tuple(stored) == (document.text, document.title, document.at):
            return
        remove_document(tx, channel_id, document.kind, document.key)
    origin = -tx.one(_ADD, which | asdict(document)).id
    text = f"{document.title} {document.text}"
    shelving.add(tx, channel_id, document.kind, [Entry(origin, text, document.at)])


def remove_document(tx: Tx, channel_id: int, kind: str, key: str) -> None:
    gone = tx.all(_REMOVE, {"channel_id": channel_id, "kind": kind, "key": key})
    shelving.remove(tx, [-row.id for row in gone])


def remove_documents(tx: Tx, channel_id: int, kind: str | None = None, prefix: str = "") -> int:
    """Remove those whose key starts with `prefix`, of one kind or of all. Returns how many."""
    gone = tx.all(delete(documents).where(*_matching(channel_id, kind, prefix)).returning(_c.id))
    shelving.remove(tx, [-row.id for row in gone])
    return len(gone)


def document_keys(tx: Tx, channel_id: int, kind: str, prefix: str = "") -> list[str]:
    return [row.key for row in tx.all(select(_c.key).where(*_matching(channel_id, kind, prefix)))]


def scrub(tx: Tx, *, first: bool) -> bool:
    """One short step of rewriting the word index without removed text. True if more are needed."""
    return dialect_of(tx).scrub(tx, first)


def _matching(channel_id: int, kind: str | None, prefix: str) -> list[ColumnElement[bool]]:
    # LIKE would ignore letter case. The range lets the index do the work.
    where = [_c.channel_id == channel_id, func.substr(_c.key, 1, len(prefix)) == prefix]
    if prefix:
        where.append(_c.key.between(prefix, prefix + "\U0010ffff"))
    return where if kind is None else [*where, _c.kind == kind]
