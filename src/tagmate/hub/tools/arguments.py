"""Arguments that several tools take, in the spellings that models send."""

import contextlib
import json
import re
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, BeforeValidator, Field

from tagmate.config.settings import lowered
from tagmate.core.errors import TagmateError
from tagmate.hub import agents
from tagmate.hub.names import plain
from tagmate.hub.posts import Draft
from tagmate.hub.session import Hub
from tagmate.store.database import dumps

MAX_LIMIT, MAX_METADATA, MAX_DEPTH, MAX_TAGS = 200, 4000, 10, 20
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def decoded(value: Any) -> Any:
    """Models sometimes send an object or a list as JSON inside a string."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _small(metadata: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [metadata]
    for _ in range(MAX_DEPTH):
        inner = (v.values() if isinstance(v, dict) else v for v in level)
        level = [v for values in inner for v in values if isinstance(v, dict | list)]
    try:
        if not level and len(dumps(metadata)) <= MAX_METADATA:
            return metadata
    except TypeError:
        raise ValueError("it has a number or a character that JSON can't carry") from None
    raise ValueError(f"keep it to {MAX_METADATA} characters and {MAX_DEPTH} levels")


def _split(value: Any) -> Any:
    return value.split(",") if isinstance(decoded(value), str) else decoded(value)


def _tags(tags: list[str]) -> list[str]:
    spelt = ("-".join(plain(tag).replace(",", " ").lstrip("#").split())[:60] for tag in tags)
    return list(dict.fromkeys(filter(None, spelt)))


Name = Annotated[str, Field(max_length=200)]
Query = Annotated[str, Field(max_length=2000)]
Scope = Annotated[agents.Scope, BeforeValidator(lowered)]
Limit = Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, MAX_LIMIT))]
Metadata = Annotated[dict[str, Any], BeforeValidator(decoded), AfterValidator(_small)]
Tags = Annotated[
    list[str], Field(max_length=MAX_TAGS), BeforeValidator(_split), AfterValidator(_tags)
]


def moment(written: str) -> float:
    """An ISO time, in UTC unless it says otherwise; Unix time; or an age such as `2h`."""
    text = written.strip()
    if span := re.fullmatch(r"([0-9]{1,6}) ?([smhdw])[a-z]*(?: ago)?", text.lower()):
        if not text.lower().removeprefix(span[1]).strip().startswith(("mo", "ms")):
            return time.time() - int(span[1]) * _SECONDS[span[2]]
    elif re.fullmatch(r"[0-9]{10}(\.[0-9]+)?|[0-9]{13}", text):
        return float(text) / (1000 if float(text) > 1e11 else 1)
    try:
        found = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
        return found.replace(tzinfo=found.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise TagmateError('Give `since` such as "2027-01-31T09:00:00Z", "30m" or "2d".') from None


def draft(
    hub: Hub,
    content: str,
    metadata: Mapping[str, Any] | None = None,
    tags: Sequence[str] = (),
    session: str = "",
) -> Draft:
    """Within the limits, and with no secret of ours or of the project's shell."""
    if len(content) > (most := hub.rules.max_message_length):
        raise TagmateError(
            f"That is {len(content):,} characters, and the most is {most:,}. Send it in parts, "
            "or write it to a file and send the path."
        )
    if not (text := hub.clean(content).strip("\r\n")).strip():
        raise TagmateError('There is nothing to send. Give content="...".')
    clean = orjson.loads(hub.clean(dumps(metadata))) if metadata else {}
    label = " ".join(hub.clean(session).split())
    return Draft(text, "", clean, [hub.clean(tag) for tag in tags], label)
