"""Runs as a list, and one run step by step."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson
from sqlalchemy import ColumnElement, select

from tagmate.core.chat import MENTION, Role
from tagmate.core.errors import TagmateError
from tagmate.core.spelling import shortened
from tagmate.governance.filters import Filter, iso
from tagmate.store.channels import all_channels
from tagmate.store.database import Row, Tx, upsert
from tagmate.store.runs import UNFINISHED
from tagmate.store.schema import audit, conversations, entries, messages, run_summaries, runs, usage
from tagmate.store.timers import Timer, set_timer

LINE = 100  # Characters in a summary.
SUMMARY_JOB = "run_summary"
_MOST_WANTED = 100  # For one listing, however long it is.
_RESULTS = "tool_result", "tool_denied", "tool_refused"

_r = runs.c
_WANT = upsert(run_summaries).on_conflict_do_nothing().returning(run_summaries.c.run_id)
_RUNS = select(
    runs,
    messages.c.text.label("request"),
    messages.c.files.label("attached"),
    run_summaries.c.text.label("summary"),
    select(conversations.c.thread).where(conversations.c.id == _r.conversation_id).label("thread"),
).select_from(runs.outerjoin(messages, messages.c.id == _r.message_id).outerjoin(run_summaries))


@dataclass(frozen=True, slots=True)
class LoggedRun:
    id: int
    time: str
    channel: str
    channel_name: str
    person: str
    person_name: str
    kind: str
    state: str
    parent: int | None
    summary: str
    summarised: bool  # Otherwise the summary is an excerpt of the request.
    error: str | None
    seconds: float | None  # From the request to the end, waits included.
    model: str | None = None
    thinking: str | None = None
    tokens: int = 0
    usd: float | None = 0  # None if a model that it used has no price.
    tool_calls: int = 0
    files_received: Sequence[str] = ()
    files_shared: Sequence[str] = ()
    thread: str = ""


@dataclass(frozen=True, slots=True)
class Step:
    after: float  # Seconds since the request.
    what: str  # "model", or an action of the audit record.
    by: str
    detail: dict[str, Any] | None  # None once erased.


def list_runs(
    tx: Tx,
    within: Filter,
    *,
    failed: bool = False,
    unfinished: bool = False,
    kind: str | None = None,
    without: Collection[str] = (),  # Kinds.
    limit: int = 20,
    before: int | None = None,
) -> list[LoggedRun]:
    """The newest first. For the next page, pass the last one's id as `before`."""
    where = [*within.on(_r.channel_id, _r.requester_id, _r.asked_at)]
    where.append(_r.state == "failed" if failed else _r.state != "merged")
    where += [_r.kind == kind.lower()] if kind else []
    where += [UNFINISHED] * unfinished + [_r.kind.not_in(without)] * bool(without)
    where += [_r.id < before] if before else []
    return _logged(tx, where, limit)


def show_run(tx: Tx, run_id: int, within: Filter) -> tuple[LoggedRun, list[Step]]:
    where = [_r.id == run_id, *within.on(_r.channel_id, _r.requester_id, _r.asked_at)]
    if not (found := _logged(tx, where, 1)):
        raise TagmateError(f"There is no run {run_id}. `tagmate logs` lists them.")
    run = tx.one(select(runs).where(_r.id == run_id))
    requests = tx.all(select(usage).where(usage.c.run_id == run_id))
    timed = [(row.at, "model", row.model, _request(row)) for row in requests]
    acts = tx.all(select(audit).where(audit.c.run_id == run_id).order_by(audit.c.id))
    results = _results(tx, run, [act.id for act in acts if act.action in _RESULTS])
    for act in acts:
        detail = act.detail and orjson.loads(act.detail) | results.get(act.id, {})
        timed.append((act.at, act.action, act.actor, detail))
    timed.sort(key=lambda step: step[0])
    return found[0], [Step(round(max(t[0] - run.asked_at, 0), 2), *t[1:]) for t in timed]


def lacking_summaries(listed: Iterable[LoggedRun]) -> list[int]:
    """Runs that deserve a model's summary and have none. One that used no tool is trivial."""
    ended = (run for run in listed if run.seconds is not None)
    return [run.id for run in ended if run.tool_calls and not run.summarised][-_MOST_WANTED:]


def unwanted(tx: Tx, run_ids: Collection[int]) -> set[int]:
    """Those whose summary nobody has asked for yet."""
    c = run_summaries.c
    return set(run_ids) - {
        row.run_id for row in tx.all(select(c.run_id).where(c.run_id.in_(run_ids)))
    }


def want_summaries(tx: Tx, run_ids: Collection[int]) -> int:
    """Have the server write these. Returns how many were not asked for before."""
    found = tx.all(select(_r.id, _r.channel_id).where(_r.id.in_(run_ids), ~_r.erased))
    new = [row for row in found if tx.one(_WANT, {"run_id": row.id})]
    for channel_id in {row.channel_id for row in new}:
        set_timer(tx, Timer(SUMMARY_JOB, channel_id, "", time.time()))
    return len(new)


def one_line(text: str, most: int = LINE) -> str:
    text = MENTION.sub(lambda tag: f"@{tag[2] or tag[1]}" * bool(tag.start()), text[: most * 20])
    return shortened("".join(c if c.isprintable() else " " for c in text), most)


def _logged(tx: Tx, where: Sequence[ColumnElement[bool]], limit: int) -> list[LoggedRun]:
    newest = [n for (n,) in tx.all(select(_r.id).where(*where).order_by(_r.id.desc()).limit(limit))]
    rows = tx.all(_RUNS.where(_r.id.in_(newest)).order_by(_r.id.desc()))
    requests = _by_run(tx.all(select(usage).where(usage.c.run_id.in_(newest)).order_by(usage.c.id)))
    acts = _by_run(tx.all(select(audit).where(audit.c.run_id.in_(newest))))
    channels, found = all_channels(tx), []
    for row in rows:
        channel = channels[row.channel_id]
        run = LoggedRun(
            *(row.id, iso(row.asked_at), channel.folder, channel.name),
            *(row.requester_id, row.requester_name, row.kind, row.state, row.parent_id),
            summary=row.summary or _excerpt(row),
            summarised=bool(row.summary),
            error=row.result if row.state == "failed" else None,
            seconds=row.ended_at and round(max(row.ended_at - row.asked_at, 0), 2),
            thread=row.thread,
            files_received=[file["name"] for file in orjson.loads(row.attached or "[]")],
        )
        found.append(_with_work(run, requests[row.id], acts[row.id]))
    return found


def _with_work(run: LoggedRun, requests: Sequence[Row], acts: Sequence[Row]) -> LoggedRun:
    # A summary that it had made along the way is another model's work.
    own = [row for row in requests if row.purpose != "summary"] or [*requests]
    # The level of thinking is known only once a request has settled.
    last = ([row for row in own if row.held is None] or own or [None])[-1]
    costs = [row.cost for row in requests]
    shared = (act.detail for act in acts if act.action == "file_shared" and act.detail)
    return replace(
        run,
        model=last and last.model,
        thinking=last and last.thinking,
        tokens=sum(row.input + row.output for row in requests),
        usd=None if None in costs else round(sum(costs), 9),
        tool_calls=sum(act.action == "tool_call" for act in acts),
        files_shared=[orjson.loads(detail)["name"] for detail in shared],
    )


def _excerpt(row: Row) -> str:
    if row.erased:
        return "(erased)"
    # What the teammate tells itself is bookkeeping, and not meant for reading.
    own = row.requester_role == Role.SELF and not row.parent_id
    return one_line(row.request or ("" if own else row.instruction))


def _request(row: Row) -> dict[str, Any]:
    detail = {name: getattr(row, name) for name in ("purpose", "thinking", "input", "output")}
    detail |= {"cached": row.cache_read, "usd": row.cost and round(row.cost, 9)}
    return detail | ({"estimated": True} if row.estimated and row.input else {})


def _results(tx: Tx, run: Row, acts: Sequence[int]) -> dict[int, dict[str, str]]:
    """The start of each result, by its audit entry: the two are written together."""
    c = entries.c
    own = c.conversation_id == run.conversation_id, c.run_id == run.id, c.kind == "result"
    rows = tx.all(select(c.body).where(*own).order_by(c.id))
    starts = [{"result": one_line(orjson.loads(row.body).get("text", ""), 200)} for row in rows]
    return dict(zip(acts, starts, strict=True)) if len(starts) == len(acts) else {}


def _by_run(rows: Collection[Row]) -> defaultdict[int, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.run_id].append(row)
    return grouped
