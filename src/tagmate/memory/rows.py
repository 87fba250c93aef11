"""Reading facts and their versions."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, select

from tagmate.core.chat import Channel
from tagmate.memory.markdown import digest
from tagmate.memory.tables import facts, sources, versions
from tagmate.store.database import Tx

State = Literal["active", "pending", "gone"]
Via = Literal["person", "tool", "curation", "file", "deletion"]


class Fact(NamedTuple):
    """One version of a fact: the current one, except in a history."""

    id: int
    shelf: str
    channel_id: int
    amends: int | None
    version: int = 0
    state: State = "gone"
    topic: str = ""
    text: str = ""
    digest: str = ""
    action: str = ""
    via: Via = "person"
    author_name: str = ""
    at: float = 0
    change: str = ""
    heard: int = 0
    undone: bool = False

    @property
    def workspace_wide(self) -> bool:
        return self.shelf.startswith("workspace")


_f, _v = facts.c, versions.c
_COLUMNS = select(
    *(_f.id, _f.shelf, _f.channel_id, _f.amends, _v.id), *(_v[name] for name in Fact._fields[5:])
)
_CURRENT = _COLUMNS.join_from(facts, versions, _v.id == _f.version).order_by(_f.id)
_VERSIONS = _COLUMNS.join_from(facts, versions, _v.fact_id == _f.id).order_by(_v.id.desc())
_ON_SHELVES = _f.shelf.in_(bindparam("shelves", expanding=True))
_IN_STATE = _CURRENT.where(_ON_SHELVES, _v.state == bindparam("state"))
_BY_ID = _CURRENT.where(_f.id == bindparam("fact"))
_BY_IDS = _CURRENT.where(_f.id.in_(bindparam("facts", expanding=True)))
_ALIKE = (
    _COLUMNS.join_from(versions, facts, (_v.fact_id == _f.id) & (_v.id == _f.version))
    # As an expression the shelf has no index, so the far narrower one on `gist` is used.
    .where(_v.gist == bindparam("gist"), _f.shelf + "" == bindparam("shelf"), _v.state != "gone")
    .order_by(_v.state)
)
_REVISION = select(func.max(_f.version)).where(_f.shelf == bindparam("shelf"))
_SOURCES = select(sources).where(sources.c.version_id.in_(bindparam("versions", expanding=True)))


def own_shelf(channel_id: int) -> str:
    return f"channel:{channel_id}"


def workspace_shelf(channel: Channel) -> str | None:
    """None where another organisation reads along, or where chats have no workspace in common."""
    if channel.shared or not channel.workspace:
        return None
    return f"workspace:{channel.platform}:{channel.workspace}"


def shelves(channel_id: int, channel: Channel) -> list[str]:
    """All that a channel may read."""
    return list(filter(None, (own_shelf(channel_id), workspace_shelf(channel))))


def gist(text: str) -> str:
    return digest(*text.casefold().rstrip(".!。").split())


def holding(known: Iterable[Fact], words: str) -> list[Fact]:
    wanted = words.casefold().split()
    return [f for f in known if all(word in f"{f.topic} {f.text}".casefold() for word in wanted)]


def in_state(tx: Tx, on: Collection[str], state: State = "active") -> list[Fact]:
    return list(map(Fact._make, tx.all(_IN_STATE, {"shelves": list(on), "state": state})))


def by_id(tx: Tx, fact_id: int) -> Fact | None:
    row = tx.one(_BY_ID, {"fact": fact_id})
    return Fact._make(row) if row else None


def by_ids(tx: Tx, ids: Collection[int]) -> list[Fact]:
    return list(map(Fact._make, tx.all(_BY_IDS, {"facts": list(ids)})))


def alike(tx: Tx, shelf: str, text: str) -> list[Fact]:
    """Facts that say the same, the active before the pending."""
    return list(map(Fact._make, tx.all(_ALIKE, {"shelf": shelf, "gist": gist(text)})))


def history(tx: Tx, *where: ColumnElement[bool], limit: int | None = None) -> list[Fact]:
    """Versions, the newest first."""
    return list(map(Fact._make, tx.all(_VERSIONS.where(*where).limit(limit))))


def amended(tx: Tx, proposal: Fact) -> Fact | None:
    """The version that a proposal would correct or retire."""
    return history(tx, _v.id == proposal.amends)[0] if proposal.amends else None


def revision(tx: Tx, shelf: str) -> int:
    """Grows with every change."""
    return tx.one(_REVISION, {"shelf": shelf})[0] or 0


def sources_of(tx: Tx, *of: Fact) -> set[int]:
    return {row.message_id for row in tx.all(_SOURCES, {"versions": [f.version for f in of]})}
