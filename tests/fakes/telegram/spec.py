"""Checks against the Bot API's schema, which is kept outside the project."""

import json
import re
from functools import cache
from pathlib import Path

DATA = Path(__file__).parents[4] / "shared" / "platform-data"
SPEC = DATA / "telegram-spec" / "bot-api-10.3.json"

_PLAIN = {"String": str, "Integer": int, "Boolean": bool, "Float": float, "InputFile": tuple}


@cache
def _entries():
    sections = json.loads(SPEC.read_bytes())["items"] if SPEC.is_file() else []
    return {entry["name"]: entry for section in sections for entry in section["children"]}


def faults(name, value):
    """What is wrong with a method's arguments, or with a value of a type."""
    return list(_check(name, value, name)) if _entries() else []


def _check(kind, value, path):
    if kind.startswith("Array of ") and isinstance(value, list):
        for item in value:
            yield from _check(kind.removeprefix("Array of "), item, f"{path}[]")
    elif options := _options(kind):
        yield from min((list(_check(option, value, path)) for option in options), key=len)
    elif kind in _entries() and kind not in _PLAIN and isinstance(value, dict):
        fields = {field["name"]: field for field in _entries()[kind]["annotations"]}
        required = {name for name, field in fields.items() if field["required"]}
        yield from (f"{path}.{name} is missing" for name in required - value.keys())
        for name, inner in value.items():
            if name in fields:
                yield from _check(fields[name]["type"], inner, f"{path}.{name}")
            else:
                yield f"{path}.{name} is unknown"
    elif not (value is True if kind == "True" else type(value) is _PLAIN.get(kind)):
        yield f"{path} is no {kind}"


def _options(kind):
    if " or " in kind:
        return kind.split(" or ")
    entry = _entries().get(kind)
    abstract = entry and not entry["annotations"]
    return re.findall(r"^ - (\w+)$", entry["description"], re.MULTILINE) if abstract else []
