"""A prompt as Chat Completions messages."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from tagmate.core.model import Image, Prompt, Response, Said
from tagmate.models import history

Json = dict[str, Any]
REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")


def chat_messages(prompt: Prompt, owner: str, *, mark_cache: bool) -> list[Json]:
    """Neighbours of one role are merged, since many chat templates insist on taking turns."""
    messages: list[Json] = []
    marks = history.cache_marks(prompt.items) | {len(prompt.items) - 1} if mark_cache else ()
    if prompt.instructions.strip():
        messages.append({"role": "system", "content": _text(prompt.instructions, mark_cache)})
    waiting: list[Json] = []  # Only a user's turn can hold images, and it can't part two results.
    for at, item in enumerate(prompt.items):
        if isinstance(item, Said):
            _add_user(messages, waiting + _text(item.text, at in marks) + _images(item.images))
            waiting = []
        elif isinstance(item, Response):
            _add_user(messages, waiting)
            _add_assistant(messages, item, owner)
            waiting = []
        else:
            content = _text(f"Error: {item.text}" if item.failed else item.text, at in marks)
            messages.append({"role": "tool", "tool_call_id": item.call_id, "content": content})
            if item.images:
                waiting += _text(f"From the call {item.call_id}:") + _images(item.images)
    _add_user(messages, waiting)
    if not mark_cache:
        for message in messages:
            parts = message["content"]
            if isinstance(parts, list) and all("text" in part for part in parts):
                message["content"] = "\n\n".join(part["text"] for part in parts)
    return messages


def _text(text: str, cache: bool = False) -> list[Json]:
    mark = {"cache_control": {"type": "ephemeral"}} if cache else {}
    return [{"type": "text", "text": text, **mark}] if text.strip() else []


def _images(images: Iterable[Image]) -> list[Json]:
    urls = (f"data:{image.media_type};base64,{b64encode(image.data).decode()}" for image in images)
    return [{"type": "image_url", "image_url": {"url": url}} for url in urls]


def _add_user(messages: list[Json], parts: list[Json]) -> None:
    if messages and messages[-1]["role"] == "user":
        messages[-1]["content"] += parts
    elif parts:
        messages.append({"role": "user", "content": parts})


def _add_assistant(messages: list[Json], response: Response, owner: str) -> None:
    text = response.text if response.text.strip() else ""
    if messages and messages[-1]["role"] == "assistant":
        text = "\n\n".join(filter(None, [messages.pop()["content"], text]))
    message: Json = {"role": "assistant", "content": text or None}
    calls: list[Json] = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in response.calls
    ]
    if isinstance(native := history.unpack(owner, response), dict):
        message |= {name: native[name] for name in REASONING_FIELDS if name in native}
        for index, call in enumerate(calls):
            if extra := native.get(f"extra_content_{index}"):
                call["extra_content"] = extra
    messages.append(message | {"tool_calls": calls} if calls else message)
