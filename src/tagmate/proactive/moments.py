"""One moment, as people and models write it. What could mean two moments is refused."""

import calendar
import re
import time
import unicodedata
from datetime import UTC, date, datetime, timedelta, tzinfo

from tagmate.core.errors import TagmateError
from tagmate.core.zones import find_zone
from tagmate.proactive.cron import time_in_words

MAX_AHEAD = 5 * 366 * 86400
_JUST_NOW = 60  # A time this far gone was still ahead when it was written.

_DAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_MONTHS = "january february march april may june july august september october november december"
_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
_HALVES = {"morning": "a", "afternoon": "p", "evening": "p"}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?|an?(?= )|one(?= )) ?([a-z]+)"
_CLOCK = re.compile(
    r"(?<![\w:./+-])(?=\d\d?(?::\d\d|(?:\.\d\d)? ?[ap]\.?m\b))"
    r"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)?(?![\d:])|\b(?:12 )?(?P<word>noon|midnight)\b"
)
_ZONE = re.compile(
    r"\(?\b[a-z]+(?:/[a-z_-]+)+\)?|(?:\b(?:utc|gmt) ?|(?<!\S))[+-]\d\d?(?::?\d\d)?\b"
    r"|\(?\b(?:z|utc|gmt|[ecmp]t|[a-z]{1,2}[sd]t|[ce]et|sgt)\b\)?"
)


def when(delay_seconds: float | None, at: str, zone: tzinfo) -> float:
    """The time that a tool call gives in either way. It must lie ahead."""
    now = time.time()
    if at:
        return ahead(parse(at, zone, now), zone, _JUST_NOW)
    if (delay_seconds or 0) < 0:
        raise TagmateError("A delay can't be negative.")
    return ahead(now + (delay_seconds or 0), zone, _JUST_NOW)


def ahead(moment: float, zone: tzinfo, slack: float = 0) -> float:
    now = time.time()
    if not moment < now + MAX_AHEAD:
        raise TagmateError("That is more than five years away.")
    if moment < now - slack:
        then, today = (time_in_words(max(t, 0), zone) for t in (moment, now))
        raise TagmateError(f"{then} has passed. It is now {today}.")
    return moment


def parse(written: str, zone: tzinfo, now: float) -> float:
    text = " ".join(unicodedata.normalize("NFKC", written[:200]).lower().split()).strip("`'\".")
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)?", r"\1-\2-\3t\4:\5", text)
    text = re.sub(r"(?<=\d)t(?=\d)", " ", text).replace("−", "-")
    text = re.sub(r"\bhalf an hour\b", "30 minutes", text)
    try:
        if re.fullmatch(r"\d{10}(\.\d+)?", text):
            return float(text)
        return now + delay if (delay := _delay(text)) else _absolute(text, zone, now)
    except (ValueError, OverflowError) as error:
        raise TagmateError(
            f"I can't use the time {written[:60]!r}: {error}. Write it as YYYY-MM-DD HH:MM."
        ) from None


def _delay(text: str) -> float:
    found = re.fullmatch(rf"(?:in |\+)?((?:{_AMOUNT}(?:,? and |,? )?){{1,4}})(?:from now)?", text)
    seconds = 0.0
    for amount, word in re.findall(_AMOUNT, found[1]) if found else ():
        stem = {"hr": "h", "hrs": "h"}.get(word, word).removesuffix("s") or "s"
        if not (unit := next((n for name, n in _UNITS.items() if name.startswith(stem)), 0)):
            return 0
        seconds += unit * (float(amount) if amount[0].isdigit() else 1)
    return 0 if re.search(r"\d ?ms\b", text) else seconds


def _absolute(text: str, zone: tzinfo, now: float) -> float:
    text = re.sub(r"(?<=\d)h(?=\d\d\b)", ":", re.sub(r"(?<=\d) o['’]?clock", ":00", text))
    if not (clock := _CLOCK.search(text)):
        raise ValueError("it needs a time of day, such as 09:00 or 9am")
    rest = f"{text[: clock.start()]} {text[clock.end() :]}"
    if named := list(_ZONE.finditer(rest)):
        zone = find_zone(named[0][0].strip("()"))  # An offset comes before a name that glosses it.
        rest = _ZONE.sub(" ", rest)
    words = re.sub(
        r"\b(at|on|in(?= the)|the|of)\b|(?<=\d)(st|nd|rd|th)\b|[,@\[\]]", " ", rest
    ).split()
    today = datetime.fromtimestamp(now, zone).replace(tzinfo=None)
    since_midnight = _time_of_day(clock, words)
    start = datetime.combine(today, datetime.min.time())
    day = _day(words, today.date(), gone=start + since_midnight < today)
    wall = datetime.combine(day, datetime.min.time(), zone) + since_midnight
    if wall.utcoffset() != wall.replace(fold=1).utcoffset():
        skipped = wall.astimezone(UTC).astimezone(zone).hour != wall.hour
        how = "is skipped" if skipped else "comes twice, so add a UTC offset,"
        raise ValueError(f"it {how} when the clocks change in {zone}")
    return wall.timestamp()


def _time_of_day(clock: re.Match[str], words: list[str]) -> timedelta:
    if clock["word"]:
        return timedelta(hours=12 if clock["word"] == "noon" else 24)
    hour, minute = int(clock["hour"]), int(clock["minute"] or 0)
    second, half = int(clock["second"] or 0), clock["half"]
    if hour > 23 or minute > 59 or second > 59 or (half == "a" and hour > 12):
        raise ValueError("there is no such time of day")
    if "tonight" in words:
        if half == "a" or not 4 < hour % 12 < 12:
            raise ValueError("it is ambiguous which day that is")
        half = "p"
    for implied in (_HALVES[word] for word in words if word in _HALVES):
        if implied != (half or ("p" if hour > 12 else implied)):
            raise ValueError("its time is not in that part of the day")
        if hour % 12 == 0 and "afternoon" not in words:
            raise ValueError("it is ambiguous which day that is")
        half = implied
    if half:
        hour = hour % 12 + 12 * (half == "p")
    elif len(clock["hour"]) == 1 and 0 < hour < 7:
        raise ValueError("it is ambiguous without am or pm")
    return timedelta(hours=hour, minutes=minute, seconds=second)


def _day(words: list[str], today: date, gone: bool) -> date:
    """`gone`: the time of day has passed today."""
    weekday = next((w for w in words if _position(w, _DAYS)), "")
    number = _position(weekday, _DAYS) - 1
    rest = " ".join(word for word in words if word != weekday and word not in _HALVES)
    if weekday and rest in ("", "this", "next", "coming", "this coming"):
        ahead = (number - today.weekday()) % 7
        if rest == "next" and number > today.weekday():
            raise ValueError(f"it is ambiguous whether next {weekday} is this week's")
        return today + timedelta(ahead or 7 * (gone or rest == "next"))
    near = {"": gone, "this": 0, "today": 0, "tonight": 0, "tomorrow": 1, "day after tomorrow": 2}
    day = today + timedelta(near[rest]) if rest in near else _date(rest, today)
    if weekday and day.weekday() != number:
        raise ValueError(f"{day} is a {_DAYS[day.weekday()].title()}")
    return day


def _date(text: str, today: date) -> date:
    parts = re.findall(r"[a-z]+|\d+", text)
    years = [part for part in parts if re.fullmatch(r"\d{4}", part)]
    named = [month for part in parts if (month := _position(part, _MONTHS.split()))]
    small = [int(part) for part in parts if re.fullmatch(r"\d\d?", part)]
    if len(years) > 1 or len(named) + len(small) != 2 or len(parts) != len(years) + 2 or not small:
        raise ValueError("its date is not clear")
    month, day = *named, *small
    if not named and parts[0] not in years:
        if month != day and max(month, day) <= 12:
            one, other = calendar.month_name[month], calendar.month_name[day]
            raise ValueError(f"it is ambiguous between {day} {one} and {month} {other}")
        month, day = sorted(small)
    year = int(years[0]) if years else today.year + ((month, day) < (today.month, today.day))
    return date(year, month, day)


def _position(word: str, names: list[str]) -> int:
    """From 1, of the name that the word shortens to three letters or more. 0 for none."""
    word = word.rstrip(".")
    return next((n for n, name in enumerate(names, 1) if word[2:] and name.startswith(word)), 0)
