"""Reading a platform's JSON, where any field may be absent, null or of another type."""

import json
import re
from datetime import datetime
from typing import Any

Json = dict[str, Any]

_TIMESTAMP = re.compile(r"[0-9]{1,12}(\.[0-9]{1,9})?")


def decoded(text: str | bytes) -> Any:
    """None if it is not JSON. orjson would refuse a whole page of messages for half an emoji."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def string(value: object) -> str:
    if not isinstance(value, str):
        return ""
    # Text cut in the middle of an emoji holds half a surrogate pair, which no database takes.
    return value if value.isascii() else value.encode(errors="replace").decode()


def record(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def array(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def records(value: object) -> list[Json]:
    return [item for item in array(value) if isinstance(item, dict)]


def first(source: Json, *keys: str) -> str:
    """The first of these fields that holds any text."""
    for key in keys:
        if text := string(source.get(key)):
            return text
    return ""


def seconds(ts: object) -> float:
    """A time written in decimal seconds, or 0 if it is not one."""
    return float(ts) if isinstance(ts, str) and _TIMESTAMP.fullmatch(ts) else 0


def iso_time(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp() if text else 0
    except (ValueError, OverflowError):
        return 0


def amount(value: object) -> float:
    """A size, time or wait that can be stored and reckoned with, or 0 if it is not one."""
    return value if isinstance(value, int | float) and 0 < value < 2**53 else 0


def whole(value: object) -> int:
    """A whole number, even one written as text, or 0 if it is not one."""
    if isinstance(value, str):
        return int(value) if value.isdecimal() and len(value) <= 40 else 0
    return value if isinstance(value, int) else 0


def quoted(*parts: str) -> str:
    return "\n".join(f"> {line}" for part in parts for line in part.splitlines())


def clean_name(name: str) -> str:
    """One line that can't break out of a mention."""
    return " ".join(re.sub(r"[<>|]", " ", name[:200]).split())[:80]
