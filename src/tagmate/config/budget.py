"""`BUDGET.md`: limits among prose, as TOML, a list or a table."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, NamedTuple

from pydantic import Field, ValidationError

from tagmate.config.amounts import parse_amount, spelt
from tagmate.config.policy import Section
from tagmate.core.errors import ConfigError

Tokens = Annotated[int, Field(ge=0, le=10**15)]
Dollars = Annotated[float, Field(ge=0, le=10**8)]
Value = int | float | None

ALERT = "alert_at_percent"


class Budget(Section):
    max_tokens_per_request: Tokens = 2_000_000
    max_usd_per_request: Dollars | None = None
    max_tokens_per_person_per_day: Tokens | None = None
    max_usd_per_person_per_day: Dollars | None = None
    max_tokens_per_person_per_month: Tokens | None = None
    max_usd_per_person_per_month: Dollars | None = None
    max_tokens_per_day: Tokens = 10_000_000
    max_usd_per_day: Dollars | None = None
    max_tokens_per_month: Tokens | None = None
    max_usd_per_month: Dollars | None = None
    alert_at_percent: float = Field(default=80, gt=0, le=100)


_MEANINGS = {
    word: meaning
    for meaning, words in {
        "max": "max maximum limit limits cap budget ceiling",
        "tokens": "token tokens",
        "usd": "usd cost costs dollar dollars money spend spending",
        "person": "person user member",
        "request": "request run",
        "day": "day daily",
        "month": "month monthly",
        "alert": "alert warn warning",
        "percent": "percent percentage threshold",
        "": "per a an at each for of the this in level total channel hard",
    }.items()
    for word in words.split()
}
_LONGEST = 2000  # Characters of a line. The rest can only be a remark.
_NO_LIMIT = ("none", "unlimited", "no limit", "off")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_LEAD = re.compile(r"\s*(?:(?:[-*+•]|[0-9]{1,3}[.)])\s+|[>|]\s*){0,4}")
_PAIR = re.compile(r"([a-z][\w .()$%/-]{0,80}?) ?([=:|]) ?([^|#]*)([|#].*)?")
_SPAN = re.compile(r"(?:(?: ?/ ?| (?:per|a|each) )[a-z]+| daily| monthly)+$")
_STARTS_AS_AMOUNT = re.compile(r"(usd|us)?\W{0,2}[0-9]")
_SECTION = re.compile(r"\[ ?(\w+) ?\] ?(#.*)?")
_BURIED = re.compile(r"(max[_ -](tokens|usd|cost)[_ -]per|alert[_ -]at[_ ]percent)[\w -]*\W*[0-9]")
_IN_WORDS = re.compile(
    r"\b(max|limit|cap|budget|at most|more than|up to|under|exceed).{0,60}"
    r"(\$ ?[0-9][\w.,]*|[0-9][\w.,]* (million )?(tokens|dollars|usd)) ?"
    r"(/ ?|per |a |each )(day|month|request|run|person|user)\b"
)
_HOW = "Write it on a line of its own, as: max_tokens_per_day = 500000"


class _Limit(NamedTuple):
    line: int  # From 0.
    key: str
    value: Value


def parse_budget(text: str, label: str) -> Budget:
    """A line that looks like a limit either applies or is an error. It never lapses."""
    values: dict[str, Value] = {}
    for line, key, value in _limits(text, label):
        if values.setdefault(key, value) != value:
            raise _error(label, line, f"{key} is set twice. Keep one")
    if not values:
        for line, plain in enumerate(map(_plain, _lines(text))):
            if not plain.startswith("#") and _IN_WORDS.search(plain):
                raise _error(label, line, f"this looks like a limit but would not apply. {_HOW}")
    return Budget.model_validate(values)


def parse_limit(name: str, written: str) -> tuple[str, Value]:
    """One limit, by its key or in words: ("daily limit", "$5"). Raises ValueError, with the fix."""
    written = re.sub(r" \([^()]*\)$", "", _plain(written[:_LONGEST])).rstrip(" .,;")
    span = found[0] if (found := _SPAN.search(written)) else ""
    written = written.removesuffix(span)
    amount = None if written in _NO_LIMIT else parse_amount(written)
    key = key_named(f"{name} {span} {(amount and amount.unit) or ''}")
    value = _value(key, amount.number) if amount else None
    try:
        Budget.model_validate({key: value})
    except ValidationError as error:
        why = error.errors()[0]["msg"].replace("Input", key)
        raise ValueError(why if amount else f"{key} needs a number") from None
    return key, value


def key_named(name: str) -> str:
    """The key that some words mean. Raises ValueError if they mean none."""
    meant = _meanings(name) - {"max", ""}
    if "alert" in meant and meant <= {"alert", "percent"}:
        return ALERT
    for key in Budget.model_fields:
        if meant == _meanings(key) - {"max", ""}:
            return key
    raise ValueError(
        f"{' '.join(name.split())[:60]!r} is not a known limit. A limit is in tokens or usd, for a "
        "request, day or month: max_tokens_per_day, max_usd_per_person_per_month and so on"
    )


def with_limit(text: str, label: str, key: str, value: Value, *, inherit: bool = False) -> str:
    """The file with one limit set or, to `inherit` it, taken out. All else stays as it is."""
    changed = _rewritten(text, label, key, value, inherit)
    before, after = ({limit[1:] for limit in _limits(t, label)} for t in (text, changed))
    others = {pair for pair in before if pair[0] != key}
    if after != (others if inherit else others | {(key, value)}):
        raise ConfigError(
            f"{label} has a comment that starts or ends on a limit's line and runs over several. "
            "Move it to lines of its own, and try again."
        )
    return changed


def _rewritten(text: str, label: str, key: str, value: Value, inherit: bool) -> str:
    lines, limits = text.split("\n"), list(_limits(text, label))
    written = "none" if value is None else spelt(value)
    own = [limit.line for limit in limits if limit.key == key]
    for line in reversed(own):
        lines[line : line + 1] = [] if inherit else [_like(lines[line], key, written, notes=True)]
    if own or inherit:
        return "\n".join(lines)
    if limits:
        lines.insert(limits[-1].line + 1, _like(lines[limits[-1].line], key, written, notes=False))
        return "\n".join(lines)
    return f"{text.rstrip() or '# Budget'}\n\n```toml\n[limits]\n{key} = {written}\n```\n"


def _like(line: str, key: str, written: str, *, notes: bool) -> str:
    """A limit in the style of `line`: a row of its table, an item of its list, or TOML."""
    lead = _lead(line)
    if "|" in lead:
        rest = line[len(lead) :].split("|", 2)[2:] if notes else []
        return f"{lead}{key} | {written} |{''.join(rest)}"
    comment = re.search(r"\s+(#|<!--).*", line) if notes else None
    return f"{lead}{key} = {written}{comment[0] if comment else ''}"


def _limits(text: str, label: str) -> Iterator[_Limit]:
    for number, line in enumerate(_lines(text)):
        plain = _plain(line[len(_lead(line)) :])
        try:
            if found := _limit_in(plain):
                yield _Limit(number, *found)
        except ValueError as error:
            raise _error(label, number, str(error)) from None


def _limit_in(line: str) -> tuple[str, Value] | None:
    if (section := _SECTION.fullmatch(line)) and section[1] != "limits":
        raise ValueError(f"[{section[1]}] is not a known section. Limits go under [limits]")
    if (pair := _PAIR.fullmatch(line)) and _sets_a_limit(pair[1], pair[2], pair[3].strip()):
        return parse_limit(pair[1], pair[3])
    if not line.startswith("#") and _BURIED.search(line):
        raise ValueError(f"this looks like a limit but would not apply. {_HOW}")
    return None


def _sets_a_limit(name: str, sign: str, written: str) -> bool:
    """ "Spend this month: $12" is a note, and "Budget: agreed in 2026" a sentence."""
    if re.fullmatch(r"[\w.-]+", name) and (sign == "=" or name.startswith("max_")):
        return True
    meant = _meanings(name)
    if "?" in meant:  # Such as "Weekly limit", which must be refused and not ignored.
        says_unit = meant & {"tokens", "usd"} or re.search(r"\$|usd|dollar|token", written)
        return bool("max" in meant and says_unit and _STARTS_AS_AMOUNT.match(written))
    if not (meant & {"max", "alert"} or re.search(r"\bper\b|daily|monthly|_", name)):
        return False
    with_unit = meant & {"tokens", "usd"} and re.search("[0-9]", written)
    return bool(with_unit or written in _NO_LIMIT or _STARTS_AS_AMOUNT.match(written))


def _value(key: str, number: Decimal) -> Value:
    if key == ALERT and 0 < number < 1:
        raise ValueError(f"{key} is a percentage. Write {(number * 100).normalize():f}")
    if "tokens" not in key:
        return float(number)
    if number != number.to_integral_value():
        raise ValueError(f"{key} must be a whole number")
    return int(number)


def _meanings(name: str) -> set[str]:
    words = re.findall("[a-z0-9]+", name.lower().replace("$", " usd ").replace("%", " percent "))
    return {_MEANINGS.get(word, "?") for word in words}


def _lines(text: str) -> list[str]:
    """With comments blanked, so that line numbers hold."""
    end = text.rfind("-->") + 3  # Nothing after it can close, so nothing there is searched.
    blanked = _COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text[:end]) + text[end:]
    return [line[:_LONGEST] for line in blanked.split("\n")]


def _lead(line: str) -> str:
    return found[0] if (found := _LEAD.match(line)) else ""


def _plain(text: str) -> str:
    """Without emphasis, code marks, quotes, escapes and invisible characters."""
    text = re.sub(r"[*`\\\"“”\u200b-\u200f\ufeff]|(?<![0-9])['‘’]|['’](?![0-9])", "", text)
    return " ".join(re.sub(r"(?<![^\W_])_+|_+(?![^\W_])", "", text).lower().split())


def _error(label: str, line: int, message: str) -> ConfigError:
    return ConfigError(f"{label}, line {line + 1}: {message}.")
