"""Cron expressions: the next slot, and both in words.

A fixed time of day stays on the wall clock. Where daylight saving repeats it, it comes once, and
where it skips it, it comes as the gap ends. An expression whose minute or hour starts with `*`
keeps its pace through the change.
"""

import re
from collections.abc import Iterator
from datetime import datetime, tzinfo
from itertools import pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from tagmate.core.errors import TagmateError

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONG_NAME = re.compile(
    r"\b(mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:day|s|sday|nesday|rs?|rsday|urday|r?uary|ch|il|e|y|ust|t|tember|ober|ember)\b"
)


def parse(expression: str) -> str:
    """The expression in its plain five-field form. Raises TagmateError if it has no slots."""
    text = re.sub(r"\s*,\s*", ",", " ".join(expression[:300].lower().split())).strip("`'\"")
    text = _LONG_NAME.sub(r"\1", _ALIASES.get(text, text)).replace("?", "*").replace("–", "-")
    text = re.sub(r"(?<=-)sun\b", "7", text)
    try:
        if len(text.split()) != 5 or len(expression) > 300:
            raise CronSimError("It needs five fields: minute, hour, day, month and weekday")
        # "*/90" looks like every 90 minutes, but would run every hour.
        for field, most in zip(text.split(), (60, 24), strict=False):
            if any(int(step) > most for step in re.findall(r"/([0-9]+)", field)):
                raise CronSimError(f"The step in {field} is more than {most}")
        next(CronSim(text, datetime.now(ZoneInfo("UTC"))))
    except (CronSimError, StopIteration) as error:
        why = str(error) or "It never comes"
        raise TagmateError(f"{expression[:60]!r} is not a usable cron expression. {why}.") from None
    return text


def slots(expression: str, zone: tzinfo, after: float) -> Iterator[float]:
    """The times of a parsed expression that are later than `after`, in order."""
    for moment in CronSim(expression, datetime.fromtimestamp(after, zone)):
        # From within a repeated hour, the library can give a time in its first pass.
        if moment.timestamp() > after:
            yield (after := moment.timestamp())


def next_slot(expression: str, zone: tzinfo, after: float) -> float:
    return next(slots(expression, zone, after))


def shortest_gap(expression: str) -> float:
    """The fewest seconds between two slots, on a day without a change of clocks."""
    cron = CronSim(expression, datetime.now(ZoneInfo("UTC")))
    minutes = sorted(hour * 60 + minute for hour in cron.hours for minute in cron.minutes)
    return 60 * min(b - a for a, b in pairwise([*minutes, minutes[0] + 24 * 60]))


def in_words(expression: str, zone: tzinfo) -> str:
    """Such as "at 09:00 on Monday through Friday (Europe/Berlin)"."""
    words = CronSim(expression, datetime.now(zone)).explain()
    return f"{words[0].lower()}{words[1:]} ({zone})"


def time_in_words(at: float, zone: tzinfo) -> str:
    """Such as "Mon 4 Jan 2027, 09:00 CET"."""
    moment = datetime.fromtimestamp(at, zone)
    return f"{moment:%a} {moment.day} {moment:%b %Y, %H:%M %Z}"
