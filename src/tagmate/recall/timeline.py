"""A channel's entries as arrays: what was said when, next to what, and their vectors' signs."""

import threading

import numpy as np
from sqlalchemy import Text, bindparam, cast, func, select

from tagmate.recall.dialects import dialect_of
from tagmate.recall.index import REPLY, Array
from tagmate.recall.queue import shelves_of
from tagmate.recall.shelving import TRAITS
from tagmate.recall.tables import entries, vectors
from tagmate.store.database import Row, Tx

PAUSE = 3 * 3600  # Outside a thread, a longer silence ends the conversation.
# Who holds a common term takes long to read, so the most recent answers are kept.
_COMMON, _KEPT_TERMS = 8000, 64
_TRAITS = np.dtype([(name, f"<{code}") for name, code in TRAITS.items()])
_e, _v = entries.c, vectors.c
_NEW = select(_e.traits).where(_e.shelf_id == bindparam("shelf"), _e.id > bindparam("after"))
_IDS = select(func.aggregate_strings(cast(_e.id, Text), ",")).where(
    _e.shelf_id.in_(bindparam("shelves", expanding=True))
)
_SIGNS = select(_v.entry_id, _v.signs).where(
    _v.shelf_id == bindparam("shelf"),
    _v.entry_id.between(bindparam("first"), bindparam("last")),
    func.length(_v.signs) == bindparam("bytes"),
)


def _numbers(listed: str | None) -> Array:
    return np.fromstring(listed or "", np.int64, sep=",")


class Timeline:
    """It holds no text. Position 0 is a blank that stands for "no such neighbour"."""

    signs: Array  # A column for each entry.
    signed: Array  # Whether it has a vector.

    def __init__(self, channel_id: int, kinds: frozenset[str]) -> None:
        self._channel_id, self._kinds = channel_id, kinds
        self.lock = threading.Lock()
        self.shelves: list[Row] = []
        self.traits = {name: np.zeros(1, _TRAITS[name]) for name in TRAITS}
        self._common: dict[str, Array] = {}
        self._links = np.zeros((3, 0), np.intp)
        self._forget_signs()
        self._link()

    def __len__(self) -> int:
        return len(self.traits["id"])

    def positions(self, ids: Array) -> Array:
        """Where these entries are. Those of other channels are left out."""
        known = self.traits["id"]
        found: Array = np.searchsorted(known, ids).clip(max=len(known) - 1)
        return found[np.flatnonzero(known[found] == ids)]

    def holders(self, tx: Tx, term: str) -> Array:
        """For each position, whether the entry holds the term."""
        known = self._common.pop(term, np.zeros(1, bool))
        held = np.zeros(len(self), bool)
        held[: len(known)] = known
        shelved = [f"{shelf.id}x{term}" for shelf in self.shelves]
        found = dialect_of(tx).holders(tx, shelved, int(self.traits["id"][len(known) - 1]))
        held[self.positions(_numbers(found))] = True
        if np.count_nonzero(held) >= _COMMON:
            self._common = dict(list(self._common.items())[1 - _KEPT_TERMS :]) | {term: held}
        return held

    def refresh(self, tx: Tx) -> None:
        """Read what changed since last time."""
        before = sum(shelf.removals for shelf in self.shelves)
        found = [shelf for shelf in shelves_of(tx, self._channel_id) if shelf.kind in self._kinds]
        removed = len(self) > 1 and sum(shelf.removals for shelf in found) != before
        if removed:
            left = _numbers(tx.one(_IDS, {"shelves": [shelf.id for shelf in found]})[0])
            kept = np.append(0, np.sort(self.positions(left)))
            self.traits = {name: column[kept] for name, column in self.traits.items()}
            self.signs, self.signed = self.signs.take(kept, axis=1), self.signed[kept]
            self._common = {
                term: held[kept[: np.searchsorted(kept, len(held))]]
                for term, held in self._common.items()
            }
        self.shelves = found
        known = 0 if removed else len(self)
        if self._read_new(tx) or removed:
            self._link(known)

    def refresh_signs(self, tx: Tx, model: str, size: int) -> None:
        """Only this model's, and of this size: a server may swap the model behind a name."""
        reached = {shelf.id: shelf.embedded for shelf in self.shelves if shelf.model == model}
        restarted = any(reached.get(n, 0) < last for n, last in self._reached.items())
        if restarted or (model, size) != self._model:
            self._forget_signs(model, size)
        for shelf_id, last in reached.items():
            if last > self._reached.get(shelf_id, 0):
                self._read_signs(tx, shelf_id, last)

    def _read_new(self, tx: Tx) -> bool:
        after = int(self.traits["id"][-1])
        grown = [{"shelf": s.id, "after": after} for s in self.shelves if s.newest > after]
        parts = (p for which in grown for p in tx.connection.scalars(_NEW, which).partitions(4096))
        packed = b"".join(map(b"".join, parts))
        if packed:
            new = np.frombuffer(packed, _TRAITS)
            order = np.argsort(new["id"], kind="stable")
            self.traits = {n: np.append(old, new[n][order]) for n, old in self.traits.items()}
            self.signs = np.pad(self.signs, ((0, 0), (0, len(new))))
            self.signed = np.pad(self.signed, (0, len(new)))
        return bool(packed)

    def _forget_signs(self, model: str = "", size: int = 0) -> None:
        self._model, self._reached = (model, size), dict[int, int]()
        self.signs = np.zeros((-(-size // 64), len(self)), np.uint64)
        self.signed = np.zeros(len(self), bool)

    def _read_signs(self, tx: Tx, shelf_id: int, last: int) -> None:
        which = {"shelf": shelf_id, "first": self._reached.get(shelf_id, 0) + 1, "last": last}
        size = {"bytes": len(self.signs) * 8}
        for part in tx.connection.execute(_SIGNS, which | size).partitions(4096):
            ids, packed = zip(*part, strict=True)
            signs = np.frombuffer(b"".join(packed), np.uint64).reshape(len(ids), -1).T
            where = self.positions(np.array(ids))
            self.signs[:, where], self.signed[where] = signs, True
        self._reached[shelf_id] = last

    def _link(self, known: int = 0) -> None:
        """A reply's neighbours are in its thread; another message's are around it in the chat.

        The first `known` entries were linked before, so only threads that grew since are sorted.
        """
        at, thread = self.traits["at"], self.traits["thread"]
        self._links = np.pad(self._links[:, :known], ((0, 0), (0, len(self) - known)))
        self.before, self.after, self.root = self._links
        said, in_thread = thread >= 0, self.traits["flags"] & REPLY > 0
        said[0] = False
        top = self._by_time(said & ~in_thread)
        self.before[top] = self.after[top] = 0
        self._chain(top, np.diff(at[top]) <= PAUSE)
        if known:
            said &= np.isin(thread, thread[known:])
        self._link_threads(top[said[top]], self._by_time(said & in_thread))
        first = np.flatnonzero((self.before == self.root) & (self.root > 0))
        self.after[self.root[first]] = first

    def _link_threads(self, top: Array, replies: Array) -> None:
        if not len(replies):
            return
        thread = self.traits["thread"]
        replies = replies[np.argsort(thread[replies], kind="stable")]
        same = np.diff(thread[replies]) == 0
        self._links[:, replies] = 0
        self._chain(replies, same)
        if len(top):
            top = top[np.argsort(thread[top])]
            roots = top[np.searchsorted(thread[top], thread[replies]).clip(max=len(top) - 1)]
            self.root[replies] = np.where(thread[roots] == thread[replies], roots, 0)
            first = replies[np.append(True, ~same)]
            self.before[first] = self.root[first]

    def _by_time(self, chosen: Array) -> Array:
        positions = np.flatnonzero(chosen)
        return positions[np.argsort(self.traits["at"][positions], kind="stable")]

    def _chain(self, order: Array, joined: Array) -> None:
        earlier, later = order[:-1][joined], order[1:][joined]
        self.before[later], self.after[earlier] = earlier, later
