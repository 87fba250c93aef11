"""How runs end and pause. Each is one transaction with the message that says so."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from tagmate.core.chat import Person
from tagmate.core.news import RUNS
from tagmate.core.platform import Button, Post, Step
from tagmate.delivery.parcels import Address
from tagmate.governance import approvals, audit
from tagmate.governance.approvals import Approval
from tagmate.runtime.services import Services
from tagmate.store import journal
from tagmate.store.channels import change_conversation, open_conversation
from tagmate.store.database import Tx
from tagmate.store.runs import (
    Run,
    State,
    change_run,
    children_of,
    find_runs,
    has_unfinished,
    move_run,
)
from tagmate.store.schema import runs

_ENDED = ("done", "failed", "stopped", "merged")
_STOPPED = "The request above was stopped. Don't go on with it unless asked to."
_HELD_BACK = (
    "Sub-tasks had yet to report, so your last text was not posted. Once they all have, give the "
    "complete answer."
)


def reply_address(run: Run) -> Address:
    return Address(run.reply_key, run.channel_id, run.place, run.id)


def stop_button(run: Run) -> Button:
    return Button("Stop", "stop", run.key, "danger")


def speaks(services: Services, run: Run) -> bool:
    kind = services.registry.kinds.get(run.kind)
    return kind is not None and kind.speaks != "never"


def shows_work(services: Services, run: Run) -> bool:
    return speaks(services, run) and not services.registry.kinds[run.kind].discreet


def finish(
    tx: Tx, services: Services, run: Run, post: Post | None, people: Mapping[str, str]
) -> None:
    """The run's work is done. With no post, it chose to stay silent."""
    report = post.text if post and run.parent_id else None
    if _end(tx, services, run, "done", report) and speaks(services, run):
        services.outbox.put(tx, reply_address(run), post, people)
        if post and run.in_chat:
            invite_follow_ups(tx, run)


def invite_follow_ups(tx: Tx, run: Run) -> None:
    thread = run.place.thread
    talk = open_conversation(tx, run.channel_id, thread) if run.lane else run.conversation_id
    change_conversation(tx, talk, replied_at=time.time())


def fail(tx: Tx, services: Services, run: Run, why: str) -> None:
    if _end(tx, services, run, "failed", why) and shows_work(services, run):
        services.outbox.put(tx, reply_address(run), failure(run, why, retry=not run.lane))


def decline(tx: Tx, services: Services, run: Run, why: str) -> None:
    """A command is done once it has said why it does nothing."""
    if _end(tx, services, run, "done", why):
        services.outbox.put(tx, reply_address(run), failure(run, why, retry=False))


def for_asker(run: Run) -> State:
    """To whoever gave it, and on their record, a declined command has failed."""
    return "failed" if run.kind == "command" and run.state == "done" and run.result else run.state


def failure(run: Run, why: str, *, retry: bool) -> Post:
    buttons = (Button("Retry", "retry", run.key, "primary"),) * retry
    return Post(f"⚠️ {why}", buttons=buttons, state="failed")


def stop(
    tx: Tx, services: Services, stopped: Sequence[Run], by: Person | None, note: str = _STOPPED
) -> None:
    """End runs now, with one notice for each conversation. With no person, there is none."""
    told = set()
    for run in stopped:
        if not _end(tx, services, run, "stopped", None, by):
            continue
        if run.state == "running":
            tx.then(services.engine.cancel, run.conversation_id)
        if run.conversation_id not in told and speaks(services, run):
            told.add(run.conversation_id)
            post = Post(f"Stopped by <@{by.id}|{by.name}>.", state="stopped") if by else None
            services.outbox.put(tx, reply_address(run), post)
            journal.append(tx, run.conversation_id, run.id, "note", {"text": note})


def release_mentions(tx: Tx, run: Run) -> None:
    """Before a run is dropped without a word: mentions that steered it are still owed answers."""
    later = runs.c.conversation_id == run.conversation_id, runs.c.id > run.id
    steers = runs.c.state == "merged", runs.c.kind == "mention", ~runs.c.erased
    for steer in find_runs(tx, *later, *steers):
        change_run(tx, steer.id, state="queued", ended_at=None, owner=run.owner)


def wait_for_tasks(tx: Tx, services: Services, run: Run, shown: Post, worked: float) -> bool:
    """Hold the answer back if a sub-task has yet to report. False if none has."""
    tasks = children_of(tx, run.id)
    if all(task.followed for task in tasks):
        return False
    left = sum(task.state not in _ENDED for task in tasks)
    if move_run(tx, run.id, "waiting" if left else "queued", worked=worked, wake_at=None):
        journal.append(tx, run.conversation_id, run.id, "note", {"text": _HELD_BACK})
        if not left:
            tx.then(services.engine.wake, run.channel_id, run.conversation_id)
        elif speaks(services, run):
            step = Step("tasks", f"Waiting for {left} sub-task{'s' * (left > 1)}")
            post = replace(shown, steps=(step,), buttons=(stop_button(run),), state="waiting")
            services.outbox.put(tx, reply_address(run), post)
    return True


def resume(tx: Tx, services: Services, run: Run) -> None:
    if run.state == "waiting" and move_run(tx, run.id, "queued", wake_at=None):
        tx.then(services.engine.wake, run.channel_id, run.conversation_id)


def close_approval(
    tx: Tx,
    services: Services,
    run: Run,
    approval: Approval,
    state: approvals.State,
    by: Person | None = None,
) -> bool:
    """Decide it, and replace its request in the thread by the outcome. False if it was decided."""
    if not approvals.decide(tx, approval, state, by.id if by else None):
        return False
    detail = {"tool": approval.tool, "decision": state}
    audit.record(tx, "approval", by.id if by else "tagmate", run.channel_id, run.id, **detail)
    who = f"<@{by.id}|{by.name}>" if by else ""
    outcome = {
        "allowed": f"allowed by {who}",
        "granted": f"allowed for this task by {who}",
        "denied": f"denied by {who}",
        "expired": "denied, as nobody approved it in time",
        "withdrawn": "no longer waiting for approval",
    }[state]
    address = Address(approval.notice, run.channel_id, run.place, run.id)
    services.outbox.put(tx, address, Post(f"`{approval.tool}`: {outcome}."))
    return True


def withdraw_approvals(tx: Tx, services: Services, run: Run) -> None:
    for approval in approvals.pending_for(tx, run):
        close_approval(tx, services, run, approval, "withdrawn")


def _end(
    tx: Tx, services: Services, run: Run, state: State, result: str | None, by: Person | None = None
) -> bool:
    if not move_run(tx, run.id, state, ended_at=time.time(), result=result, wake_at=None):
        return False
    actor = (by or run.requester).id
    ended = replace(run, state=state, result=result)
    told = for_asker(ended)
    why = {"reason": result} if told == "failed" else {}
    audit.record(tx, f"run_{told}", actor, run.channel_id, run.id, kind=run.kind, **why)
    if state != "done":
        tx.then(services.news.publish, RUNS)  # It may have ended while nothing worked on it.
        withdraw_approvals(tx, services, run)
        stop(tx, services, children_of(tx, run.id), None)
    if run.parent_id and all(task.state in _ENDED for task in children_of(tx, run.parent_id)):
        parent = find_runs(tx, runs.c.id == run.parent_id)[0]
        if not approvals.pending_for(tx, parent):
            resume(tx, services, parent)
    if services.observer:
        tx.then(partial(services.observer.note, "run_ended", run=run, state=state))
    for hook in services.registry.after_run:
        services.registry.attempt_now(hook, tx, services, ended)
    if has_unfinished(tx, run.conversation_id):
        tx.then(services.wake, run)
    return True
