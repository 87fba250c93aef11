"""The `schedules` command's words, for chat, the terminal and the model."""

from itertools import islice

from tagmate.core.spelling import phrase, shortened
from tagmate.proactive import cron
from tagmate.proactive.schedules import changes
from tagmate.proactive.schedules.rows import Schedule
from tagmate.runtime import wording
from tagmate.runtime.context import Scope
from tagmate.runtime.plugins import Registry

_GIST = 200


def timing(schedule: Schedule, times: int = 1) -> str:
    zone = schedule.tzinfo
    if not schedule.cron:
        return f"once, {cron.time_in_words(schedule.slot, zone)}"
    later = islice(cron.slots(schedule.cron, zone, schedule.slot), times - 1)
    coming = "; ".join(cron.time_in_words(slot, zone) for slot in (schedule.slot, *later))
    return cron.in_words(schedule.cron, zone) + f", next {coming}" * (not schedule.paused)


def gist(schedule: Schedule) -> str:
    return shortened(schedule.instruction.replace("`", "'"), _GIST)


def state(schedule: Schedule) -> str:
    if schedule.run_id:
        return "running"
    return f"paused: {schedule.paused}" if schedule.paused else "active"


async def listing(scope: Scope) -> str:
    """An instruction is shown as code: a model wrote it, and no link in it should be fetched."""
    lines = (
        f"- **{s.id}** `{gist(s)}` for {wording.name(s.creator_name)}, {timing(s)} ({state(s)})"
        for s in await changes.list_schedules(scope)
    )
    return "\n".join(lines) or "Nothing is scheduled here. Ask me for a reminder or a routine."


async def pause(scope: Scope, number: int | str) -> str:
    return f"Paused schedule {(await changes.pause(scope, int(number))).id}."


async def resume(scope: Scope, number: int | str) -> str:
    schedule = await changes.resume(scope, int(number))
    return f"Schedule {schedule.id} runs {timing(schedule)}."


async def run(scope: Scope, number: int | str) -> str:
    return f"Starting schedule {(await changes.run_now(scope, int(number))).id}."


async def delete(scope: Scope, number: int | str) -> str:
    return f"Deleted schedule {(await changes.delete(scope, int(number))).id}."


def register(registry: Registry) -> None:
    every = f"{phrase('schedules')}|{phrase('schedules?', 'list')}"
    registry.command(every, "schedules", "List this channel's schedules")(listing)
    for words, summary, do in (
        ("pause", "Pause a schedule", pause),
        ("resume|unpause", "Start a paused schedule again", resume),
        (r"run|run\s+now", "Run a schedule now", run),
        ("delete|cancel|remove", "Delete a schedule", delete),
    ):
        pattern = phrase("schedules?", words, r"#?(?P<number>[0-9]{1,9})(?:\s+now)?")
        registry.command(pattern, f"schedules {words.partition('|')[0]} <number>", summary)(do)
