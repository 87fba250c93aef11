"""This package's part in each erasure's transaction: files, and a trace for the sweep."""

import re
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import insert, select

from tagmate.core.chat import MENTION
from tagmate.runtime.echo import fingerprint
from tagmate.runtime.erasing import Erasure, delete_messages
from tagmate.runtime.services import Services
from tagmate.store.channels import load_channel
from tagmate.store.database import Row, Tx
from tagmate.store.messages import files_in, find_message
from tagmate.store.runs import UNFINISHED, Run, find_runs, unfinished_in
from tagmate.store.schema import runs, traces
from tagmate.store.timers import Timer, set_timer
from tagmate.store.tombstones import PASSING_SECONDS

STOPPED = "stopped by an erasure"


def erase(tx: Tx, services: Services, gone: Erasure) -> None:
    if gone.edited:
        return
    folder = services.settings.channels_dir / load_channel(tx, gone.channel_id).folder
    _remove_attached(folder, gone.messages)
    _remove_shared(folder, gone.runs)
    _leave_trace(tx, gone)
    for run in gone.runs:
        if run.state in ("queued", "running", "waiting") and not services.serving:
            set_timer(tx, Timer(STOPPED, gone.channel_id, str(run.conversation_id), time.time()))


def trace(tx: Tx, channel_id: int, said_at: float, texts: Sequence[tuple[int, str]] = ()) -> None:
    """Owe a sweep. The texts, by message id, are looked for only if a run has been since."""
    here = select(runs.c.id).where(runs.c.channel_id == channel_id, ~runs.c.erased)
    since = runs.c.ended_at.is_(None), runs.c.ended_at >= said_at
    read = texts and any(tx.one(here.where(ending).limit(1)) for ending in since)
    row = {"channel_id": channel_id, "at": time.time(), "said_at": said_at}
    tx.run(insert(traces), row | {"words": fingerprint(texts) if read else b""})


def erase_in_passing(tx: Tx, services: Services, timer: Timer) -> None:
    """A request by someone who has opted out goes once it is answered."""
    message = find_message(tx, timer.channel_id, timer.key)
    if message and find_runs(tx, runs.c.message_id == message.id, UNFINISHED):
        set_timer(tx, Timer(timer.job, timer.channel_id, timer.key, timer.at + PASSING_SECONDS))
    else:
        delete_messages(tx, services, timer.channel_id, [timer.key])


def stopped_elsewhere(tx: Tx, services: Services, timer: Timer) -> None:
    """Another process ended a run, but only this one can cancel it and withdraw its draft."""
    queue = unfinished_in(tx, int(timer.key))
    if not any(run.state == "running" for run in queue):
        tx.then(services.engine.cancel, int(timer.key))
        for run in queue[:1]:
            tx.then(services.wake, run)
    if services.serving:
        tx.then(lambda: services.tasks.start(services.outbox.resume(), "outbox"))


def _leave_trace(tx: Tx, gone: Erasure) -> None:
    times = [row.at for row in gone.messages] + [run.asked_at for run in gone.runs]
    if gone.rest and gone.cause == "forget":
        times.append(gone.rest.since)
    # What is newer than an expired message expires in its own time.
    quotable = () if gone.cause == "retention" else gone.messages
    ended = {run.id for run in gone.runs}
    if times:
        texts = [(row.id, _wording(row)) for row in quotable if row.run_id not in ended]
        trace(tx, gone.channel_id, min(times), texts)


def _wording(message: Row) -> str:
    names = (file.name for file in files_in(message.files))
    return " ".join((MENTION.sub(" ", message.text), *names))


def _remove_attached(folder: Path, gone: Sequence[Row]) -> None:
    """A local channel has the only copy of what was attached there."""
    for file in (file for message in gone for file in files_in(message.files)):
        if re.fullmatch("[0-9a-f]{32}", file.id):
            (folder / "received" / file.id).unlink(missing_ok=True)


def _remove_shared(folder: Path, ended: Sequence[Run]) -> None:
    """The copies of what these runs uploaded are in folders that start with a run's id or key."""
    theirs = {name for run in ended for name in (str(run.id), run.key)}
    for area in ("artifacts", "shared") if ended else ():
        for path in (folder / area).glob("*-*"):
            if path.name.partition("-")[0] in theirs:
                shutil.rmtree(path)
