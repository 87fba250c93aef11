"""What a server returned, as text and images that a model can take."""

import base64
import json
from collections.abc import Callable

from tagmate.core.model import Image
from tagmate.runtime.tool import Output
from tagmate.tools.connectors.schemas import Json

MAX_TEXT = 2_000_000  # Characters.
MAX_IMAGES = 4
MAX_IMAGE = 3_750_000  # Bytes. In base64 this is the 5 MB that the strictest provider takes.

# Providers refuse a request whose image is not of the type that it claims.
_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
}


def translate(result: Json, clean: Callable[[str], str]) -> Output:
    images: list[Image] = []
    blocks = result.get("content") or []
    texts = [_text(block, images) for block in blocks]
    data = result.get("structuredContent")
    if data is not None and not _repeats(data, texts):
        texts.append(json.dumps(data, ensure_ascii=False, separators=(",", ":")))
    text = "\n".join(texts)
    if len(text) > MAX_TEXT:
        # Cleaned first, as a cut could leave half of a secret.
        kept = clean(text[: MAX_TEXT + 10_000])[:MAX_TEXT]
        text = f"{kept}\n[Cut off here. The whole was {len(text):,} characters.]"
    return Output(text, tuple(images), failed=bool(result.get("isError")))


def _repeats(data: object, texts: list[str]) -> bool:
    """Most servers send their data as text too; some send only a remark beside it."""
    return 2 * sum(map(len, texts)) >= len(json.dumps(data, ensure_ascii=False)) - 30 and any(texts)


def _text(block: Json, images: list[Image]) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image", "data": str(data)}:
            return _attach(data, images)
        case {"resource": {"uri": uri, "text": text}}:
            return f"[Resource {uri}]\n{text}"
        case {"resource": {"uri": uri, "blob": str(data)} as resource}:
            kind = resource.get("mimeType") or "binary"
            if kind.startswith("image/"):
                return f"[Resource {uri}]\n{_attach(data, images)}"
            if kind.startswith("text/") or kind.endswith(("json", "xml")):
                return f"[Resource {uri}]\n{_decoded(data).decode(errors='replace')}"
            return f"[Resource {uri}: {kind} data, which can't be shown]"
        case {"type": "resource_link", "uri": uri}:
            about = (block.get("name"), block.get("description"))
            return " ".join((f"[Link {uri}]", *filter(None, about)))
    return f"[Content of type {block.get('type')}, which can't be shown]"


def _attach(encoded: str, images: list[Image]) -> str:
    if len(images) >= MAX_IMAGES:
        return f"[An image is left out: only {MAX_IMAGES} are shown]"
    if len(encoded) > MAX_IMAGE * 4 // 3:
        return "[An image is left out: it is too large]"
    data = _decoded(encoded)
    kind = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
    if not kind or (kind == "image/webp" and data[8:12] != b"WEBP"):
        return "[An image is left out: it is not PNG, JPEG, GIF or WebP]"
    images.append(Image(kind, data))
    return "[An image is attached]"


def _decoded(encoded: str) -> bytes:
    try:
        return base64.b64decode(encoded)
    except ValueError:
        return b"(not valid base64)"
