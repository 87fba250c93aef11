"""Which of the erased messages a run could have read. Its text is searched for those alone."""

import math

from sqlalchemy import select

from tagmate.runtime.echo import BLOT, Echo
from tagmate.runtime.services import Services
from tagmate.store import journal
from tagmate.store.database import Row, Tx
from tagmate.store.schema import conversations, entries, entry_sources, messages, runs

SKEW = 5  # Seconds between a platform's clock and ours.
_HOPS = 8  # Of replies that repeat a reply.
_m, _r, _c, _s = messages.c, runs.c, conversations.c, entry_sources.c


class Readers:
    def __init__(self, services: Services, channel_id: int, echo: Echo) -> None:
        self._services, self._channel_id, self._echo = services, channel_id, echo
        self._read: dict[int, set[int] | None] = {}
        self._standing: set[int] | None = None

    def echo_for(self, tx: Tx, run_id: int | None) -> Echo:
        """What no run wrote has no record of its reading."""
        read = self._read_by(tx, run_id, _HOPS) if run_id else None
        if read is None:
            return self._echo
        if self._standing is None:
            cited = tx.all(select(_s.message_id).where(_s.entry_id == journal.STANDING))
            self._standing = {id_ for (id_,) in cited if id_ in self._echo.messages}
        return self._echo.having_read(read | self._standing)

    def _read_by(self, tx: Tx, run_id: int, hops: int) -> set[int] | None:
        """None if it may have read anything: commands and background work choose for themselves."""
        if run_id in self._read:
            return self._read[run_id]
        about = select(_r.kind, _r.asked_at, _r.ended_at, _c.thread).join(conversations)
        run = tx.one(about.where(_r.id == run_id))
        kind = self._services.registry.kinds.get(run.kind) if run else None
        if kind is None or kind.perform or not hops:
            return None
        seen = self._in_view(tx, run)
        read: set[int] | None = {row.id for row in seen if row.id in self._echo.messages}
        for earlier in {row.run_id for row in seen if row.blotted and row.run_id}:
            if earlier < run_id and read is not None:  # Its reply passed on what it had read.
                passed = self._read_by(tx, earlier, hops - 1)
                read = None if passed is None else read | passed
        self._read[run_id] = read
        return read

    def _in_view(self, tx: Tx, run: Row) -> list[Row]:
        """Its thread, the channel's window, and what searches, facts and files there cited."""
        blotted = _m.text.contains(BLOT, autoescape=True).label("blotted")
        said = select(_m.id, _m.run_id, _m.deleted, blotted).where(
            _m.channel_id == self._channel_id
        )
        end = run.ended_at + SKEW if run.ended_at else math.inf
        talks = select(_c.id).where(_c.channel_id == self._channel_id, _c.thread == run.thread)
        cited = select(_s.message_id).join(entries, entries.c.id == _s.entry_id)
        cited = cited.where(entries.c.conversation_id.in_(talks), entries.c.at <= end)
        seen = [
            *tx.all(said.where(_m.thread == run.thread, _m.at <= end)),
            *tx.all(said.where(_m.at.between(run.asked_at, end))),
            *tx.all(said.where(_m.id.in_(cited))),
        ]
        room = self._services.windows.largest
        before = said.where(_m.thread != run.thread, _m.at < run.asked_at).order_by(_m.at.desc())
        for row in tx.all(before.limit(room * 4)):
            seen.append(row)
            # What was deleted at another time may have taken no place in the window.
            if not (room := room - (not row.deleted or row.id in self._echo.messages)):
                break
        return seen
