"""Noticing messages as they arrive, and what becomes of them. Imported history never comes here."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import BindParameter, bindparam, delete, select, update

from tagmate.core.chat import Message, Reaction
from tagmate.core.errors import ConfigError
from tagmate.core.zones import find_zone
from tagmate.proactive.ambient import record
from tagmate.proactive.ambient.deadlines import CLOSE
from tagmate.proactive.ambient.policy import Policy, policy_of
from tagmate.proactive.ambient.record import DAY
from tagmate.proactive.ambient.signs import Sign, signs
from tagmate.proactive.ambient.tables import (
    ACTIVITY,
    AMBIENT,
    HEARTBEAT,
    decisions,
    reactions,
    sources,
    watched,
)
from tagmate.runtime import endings, wording
from tagmate.runtime.context import Scope
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.services import Services
from tagmate.store.channels import load_channel
from tagmate.store.database import Tx, upsert
from tagmate.store.messages import find_message
from tagmate.store.runs import find_runs
from tagmate.store.schema import messages, runs
from tagmate.store.timers import Timer, set_timer

URGENT = ("question", "trouble")

_NEWS_FOR = DAY  # A catch-up after a long outage brings messages that are history by now.
_LEADS = (3, 18, 66)  # Hours before a deadline: the same day, the day before, before the weekend.
_TICKS = ("white_check_mark", "heavy_check_mark", "ballot_box_with_check")

_w, _d = watched.c, decisions.c
_WATCH = upsert(watched).on_conflict_do_nothing()
_UNWATCH = delete(watched).where(_w.message_id == bindparam("message")).returning(watched)
_BLANK = update(decisions).values(reason="", text="")
_GONE: BindParameter[list[int]] = bindparam("gone", expanding=True)
_READ_BY = select(sources.c.run_id).where(sources.c.message_id.in_(_GONE))
_ERASE_READERS = _BLANK.where(_d.run_id.in_(_READ_BY))
_ERASE = _BLANK.where(_d.message_id.in_(_GONE)).values(erased=True)


def _policy(scope: Scope) -> Policy | None:
    try:
        policy = policy_of(scope.config, scope.channel)
    except ConfigError:
        return None  # Whoever asks here next is told which file is broken.
    return None if policy.mode == "off" else policy


def on_stored(tx: Tx, scope: Scope, message: Message, message_id: int) -> None:
    """Only those who may ask can give it cause to speak."""
    if message.addressed or not (policy := _policy(scope)):
        return
    refused = scope.services.refusal(scope.channel, message.author, scope.config)
    if refused or message.at < time.time() - _NEWS_FOR:
        return
    author = replace(message.author, timezone=message.author.timezone or policy.timezone)
    said = datetime.fromtimestamp(message.at, wording.zone(author))
    found = signs(message.text, said)
    rows = _for_heartbeat(policy, found, said)
    if found and found[0].matter in URGENT:
        rows.append(_row(AMBIENT, found[0].matter, said, message.at + policy.wait_minutes * 60))
    if policy.heartbeat and policy.review_after_messages:
        rows.append(_row(ACTIVITY, ACTIVITY, said, policy.beat_after(time.time())))
    _watch(tx, scope.channel_id, message_id, rows)


def _row(stage: str, matter: str, said: datetime, due: float) -> dict[str, Any]:
    return {
        "stage": stage,
        "matter": matter,
        "zone": str(said.tzinfo),
        "due": due,
        "deadline": None,
    }


def _for_heartbeat(policy: Policy, found: Sequence[Sign], said: datetime) -> list[dict[str, Any]]:
    if not (found and policy.heartbeat):
        return []
    sign, at = found[-1], said.timestamp()
    earliest = max(at + policy.nudge_after_hours * 3600, time.time())
    if sign.by is None and found[0].matter not in URGENT:
        # One request then covers a whole day's loose ends, and the next day's deadlines too.
        close = (said + timedelta(days=1)).replace(hour=CLOSE, minute=0, second=0, microsecond=0)
        earliest = max(earliest, close.timestamp() - _LEADS[0] * 3600)
    if sign.by is None:
        return [_row(HEARTBEAT, sign.matter, said, policy.beat_after(earliest))]
    by = sign.by.timestamp()
    beats = [policy.beat_after(max(by - hours * 3600, earliest)) for hours in _LEADS]
    due = next((beat for beat in beats if beat < by), beats[0])
    return [_row(HEARTBEAT, sign.matter, said, due) | {"deadline": by}]


def _watch(tx: Tx, channel_id: int, message_id: int, rows: Sequence[dict[str, Any]]) -> None:
    for row in rows:
        tx.run(_WATCH, row | {"channel_id": channel_id, "message_id": message_id})
        look_at(tx, AMBIENT if row["stage"] == AMBIENT else HEARTBEAT, channel_id, row["due"])


def look_at(tx: Tx, job: str, channel_id: int, at: float) -> None:
    """A heartbeat has a timer only for the slots in which something is due."""
    key = f"{at:.0f}" if job == HEARTBEAT else ""
    set_timer(tx, Timer(job, channel_id, key, at), replace=False)


async def on_reaction(scope: Scope, reaction: Reaction) -> None:
    if policy := _policy(scope):
        await scope.db.write(_reacted, scope.channel_id, reaction, policy)


def _reacted(tx: Tx, channel_id: int, reaction: Reaction, policy: Policy) -> None:
    for decision in record.spoken(tx, channel_id, dry=False):
        if reaction.message_id in record.posted(decision):
            row = {"decision_id": decision.id, "person_id": reaction.person.id}
            row["emoji"] = reaction.emoji
            if reaction.added:
                tx.run(upsert(reactions).on_conflict_do_nothing(), row)
            else:
                tx.run(delete(reactions).filter_by(**row))
    ticked = reaction.added and reaction.emoji in _TICKS
    if ticked and (message := find_message(tx, channel_id, reaction.message_id)):
        for item in tx.all(_UNWATCH, {"message": message.id}):
            if item.stage != ACTIVITY:
                record.note(tx, item, "dropped", "Someone ticked it off.", policy.dry)


def erase(tx: Tx, services: Services, gone: Erasure) -> None:
    which = {"gone": gone.ids}
    tx.run(_ERASE_READERS, which)
    if tasks := [row.task_id for row in tx.all(_ERASE.returning(_d.task_id), which) if row.task_id]:
        endings.stop(tx, services, find_runs(tx, runs.c.id.in_(tasks)), None)
    for message_id in gone.ids if gone.edited else ():
        _watch_again(tx, services, gone.channel_id, message_id)
    if not gone.edited:
        tx.run(delete(watched).where(_w.message_id.in_(_GONE)), which)
    if gone.runs:
        tx.run(_BLANK.where(_d.run_id.in_([run.id for run in gone.runs])))
    if rest := gone.rest:
        here = _d.channel_id == gone.channel_id
        made = select(_d.id).where(here, _d.id == reactions.c.decision_id)
        tx.run(
            delete(reactions).where(made.where(rest.where(_d.at, reactions.c.person_id)).exists())
        )
        if not rest.person:
            tx.run(_BLANK.where(here, rest.where(_d.at, None), ~_d.erased).values(erased=True))


def _watch_again(tx: Tx, services: Services, channel_id: int, message_id: int) -> None:
    """An edited message is left to the heartbeat, for what it says now."""
    items = [item for item in tx.all(_UNWATCH, {"message": message_id}) if item.stage != ACTIVITY]
    message = items and tx.one(select(messages).where(messages.c.id == message_id))
    if not message or message.addressed:
        return
    channel = load_channel(tx, channel_id)
    try:
        policy = policy_of(services.files.of(channel), channel)
    except ConfigError:
        return
    for item in items:
        if item.stage == AMBIENT:
            record.note(tx, item, "dropped", "It was edited.", policy.dry)
    said = datetime.fromtimestamp(message.at, find_zone(items[0].zone))
    _watch(tx, channel_id, message_id, _for_heartbeat(policy, signs(message.text, said), said))
