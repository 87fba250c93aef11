"""What a run had in its context. The journal has its conversation, and the rest is rebuilt."""

from dataclasses import dataclass, replace

from sqlalchemy import select

from tagmate.core.errors import ConfigError
from tagmate.runtime import prompting, wording
from tagmate.runtime.context import Context
from tagmate.runtime.services import Services
from tagmate.runtime.transcript import Transcript
from tagmate.store import journal
from tagmate.store.database import Tx
from tagmate.store.messages import LINES, Line, recent_lines
from tagmate.store.runs import Run
from tagmate.store.schema import audit, messages

MOST_SHOWN = 200  # Pieces of the conversation.
_LONGEST = 4000
_CHANGES = "settings", "file_edit", "memory", "skill"


@dataclass(frozen=True, slots=True)
class Seen:
    standing: str  # Instructions, facts and the list of skills, as they are now.
    standing_changed: bool  # Some of that was changed after the run was asked for.
    window: list[str]  # The channel's messages before the request. It may have read a few more.
    conversation: list[str]  # As at its last step.
    partial: bool  # It also read earlier parts of the conversation, or may have.


async def context_of(services: Services, run: Run) -> Seen | None:
    """None if the run held no conversation. The caller must check who is looking."""
    transcript, seen = await services.db.read(_recorded, services, run)
    if not transcript.started:
        return None
    try:
        standing = await prompting.instructions(Context.of(services, run, transcript))
    except ConfigError as error:
        standing = str(error)
    return replace(seen, standing=services.clean(standing))


def _recorded(tx: Tx, services: Services, run: Run) -> tuple[Transcript, Seen]:
    entries = journal.load(tx, run.conversation_id, run.epoch)
    own = journal.of_run(tx, run.conversation_id, run.id)
    # Only the latest fresh start is kept, so where an older one lay is not known.
    restarted = bool(own) and own[0].id <= run.epoch
    entries = own if restarted or not own else [e for e in entries if e.id <= own[-1].id]
    heard = [id_ for entry in entries if entry.kind == "heard" for id_ in entry.body["messages"]]
    said = LINES.where(messages.c.id.in_(heard[-MOST_SHOWN:]))
    lines = list(map(Line._make, tx.all(said, {"channel_id": run.channel_id})))
    transcript = Transcript(run, entries, lines)
    pieces = [prompting.as_text(item) for b in transcript.blocks(_LONGEST) for item in b.items]
    if summary := transcript.summary:
        pieces.insert(0, f"Summary of its earlier part:\n{summary.body['text']}")
    size = services.settings.context_window_messages if run.in_chat else 0
    window = wording.window(recent_lines(tx, run.channel_id, run.place.thread, run.asked_at, size))
    partial = restarted or max(len(pieces), len(heard)) > MOST_SHOWN
    return transcript, Seen("", _changed_since(tx, run), window, pieces[-MOST_SHOWN:], partial)


def _changed_since(tx: Tx, run: Run) -> bool:
    c = audit.c
    first = tx.one(select(c.id).where(c.at >= run.asked_at).order_by(c.at).limit(1))
    here = (c.channel_id == run.channel_id) | c.channel_id.is_(None)
    later = select(c.id).where(c.action.in_(_CHANGES), here).limit(1)
    return bool(first and tx.one(later.where(c.id >= first.id)))
