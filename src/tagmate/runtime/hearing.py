"""Between two steps: loading the transcript, and taking in what was said meanwhile."""

import time
from dataclasses import dataclass, replace
from itertools import takewhile

from tagmate.core.chat import Person
from tagmate.governance import approvals, audit
from tagmate.runtime import wording
from tagmate.runtime.services import Services
from tagmate.runtime.transcript import Transcript
from tagmate.store import journal
from tagmate.store.channels import change_conversation, heard_since
from tagmate.store.database import Tx
from tagmate.store.messages import Line, recent_lines, thread_lines
from tagmate.store.runs import Run, change_run, children_of, move_run, unfinished_in

_TASK = (
    "You are working on one part of a larger request. Nobody reads along: your final text is "
    "your report to the agent that handed you this, so make it complete.\nYour task: "
)


class Ended(Exception):
    """The run was ended from outside, so whoever works on it has nothing more to do."""


@dataclass(frozen=True, slots=True)
class Heard:
    transcript: Transcript
    recent: list[Line]


def load(tx: Tx, run: Run) -> Transcript:
    entries = journal.load(tx, run.conversation_id, run.epoch)
    return Transcript(run, entries, thread_lines(tx, run.channel_id, run.place.thread, run.floor))


def misses_thread(tx: Tx, transcript: Transcript) -> bool:
    """Whether the thread began before we could hear it, and has not been read since."""
    run, thread = transcript.run, transcript.thread
    if transcript.entries or run.epoch or run.lane or not run.place.thread:
        return False
    if not thread or thread[0].key != run.place.thread:
        return True
    return thread[0].id != run.message_id and thread[0].at < heard_since(tx, run.channel_id)


def listen(tx: Tx, services: Services, conversation_id: int, run_id: int) -> Heard:
    queue = unfinished_in(tx, conversation_id)
    if not queue or queue[0].id != run_id:
        raise Ended
    return hear(tx, services, load(tx, queue[0]), queue[1:])


def hear(tx: Tx, services: Services, transcript: Transcript, behind: list[Run]) -> Heard:
    """Journal the run's request or, later on, any steers and sub-task reports."""
    run = transcript.run
    steers = [other for other in behind if other.kind in ("mention", "follow_up")]
    if transcript.started:
        _take_reports(tx, transcript)
        if steers:
            _take_requests(tx, services, transcript, steers, steers)
    else:
        transcript = _fresh_if_due(tx, services, transcript)
        # Each mention gets an answer of its own; untagged afterthoughts join the one before.
        steers = list(takewhile(lambda other: other.kind == "follow_up", steers))
        _take_requests(tx, services, transcript, [run, *steers], steers)
    limit = services.windows.largest if run.in_chat else 0
    return Heard(
        transcript, recent_lines(tx, run.channel_id, run.place.thread, run.asked_at, limit)
    )


def _take_requests(
    tx: Tx, services: Services, transcript: Transcript, requests: list[Run], steers: list[Run]
) -> None:
    run = transcript.run
    for steer in steers:
        move_run(tx, steer.id, "merged", ended_at=time.time())
        audit.record(tx, "run_steered", steer.requester.id, run.channel_id, run.id)
        if steer.requester.id != run.requester.id:
            approvals.end_grants(tx, run)
        if steer.kind == "mention" and run.kind == "follow_up":
            change_run(tx, run.id, kind="mention")
            run = transcript.run = replace(run, kind="mention")
    asks = [request.message_id for request in requests if request.message_id]
    until = max(request.asked_at for request in requests)
    new = [line.id for line in transcript.unheard(until)] if run.in_chat else []
    body = {
        # A request that was read before (it is being retried, say) is shown again, last.
        "messages": new + [ask for ask in asks if ask not in new],
        "asks": asks,
        "askers": [(r.requester.id, int(r.requester.role)) for r in requests],
        "text": _cue(services, transcript, requests[-1].requester),
    }
    transcript.add(journal.append(tx, run.conversation_id, run.id, "heard", body))


def _cue(services: Services, transcript: Transcript, asker: Person) -> str:
    run = transcript.run
    if run.instruction and not transcript.started:
        task = (_TASK if run.parent_id else "") + wording.indented(run.instruction)
        return f"{wording.now(asker)}. {task}"
    optional = services.registry.kinds[run.kind].speaks == "optional"
    return wording.cue(asker, steering=transcript.started, optional=optional)


def _take_reports(tx: Tx, transcript: Transcript) -> None:
    run = transcript.run
    for number, task in enumerate(children_of(tx, run.id), 1):
        if task.state in ("done", "failed", "stopped") and not task.followed:
            change_run(tx, task.id, followed=True, result=None)
            theirs = journal.load(tx, task.conversation_id, 0)
            marks = Transcript(task, theirs, ()).marks
            how = "reports" if task.state == "done" else task.state
            text = f"Sub-task {number} {how}:\n{wording.clip(task.result or '', 20_000)}"
            sources = journal.sources_of(tx, (entry.id for entry in theirs))
            body = {"text": text, "marks": sorted(marks)}
            transcript.add(journal.append(tx, run.conversation_id, run.id, "note", body, sources))


def _outgrown(transcript: Transcript, most: int) -> bool:
    """A thread's messages come back after a fresh start, and would only be summarised again."""
    said, work = transcript.sizes()
    return work + (min(said, most // 2) if transcript.run.place.thread else said) > most


def _fresh_if_due(tx: Tx, services: Services, transcript: Transcript) -> Transcript:
    """A long or idle conversation starts again from what its thread says."""
    run, settings, entries = transcript.run, services.settings, transcript.entries
    if entries:
        idle = time.time() - entries[-1].at > settings.tagmate_thread_idle_hours * 3600
        if not idle and not _outgrown(transcript, settings.tagmate_thread_tokens):
            return transcript
        run = replace(run, epoch=entries[-1].id)
    if not run.place.thread:  # A chat without threads has no beginning to go back to.
        earlier = [line.at for line in transcript.thread if line.at <= run.asked_at]
        kept = earlier[-settings.context_window_messages - 1 :]
        run = replace(run, floor=kept[0] if kept else run.floor)
    if run is transcript.run:
        return transcript
    change_conversation(tx, run.conversation_id, epoch=run.epoch, floor=run.floor)
    return Transcript(run, (), [line for line in transcript.thread if line.at >= run.floor])
