"""Makes a conversation acceptable to any provider, whichever ones wrote it."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import orjson

from tagmate.core.model import Item, Response, Said, ToolCall, ToolResult

NATIVE_VERSION = 1
CALL_ID = re.compile(r"[\w-]{1,40}", re.ASCII)
IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/gif")
UNSEEN = "[An image is left out here, because this model can't see it.]"

Input = TypeVar("Input", Said, ToolResult)


def encodable(text: str) -> str:
    """Half an emoji in the history would fail every later request."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def portable(items: Iterable[Item], *, images: bool) -> tuple[Item, ...]:
    """Without what some API refuses: empty turns, odd ids and names, broken JSON, images."""
    kept: list[Item] = []
    for item in items:
        if isinstance(item, Response):
            if item.calls:
                kept.append(replace(item, calls=tuple(map(_portable_call, item.calls))))
            elif item.text.strip():
                kept.append(item)
        elif isinstance(item, ToolResult):
            result = _readable(item, images)
            text = result.text if result.text.strip() else "(no output)"
            name = _name(item.name)
            kept.append(ToolResult(_id(item.call_id), name, text, item.failed, result.images))
        elif item.text.strip() or item.images:
            kept.append(_readable(item, images))
    return tuple(kept)


def _readable(item: Input, images: bool) -> Input:
    if not item.images and item.text.isascii():
        return item
    shown = tuple(image for image in item.images if images and image.media_type in IMAGE_TYPES)
    notes: list[str] = [UNSEEN] * (len(item.images) - len(shown))
    return replace(item, text="\n".join(filter(None, [encodable(item.text), *notes])), images=shown)


def _id(call_id: str) -> str:
    return call_id if CALL_ID.fullmatch(call_id) else f"call_{_digest(call_id)}"


def _name(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:64] or "unnamed"


def _portable_call(call: ToolCall) -> ToolCall:
    arguments = call.arguments.strip() or "{}"
    try:
        valid = isinstance(orjson.loads(arguments), dict)
    except orjson.JSONDecodeError:
        valid = False
    arguments = arguments if valid else json.dumps({"INVALID_JSON": encodable(arguments)})
    return ToolCall(_id(call.id), _name(call.name), arguments)


def with_unique_ids(calls: Sequence[ToolCall], earlier: Iterable[Item]) -> tuple[ToolCall, ...]:
    """Some servers give no ids, or count from zero in each answer."""
    if not calls:
        return ()
    taken = {item.call_id for item in earlier if isinstance(item, ToolResult)}
    unique = []
    for call in calls:
        # A short id is a counter, which may repeat one that has been compacted away.
        usable = len(call.id) > 8 and call.id not in taken and CALL_ID.fullmatch(call.id)
        call_id = call.id if usable else f"call_{secrets.token_hex(12)}"
        taken.add(call_id)
        unique.append(ToolCall(call_id, encodable(call.name), encodable(call.arguments) or "{}"))
    return tuple(unique)


def cache_marks(items: Sequence[Item]) -> set[int]:
    """Two of Anthropic's four breakpoints; the instructions and the prompt's end get the others."""
    marks = [at for at, item in enumerate(items[:-1]) if isinstance(item, Said) and item.cache]
    return {*marks[:1], *marks[-1:]}


def _digest(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=8).hexdigest()


def _seal(text: str, calls: int) -> str:
    return _digest(f"{calls} {text}")


def pack(owner: str, text: str, calls: int, data: Any) -> str:
    """`Response.native`. It holds none of the answer, and is valid only beside that answer."""
    if not data:
        return ""
    native = {"v": NATIVE_VERSION, "by": owner, "for": _seal(text, calls), "data": data}
    return json.dumps(native, separators=(",", ":"))


def unpack(owner: str, response: Response) -> Any:
    """What `owner` packed for this very answer, or None."""
    if not response.native:
        return None
    try:
        native = orjson.loads(response.native)
        label = native["v"], native["by"], native["for"]
        ours = label == (NATIVE_VERSION, owner, _seal(response.text, len(response.calls)))
        return native["data"] if ours else None
    except (ValueError, LookupError, TypeError):
        return None
