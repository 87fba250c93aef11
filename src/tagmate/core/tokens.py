"""Counting tokens without a tokenizer, since any model may be in use."""

from collections.abc import Iterator

import orjson

from tagmate.core.model import Item, Prompt, Response, ToolSpec

_IMAGE = 2000
_FRAMING = 8  # Role markers around each item.
_PREAMBLE = 400  # What providers add to explain tool use.
_COMPRESSIBLE = b"abcdefghijklmnopqrstuvwxyz "


def likely(text: str) -> int:
    """Close for prose and code in most scripts."""
    return len(text.encode()) * 2 // 7 + 1


def likely_in(item: Item) -> int:
    images = 0 if isinstance(item, Response) else len(item.images)
    return sum(map(likely, _texts(item))) + images * _IMAGE + _FRAMING


def likely_input(prompt: Prompt) -> int:
    fixed = likely(prompt.instructions) + sum(likely(_described(t)) for t in prompt.tools)
    return fixed + sum(map(likely_in, prompt.items))


def most_input(prompt: Prompt) -> int:
    """What the meter reserves: a token for each byte, or half for small letters and spaces."""
    texts = [prompt.instructions, *map(_described, prompt.tools)]
    texts += (text for item in prompt.items for text in _texts(item))
    data = "".join(texts).encode()
    images = sum(len(item.images) for item in prompt.items if not isinstance(item, Response))
    extras = 2 * images * _IMAGE + len(prompt.items) * _FRAMING + _PREAMBLE * bool(prompt.tools)
    return (len(data) + len(data.translate(None, _COMPRESSIBLE))) // 2 + extras


def _texts(item: Item) -> Iterator[str]:
    yield item.text
    if isinstance(item, Response):
        yield item.native
        for call in item.calls:
            yield call.name + call.arguments


def _described(tool: ToolSpec) -> str:
    return tool.name + tool.description + orjson.dumps(tool.parameters, default=dict).decode()
