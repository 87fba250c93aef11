"""What a finished run shows: how it went, and what there is to learn from it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import select

from tagmate.core.chat import Role
from tagmate.runtime import hearing, wording
from tagmate.runtime.transcript import Transcript
from tagmate.store import journal
from tagmate.store.database import Tx
from tagmate.store.runs import Run
from tagmate.store.schema import messages

_CONTEXT_LINES = 12


@dataclass(frozen=True, slots=True)
class Evidence:
    asked: str
    account: str  # For a model to read.
    sources: frozenset[int]
    untrusted: bool
    calls: int


def results(transcript: Transcript) -> list[dict[str, Any]]:
    """Of the calls that did the job and were really made."""
    return [
        result
        for exchange in transcript.own
        for n, result in sorted(exchange.results.items())
        if result["outcome"] in ("ok", "failed") and exchange.response.calls[n].name != "open_skill"
    ]


def outcome(transcript: Transcript, most_steps: int) -> Literal["worked", "failed", ""]:
    """A model outage, a spent budget or a Stop says nothing about a skill."""
    failed = [result["failed"] for result in results(transcript)]
    if failed and (failed[-1] or sum(failed) * 2 > len(failed)):
        return "failed"
    if transcript.run.state == "done":
        return "worked"
    return "failed" if len(transcript.own) >= most_steps else ""


def gather(tx: Tx, run: Run, size: int) -> Evidence:
    """In about `size` characters. It is read afresh, so edits and deletions have applied."""
    transcript = hearing.load(tx, run)
    own = [entry for entry in transcript.entries if entry.run_id == run.id]
    asks = {ask for entry in own if entry.kind == "heard" for ask in entry.body["asks"]}
    last = max(asks, default=0)
    heard = [line for line in transcript.thread if line.id in transcript.heard and line.id <= last]
    lines = [line for n, line in enumerate(heard[::-1]) if n < _CONTEXT_LINES or line.id in asks]
    said = "\n".join(wording.line(line, 1500) for line in lines[::-1])
    asked = "\n".join(line.text for line in heard if line.id in asks) or run.instruction
    steps = _steps(transcript, max(size // 2 // (len(results(transcript)) + 1), 200))
    account = f"# The request\n{said or wording.indented(asked)}\n\n# What was done\n{steps}"
    # A loaded skill's own sources come with its note, and are no part of this run's lesson.
    cited = journal.sources_of(tx, (entry.id for entry in own if entry.kind != "note"))
    attached = journal.sources_of(tx, (e.id for e in own if e.kind == "note")) & transcript.heard
    # Private results count too: strangers write the tickets and mail that a connector returns.
    untrusted = bool(transcript.marks) or _any_outsider(tx, cited | transcript.heard)
    sources = frozenset(cited | attached | {line.id for line in lines})
    return Evidence(
        asked, wording.clip(account, size), sources, untrusted, len(results(transcript))
    )


def standing(tx: Tx, sources: Collection[int]) -> frozenset[tuple[int, bool, float]]:
    """Differs between two looks if any of the messages was edited or deleted in between."""
    c = messages.c
    rows = tx.all(select(c.id, c.deleted, c.edited_at).where(c.id.in_(sources)))
    return frozenset(map(tuple, rows))


def _any_outsider(tx: Tx, ids: Collection[int]) -> bool:
    outside = messages.c.author_role.between(int(Role.BOT), int(Role.GUEST))
    return bool(tx.one(select(messages.c.id).where(messages.c.id.in_(ids), outside)))


def _steps(transcript: Transcript, each: int) -> str:
    steps = []
    for exchange in transcript.own:
        if exchange.response.text:
            steps.append(f"Said: {wording.clip(exchange.response.text, each)}")
        for n, call in enumerate(exchange.response.calls):
            steps.append(f"Called {call.name} {wording.clip(call.arguments, each)}")
            if result := exchange.results.get(n):
                how = "It failed" if result["failed"] else "It gave"
                steps.append(f"{how}: {wording.clip(result['text'], min(each, 1000))}")
    return "\n".join(map(wording.indented, steps))
