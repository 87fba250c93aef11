"""A channel's entries as arrays: who spoke when, next to whom, and the signs of their vectors."""

import threading
from typing import Any

import numpy as np
from sqlalchemy import bindparam, select

from tagmate.core.search import MESSAGE
from tagmate.recall import index
from tagmate.recall.tables import entries, states, vectors
from tagmate.store.database import Tx

Array = np.ndarray[Any, Any]

PAUSE = 3 * 3600  # Outside a thread, a longer silence ends the conversation.
_TRAITS = np.dtype([(name, f"<{code}") for name, code in index.TRAITS.items()])
_STATE = select(states).where(states.c.channel_id == bindparam("channel"))
_NEW = (
    select(entries.c.traits)
    .where(entries.c.channel_id == bindparam("channel"), entries.c.id > bindparam("after"))
    .order_by(entries.c.id)
)
_SIGNS = (
    select(vectors.c.entry_id, vectors.c.signs)
    .where(vectors.c.channel_id == bindparam("channel"), vectors.c.entry_id > bindparam("after"))
    .order_by(vectors.c.entry_id)
)


def numbers(listed: str) -> Array:
    return np.fromstring(listed, np.int64, sep=",")


class Timeline:
    """It holds no text. Position 0 is a blank that stands for "no such neighbour"."""

    def __init__(self, channel_id: int) -> None:
        self.channel_id = channel_id
        self.lock = threading.Lock()
        self.traits = {name: np.zeros(1, _TRAITS[name]) for name in index.TRAITS}
        self.model = ""
        self.signs = np.zeros((0, 1), np.uint64)  # A column for each entry.
        self._removals = self._signed = 0
        self._link()

    def __len__(self) -> int:
        return len(self.traits["id"])

    def positions(self, ids: Array) -> Array:
        """Where these entries are. Those of other channels are left out."""
        known = self.traits["id"]
        found = np.searchsorted(known, ids).clip(max=len(known) - 1)
        return found[known[found] == ids]

    def refresh(self, tx: Tx, model: str) -> None:
        """Read what changed since last time, and the signs too if `model` made them."""
        which = {"channel": self.channel_id}
        if not (state := tx.one(_STATE, which)):
            return
        changed = state.removals != self._removals and len(self) > 1
        if changed:
            kept = np.sort(self.positions(numbers(index.entry_ids(tx, self.channel_id))))
            kept = np.append(0, kept)
            self.traits = {name: column[kept] for name, column in self.traits.items()}
            self.signs = self.signs[:, kept[kept < self.signs.shape[1]]]
        self._removals = state.removals
        found = tx.connection.scalars(_NEW, which | {"after": int(self.traits["id"][-1])})
        if packed := b"".join(b"".join(part) for part in found.partitions(4096)):
            new = np.frombuffer(packed, _TRAITS)
            self.traits = {name: np.append(old, new[name]) for name, old in self.traits.items()}
        if changed or packed:
            self._link()
        if state.model != self.model:
            self.model, self.signs, self._signed = state.model, np.zeros((0, 1), np.uint64), 0
        if model == self.model and state.embedded > self._signed:
            self._read_signs(tx)

    def _read_signs(self, tx: Tx) -> None:
        found = tx.connection.execute(_SIGNS, {"channel": self.channel_id, "after": self._signed})
        parts = []
        for part in found.partitions(4096):  # Entries are embedded in order, so there is no gap.
            ids, signs = zip(*part, strict=True)
            parts.append(np.frombuffer(b"".join(signs), np.uint64).reshape(len(ids), -1).T)
            self._signed = ids[-1]
        if parts:
            old = self.signs if len(self.signs) else np.zeros((len(parts[0]), 1), np.uint64)
            self.signs = np.ascontiguousarray(np.hstack([old, *parts]))

    def _link(self) -> None:
        """A reply's neighbours are in its thread; another message's are around it in the chat."""
        at, thread = self.traits["at"], self.traits["thread"]
        self.before, self.after, self.root = np.zeros((3, len(self)), np.intp)
        said = np.flatnonzero(self.traits["kind"] == index.number(MESSAGE))
        said = said[np.argsort(at[said], kind="stable")]
        in_thread = self.traits["is"][said] & index.REPLY > 0
        top, replies = said[~in_thread], said[in_thread]
        self._chain(top, np.diff(at[top]) <= PAUSE)
        if not len(replies):
            return
        replies = replies[np.argsort(thread[replies], kind="stable")]
        same = np.diff(thread[replies]) == 0
        self._chain(replies, same)
        if len(top):
            top = top[np.argsort(thread[top])]
            roots = top[np.searchsorted(thread[top], thread[replies]).clip(max=len(top) - 1)]
            self.root[replies] = np.where(thread[roots] == thread[replies], roots, 0)
            first = replies[np.append(True, ~same) & (self.root[replies] > 0)]
            self.before[first], self.after[self.root[first]] = self.root[first], first

    def _chain(self, order: Array, joined: Array) -> None:
        earlier, later = order[:-1][joined], order[1:][joined]
        self.before[later], self.after[earlier] = earlier, later
