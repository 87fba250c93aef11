"""A file's bytes as something that a model can read, a page at a time."""

import asyncio
import base64
import json
import re
from collections.abc import Callable
from functools import partial

from tagmate.core.errors import ToolError
from tagmate.core.model import Image
from tagmate.runtime.tool import Output
from tagmate.tools.decoding import caveat, decode
from tagmate.tools.workspace.children import Places, own_python, supervise
from tagmate.tools.workspace.limits import MB

PAGE = 10_000  # Characters.
_MAX_EXTRACT = 3_000_000
_OVERLAP = 8000  # Read past a page's end, so that a secret which straddles it is still redacted.
_SECONDS = 25
_KINDS = {
    "pdf": rb"\s*%PDF-",
    "office": rb"PK\x03\x04",
    "picture": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|II\*\0|MM\0\*|BM.{4}\0{4}",
}


class Unreadable(ToolError):
    """Its text completes "can't be read: "."""


class Reader:
    def __init__(self, clean: Callable[[str], str]) -> None:
        self._clean, self._places = clean, Places(2, patience=60)

    async def page(self, path: str, content: bytes, offset: int = 0, size: int = PAGE) -> Output:
        kind = next((k for k, start in _KINDS.items() if re.match(start, content, re.DOTALL)), "")
        wanted, total, note = offset + size + _OVERLAP, "", ""
        images: tuple[Image, ...] = ()
        if kind and not path.lower().endswith(".txt"):
            text, images = await self._extract(kind, content, wanted)
        else:
            text = await asyncio.to_thread(_decode, content)
            total, note = f" of {len(text):,}", caveat(text)
        if offset and offset >= len(text):
            return Output(f"There is nothing past character {len(text):,}.")
        start = max(offset - _OVERLAP, 0)
        end = min(offset + size, len(text))
        if end < len(text) and (line_end := text.rfind("\n", end - size // 4, end)) > 0:
            end = line_end + 1
        shown = self._cut(text[start:offset], text[offset:end], text[end : end + _OVERLAP])
        if end < len(text):
            call = f"read_file(path={json.dumps(path, ensure_ascii=False)}, offset={end})"
            note += f"\n[Characters {offset:,} to {end:,}{total}. Read on with {call}.]"
        return Output((shown or "(empty)") + note, images)

    def _cut(self, before: str, page: str, after: str) -> str:
        """The page as it reads once the text around it is redacted too."""
        whole, head, tail = map(self._clean, (before + page + after, before, after))
        start = len(head) if whole.startswith(head) else _shared(whole, head)
        end = len(tail) if whole.endswith(tail) else _shared(whole[::-1], tail[::-1])
        return whole[start : len(whole) - end]

    async def _extract(
        self, kind: str, content: bytes, wanted: int
    ) -> tuple[str, tuple[Image, ...]]:
        if wanted > _MAX_EXTRACT:
            raise Unreadable(f"only the first {_MAX_EXTRACT:,} characters can be paged")
        launch = own_python("extract.py", kind, str(wanted))
        ended = await self._places.run(partial(supervise, launch, content, _SECONDS, 40 * MB))
        if ended.failed:
            raise Unreadable(ended.reason or "it is damaged, or needs too much memory")
        result = json.loads(ended.output.rstrip().rpartition(b"\n")[2])
        if "problem" in result:
            raise Unreadable(result["problem"])
        image = result.get("image")
        return result["text"], (Image(image[0], base64.b64decode(image[1])),) if image else ()


def _shared(one: str, other: str) -> int:
    """The length of their common start."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))


def _decode(content: bytes) -> str:
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise Unreadable(
            "it is an old or password-protected Office file; save it as .docx or .xlsx"
        )
    if (text := decode(content)) is None:
        raise Unreadable("it is not text, PDF, Word, Excel or a common kind of image")
    return text
