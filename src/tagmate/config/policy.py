"""What `tools.toml` may say, and errors that name the file and line."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)

from tagmate.config.settings import Level, Span, lowered
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.zones import find_zone

Rule = Literal["allow", "ask", "deny"]
Schemas = Mapping[str, TypeAdapter[Any]]

_LIST = 'write a list, such as ["one", "two"]'
_PLAINLY = {"extra_forbidden": "not a known setting", "tuple_type": _LIST, "list_type": _LIST}


class Section(BaseModel):
    """A table in a channel file. Unknown keys are errors: a misspelt rule must not lapse."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Llm(Section):
    model: str | None = None
    thinking: Level | None = None
    fallback_model: str | None = None
    background_model: str | None = None
    embedding_model: str | None = None


def _spelt(value: Any) -> Any:
    return re.sub(r"[ _]", "-", lowered(value)) if isinstance(value, str) else value


BundleName = Annotated[str, BeforeValidator(lowered), Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,59}$")]


class Access(Section):
    admins: tuple[str, ...] = ()
    askers: tuple[str, ...] | None = None  # Besides admins. None is every member.
    models: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    bundles: Annotated[tuple[BundleName, ...], Field(max_length=20)] = ()
    outsiders: Annotated[Literal["off", "channel-only", "full"], BeforeValidator(_spelt)] = (
        "channel-only"
    )


class Approvals(Section):
    approvers: tuple[str, ...] = ()
    requester: bool = True
    expire_hours: Span = 24


def _zone(written: str) -> str:
    try:
        return str(find_zone(written))
    except TagmateError as error:
        raise ValueError(str(error).rstrip(".")) from None


ZoneName = Annotated[str, AfterValidator(_zone)]


class Time(Section):
    zone: ZoneName = ""  # For people whose platform gives none.


def core_schemas() -> dict[str, TypeAdapter[Any]]:
    return {
        "llm": TypeAdapter(Llm),
        "tools": TypeAdapter(dict[str, Annotated[Rule, BeforeValidator(lowered)]]),
        "access": TypeAdapter(Access),
        "approvals": TypeAdapter(Approvals),
        "time": TypeAdapter(Time),
    }


def parse_policy(text: str, label: str, schemas: Schemas) -> dict[str, Any]:
    """Each top-level table of a TOML file, checked against its schema."""
    sections = {}
    for written, value in parse_toml(text, label).items():
        name = written.lower()
        if name not in schemas:
            raise _error(text, label, (written,), _unknown(written, value, schemas))
        if name in sections:
            raise _error(text, label, (written,), f"[{name}] appears twice.")
        if key := _twice(value):
            message = f"{name}.{key} is set twice, in different letter case. Keep one."
            raise _error(text, label, (name, key), message)
        try:
            sections[name] = schemas[name].validate_python(_lower_keys(value))
        except ValidationError as error:
            problem = error.errors()[0]
            path = (name, *problem["loc"])
            what = _PLAINLY.get(problem["type"], problem["msg"])
            if len(path) == 1 and what == _LIST:
                what = f"start each one with [[{name}]], in double brackets"
            keys = ".".join(key for key in path if isinstance(key, str))
            raise _error(text, label, path, f"{keys}: {what}.") from None
    return sections


def _unknown(written: str, value: object, schemas: Schemas) -> str:
    name = written.lower()
    if name in Llm.model_fields and not isinstance(value, dict):
        return f"{written} belongs under a line that reads [llm]."
    guess = difflib.get_close_matches(name, schemas, 1)
    hint = f"Did you mean [{guess[0]}]?" if guess else f"Known: {', '.join(schemas)}."
    return f"[{written}] is not a known section. {hint}"


def parse_toml(text: str, label: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text + "\n")
    except RecursionError:
        raise ConfigError(f"{label} is nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        reason, _, where = str(error).rpartition(" (at ")
        line = found[1] if (found := re.match(r"line (\d+)", where)) else text.count("\n") + 1
        hint = _hint((text + "\n").split("\n")[int(line) - 1])
        raise ConfigError(f"{label}, line {line}: {reason}. {hint}") from None
    except ValueError:
        raise ConfigError(f"{label} has a number that is too long.") from None


def _hint(line: str) -> str:
    """Text pasted from a chat or a web page brings along what its reader can't see is wrong."""
    if hidden := next((c for c in line if not c.isprintable() and c != "\t"), None):
        return f"It has an invisible character (U+{ord(hidden):04X}). Type the line again."
    if line.lstrip().startswith("```"):
        return "Remove the ``` lines."
    return 'Text goes in straight quotes ("…"), and numbers have no commas or units.'


def _twice(value: Any) -> str:
    """A key with two spellings, one of which would lapse."""
    for table in value if isinstance(value, list) else [value]:
        if isinstance(table, dict):
            kept = _lower_keys(table)
            if key := next((k for k, v in table.items() if v is not kept[k.lower()]), ""):
                return str(key)
    return ""


def _lower_keys(value: Any) -> Any:
    """One level only: deeper keys, such as variable names, may depend on their case."""
    if isinstance(value, list):
        return [_lower_keys(item) for item in value]
    return {k.lower(): v for k, v in value.items()} if isinstance(value, dict) else value


def _error(text: str, label: str, path: tuple[str | int, ...], message: str) -> ConfigError:
    """Follow a path of keys and list positions down the file to find its line."""
    at, start = 0, 0
    pattern = re.compile("")
    for step in path:
        if isinstance(step, str):
            key = rf"^[ \t\[]*(?:[\w-]+\.)*[\"']?{re.escape(step)}[\"']?[ \t]*[=\].]"
            pattern = re.compile(key, re.IGNORECASE | re.MULTILINE)
            found = pattern.search(text, start)
        else:
            found = next(iter(list(pattern.finditer(text, start))[step:]), None)
        if found:
            at = start = found.start()
    line = text.count("\n", 0, at) + 1
    return ConfigError(f"{label}, line {line}: {message}")
