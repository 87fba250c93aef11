"""The day that a message speaks of as still to come. Of two readings, the earlier is taken."""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from tagmate.proactive.ambient.phrases import Phrases
from tagmate.recall.english import MONTHS

CLOSE = 17  # "By Friday" means by the end of its working day.
_AHEAD = {
    0: Phrases(
        """
        today|tonight|eod|cob|end of (?:the )?day|this (?:afternoon|evening|morning)|after lunch
        heute|hoy|esta tarde|aujourd'hui|ce soir|cet après-midi|hoje|oggi|vandaag|dzisiaj|сегодня
        """,
        "今日|本日|今天|오늘",
    ),
    1: Phrases(
        """
        tomorrow|tmrw?|(?<!guten )morgen|(?<!esta )mañana|demain|amanhã|domani|jutro|завтра
        i ?morgon
        """,
        "明日|明天|내일",
    ),
}
_WEEKDAYS = tuple(
    Phrases(names, f"{japanese}曜|(?:周|週|星期){chinese}|{korean}요일")
    for names, japanese, chinese, korean in zip(
        (
            r"monday|montag|lunes|lundi|segunda-feira|lunedì|maandag|понедельник\w?",
            r"tues(?:day)?|tue|dienstag|martes|mardi|terça|martedì|dinsdag|вторник\w?",
            r"wed(?:nesday)?|mittwoch|miércoles|mercredi|quarta|mercoledì|woensdag|сред[аыуе]",
            r"thu(?:rs|rsday)?|donnerstag|jueves|jeudi|quinta|giovedì|donderdag|четверг\w?",
            r"fri(?:day)?|freitag|viernes|vendredi|sexta|venerdì|vrijdag|пятниц\w",
            "saturday|samstag|sábado|samedi|sabato|zaterdag",
            "sunday|sonntag|domingo|dimanche|domenica|zondag",
        ),
        "月火水木金土日",
        "一二三四五六日",
        "월화수목금토일",
        strict=True,
    )
)
_THIS_WEEK = Phrases(
    "this week|eow|end of (?:the )?week|diese woche|esta semana|cette semaine", "今週|本周"
)
_NEXT_WEEK = Phrases(
    "next week|nächste woche|próxima semana|semaine prochaine", "来週|下周|다음 주"
)
_MONTH_END = Phrases(
    "eom|end of (?:the |this )?month|monatsende|fin de mes|fin du mois", "月末|月底"
)
_MONTH = "|".join(f"{name}|{name[:3]}" for name in MONTHS) + "|sept"
_NTH = "(?:st|nd|rd|th)"
_DATES = (
    r"(?<!\d)(?P<year>20\d\d)[-/年](?P<month>\d\d?)[-/月](?P<day>\d\d?)(?!\d)",
    r"(?<![\d年])(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日号일]",
    rf"\b(?P<month>{_MONTH})\.? (?P<day>\d\d?){_NTH}?\b(?:,? (?P<year>20\d\d))?",
    rf"\b(?P<day>\d\d?){_NTH}? (?:of )?(?P<month>{_MONTH})\b(?:,? (?P<year>20\d\d))?",
    r"(?<![\w.])(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>20\d\d)?(?!\d)",
    r"(?<![\w/])(?P<day>\d\d?)/(?P<month>\d\d?)(?:/(?P<year>20\d\d))?(?![\w/])",
    r"(?<![\w/])(?P<month>\d\d?)/(?P<day>\d\d?)(?:/(?P<year>20\d\d))?(?![\w/])",
)
_COUNTS = {"a": 1, "an": 1, "one": 1, "two": 2, "a couple of": 2, "three": 3, "a few": 3}
_COUNT = "|".join((r"\d{1,3}", *_COUNTS))
_HOURS = {"hour": 1, "day": 24, "week": 168}


def deadline(text: str, said: datetime) -> datetime | None:
    """`text` is in lower case, and `said` in its author's zone."""
    if span := re.search(rf"\b(?:within|in|give me) ({_COUNT}) (hour|day|week)", text):
        return said + timedelta(hours=(_COUNTS.get(span[1]) or int(span[1])) * _HOURS[span[2]])
    hour = _hour(text)
    today = said.replace(hour=CLOSE if hour is None else hour, minute=0, second=0, microsecond=0)
    days = list(_dates(text, today)) or list(_named_days(text, today))
    if not days and hour is not None and today > said:
        return today
    return min(days, default=None)


def undated(text: str) -> str:
    """Without its days and times, which change when something is put off."""
    for words in (*_AHEAD.values(), *_WEEKDAYS, _THIS_WEEK, _NEXT_WEEK, _MONTH_END):
        text = words.removed(text)
    for pattern in (*_DATES, rf"\b\d\d?(?:[:.]\d\d)? ?[ap]m\b|\b\d\d?(?::\d\d|{_NTH})\b"):
        text = re.sub(pattern, " ", text)
    return text


def _hour(text: str) -> int | None:
    if clock := re.search(r"\b(1[0-2]|0?[1-9])(?:[:.]\d\d)? ?([ap])m\b", text):
        return int(clock[1]) % 12 + 12 * (clock[2] == "p")
    if clock := re.search(r"\b(0\d|[89]|1\d|2[0-3])(?::[0-5]\d| uhr)\b", text):
        return int(clock[1])
    return 12 if re.search(r"\b(?:noon|midday)\b", text) else None


def _dates(text: str, today: datetime) -> Iterator[datetime]:
    for found in (found for pattern in _DATES for found in re.finditer(pattern, text)):
        name, year = found["month"], found.groupdict().get("year")
        month = int(name) if name.isdigit() else [m[:3] for m in MONTHS].index(name[:3]) + 1
        for number in [int(year)] if year else (today.year, today.year + 1):
            with suppress(ValueError):  # Such as 31 February.
                day = today.replace(number, month, int(found["day"]))
                # Without a year, a day that has just gone by does not mean next year's.
                if today <= day and (year or (day - today).days < 300):
                    yield day


def _named_days(text: str, today: datetime) -> Iterator[datetime]:
    yield from (today + timedelta(days) for days, words in _AHEAD.items() if words.found(text))
    weekdays = [n for n, words in enumerate(_WEEKDAYS) if words.found(text)]
    if _NEXT_WEEK.found(text):
        yield today + timedelta(7 - today.weekday() + min(weekdays, default=4))
    elif weekdays:
        yield from (today + timedelta((n - today.weekday() - 1) % 7 + 1) for n in weekdays)
    elif _THIS_WEEK.found(text):
        yield today + timedelta((4 - today.weekday()) % 7)
    if _MONTH_END.found(text):
        yield today.replace(day=calendar.monthrange(today.year, today.month)[1])
    if nth := re.search(rf"\bthe (\d\d?){_NTH}\b(?! of| \w+ (?:of|in))", text):
        days = (today + timedelta(n) for n in range(62))
        yield from [day for day in days if day.day == int(nth[1])][:1]
