"""Runs: all of the agent's work, whatever set it off."""

import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, bindparam, insert, or_, select, update

from tagmate.core.chat import Channel, Person, Place, Role
from tagmate.store.database import Row, Tx
from tagmate.store.schema import channels, conversations, runs

# A merged run was read, as a steer, by the run before it.
State = Literal["queued", "running", "waiting", "done", "failed", "stopped", "merged"]

# A lane that starts with this is part of its thread, but holds up nobody's talk there.
BESIDE = "+"


@dataclass(frozen=True, slots=True)
class Run:
    id: int
    key: str
    kind: str
    state: State
    channel_id: int
    conversation_id: int
    place: Place
    lane: str
    requester: Person
    message_id: int | None
    instruction: str
    parent_id: int | None
    marks: frozenset[str]
    owner: str | None
    asked_at: float
    wake_at: float | None
    worked: float
    restarts: int
    replies: int
    result: str | None
    followed: bool
    epoch: int
    floor: float
    apart: bool | None
    paid_by: int | None = None  # Another channel, whose caps it counts against.

    @classmethod
    def imagined(cls, channel_id: int, place: Place, asker: Person) -> "Run":
        """A mention that nobody made, to see what one would be offered."""
        nothing = dict.fromkeys(("message_id", "parent_id", "owner", "wake_at", "result", "apart"))
        zero = dict.fromkeys(("asked_at", "worked", "restarts", "replies", "epoch", "floor"), 0)
        rest: dict[str, Any] = {"instruction": "", "marks": frozenset(), "followed": False}
        rest |= nothing | zero
        return cls(0, "", "mention", "queued", channel_id, 0, place, "", asker, **rest)

    @property
    def root_id(self) -> int:
        """Sub-tasks share their parent's budget and approvals."""
        return self.parent_id or self.id

    @property
    def unasked(self) -> bool:
        """No member asked for it: the teammate started it by itself, or a bot did."""
        return self.requester.role < Role.MEMBER

    @property
    def in_chat(self) -> bool:
        """It reads its thread and channel, and people there can stop it and follow it up."""
        return not self.lane or self.lane.startswith(BESIDE)

    @property
    def reply_key(self) -> str:
        return f"{self.key}-{self.replies}"


_c = runs.c
UNFINISHED = or_(_c.state == "queued", _c.state == "running", _c.state == "waiting")
IN_CHAT = (conversations.c.lane == "") | conversations.c.lane.startswith(BESIDE)
_RUNS = (
    select(
        runs,
        *(conversations.c[name] for name in ("thread", "lane", "epoch", "floor")),
        *(channels.c[name] for name in ("platform", "workspace", "name", "shared", "joined")),
        *(channels.c[name] for name in ("apart", "parent", "paid_by")),
        channels.c.key.label("channel_key"),
        channels.c.kind.label("channel_kind"),
    )
    .join_from(runs, conversations, _c.conversation_id == conversations.c.id)
    .join(channels, _c.channel_id == channels.c.id)
    .order_by(_c.id)
)
_CHANNEL = ("platform", "workspace", "channel_key", "name", "channel_kind", "shared", "joined")
_IN_CONVERSATION = _RUNS.where(_c.conversation_id == bindparam("conversation"), UNFINISHED)
_CHILDREN = _RUNS.where(_c.parent_id == bindparam("parent"))
_STILL = select(_c.id).where(_c.id == bindparam("run"), UNFINISHED)
_BUSY = select(_c.id).where(_c.conversation_id == bindparam("conversation"), UNFINISHED).limit(1)
_ADD = insert(runs).returning(_c.id)
_CHANGE = update(runs).where(_c.id == bindparam("run"))
_CHANGE_UNFINISHED = _CHANGE.where(UNFINISHED)


def add_run(
    tx: Tx,
    channel_id: int,
    conversation_id: int,
    kind: str,
    requester: Person,
    *,
    message_id: int | None = None,
    instruction: str = "",
    parent_id: int | None = None,
    marks: Collection[str] = (),
    owner: str | None = None,
    asked_at: float | None = None,
    wake_at: float | None = None,
) -> int:
    values = {
        "key": secrets.token_hex(8),
        "channel_id": channel_id,
        "conversation_id": conversation_id,
        "kind": kind,
        "state": "waiting" if wake_at else "queued",
        "requester_id": requester.id,
        "requester_name": requester.name,
        "requester_role": int(requester.role),
        "timezone": requester.timezone,
        "message_id": message_id,
        "instruction": instruction,
        "parent_id": parent_id,
        "marks": " ".join(sorted(marks)),
        "owner": owner,
        "asked_at": asked_at or time.time(),
        "wake_at": wake_at,
    }
    return int(tx.one(_ADD, values).id)


def unfinished_in(tx: Tx, conversation_id: int) -> list[Run]:
    """The run whose turn it is, then those behind it."""
    return [_run(row) for row in tx.all(_IN_CONVERSATION, {"conversation": conversation_id})]


def is_unfinished(tx: Tx, run_id: int) -> bool:
    return tx.one(_STILL, {"run": run_id}) is not None


def has_unfinished(tx: Tx, conversation_id: int) -> bool:
    return tx.one(_BUSY, {"conversation": conversation_id}) is not None


def children_of(tx: Tx, run_id: int) -> list[Run]:
    return [_run(row) for row in tx.all(_CHILDREN, {"parent": run_id})]


def find_runs(tx: Tx, *where: ColumnElement[bool]) -> list[Run]:
    return [_run(row) for row in tx.all(_RUNS.where(*where))]


def change_run(tx: Tx, run_id: int, **values: object) -> None:
    tx.run(_CHANGE, {"run": run_id, **values})


def move_run(tx: Tx, run_id: int, state: State, **values: object) -> bool:
    """Change the state of a run, unless it has ended: whoever ends it first has the last word."""
    return bool(tx.run(_CHANGE_UNFINISHED, {"run": run_id, "state": state, **values}))


def _run(row: Row) -> Run:
    r = dict(zip(row._fields, row, strict=True))
    channel = Channel(*(r[name] for name in (*_CHANNEL, "parent")))
    requester = Person(
        r["requester_id"], r["requester_name"], Role(r["requester_role"]), r["timezone"]
    )
    r |= {"place": Place(channel, r["thread"]), "requester": requester}
    r["marks"] = frozenset(r["marks"].split())
    return Run(*(r[name] for name in Run.__slots__))
