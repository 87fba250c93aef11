"""To and from pydantic-ai's messages."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_ai import messages as ai

from tagmate.core.model import Image, Prompt, Response, Said, ToolCall
from tagmate.models import history
from tagmate.models.base import Answer


class Block(BaseModel):
    """One part of an answer, as it is stored. Text and calls are only pointed at."""

    kind: Literal["thinking", "text", "call"]
    thought: str = ""
    span: tuple[int, int] = (0, 0)  # Of the answer's text.
    call: int = 0
    id: str | None = None
    signature: str | None = None
    details: dict[str, Any] | None = None


BLOCKS = TypeAdapter(list[Block])
DETAILS = ("thought_signature", "phase", "raw_content")  # The rest is of no use to the provider.


def starts_paragraph(part: ai.TextPart, text: Sequence[str]) -> bool:
    """OpenAI gives each message in one answer an id. Other parts may end in mid-sentence."""
    return bool(part.id and any(text))


def read_parts(parts: Sequence[ai.ModelResponsePart], answer: Answer) -> None:
    blocks = []
    for part in parts:
        if isinstance(part, ai.ThinkingPart):
            block = Block(kind="thinking", thought=part.content, signature=part.signature)
        elif isinstance(part, ai.TextPart):
            answer.text += "\n\n" if starts_paragraph(part, [answer.text]) else ""
            start = len(answer.text)
            answer.text += part.content
            block = Block(kind="text", span=(start, len(answer.text)))
        elif isinstance(part, ai.ToolCallPart):
            block = Block(kind="call", call=len(answer.calls))
            answer.calls.append(ToolCall(part.tool_call_id, part.tool_name, _arguments(part)))
        else:
            continue
        details = part.provider_details or {}
        block.id, block.details = part.id, {k: details[k] for k in DETAILS if k in details} or None
        blocks.append(block)
    if any(block.signature or block.details for block in blocks):
        answer.native = BLOCKS.dump_python(blocks, mode="json", exclude_defaults=True)


def _arguments(part: ai.ToolCallPart) -> str:
    return part.args if isinstance(part.args, str) else part.args_as_json_str()


def stored_blocks(owner: str, response: Response) -> list[Block]:
    if not (data := history.unpack(owner, response)):
        return []
    try:
        blocks = BLOCKS.validate_python(data)
    except ValidationError:
        return []
    calls = [block.call for block in blocks if block.kind == "call"]
    return blocks if calls == list(range(len(response.calls))) else []


def _response(response: Response, blocks: list[Block], system: str | None) -> ai.ModelResponse:
    parts: list[ai.ModelResponsePart] = []
    for block in blocks:
        own: dict[str, Any] = {
            "id": block.id,
            "provider_name": system,
            "provider_details": block.details,
        }
        if block.kind == "thinking":
            parts.append(ai.ThinkingPart(block.thought, signature=block.signature, **own))
        elif block.kind == "call":
            call = response.calls[block.call]
            parts.append(ai.ToolCallPart(call.name, call.arguments, call.id, **own))
        elif (text := response.text[slice(*block.span)]).strip() or block.details:
            parts.append(ai.TextPart(text, **own))
    if blocks:
        return ai.ModelResponse(parts, provider_name=system)
    parts += [ai.TextPart(response.text)] if response.text.strip() else []
    parts += [ai.ToolCallPart(call.name, call.arguments, call.id) for call in response.calls]
    return ai.ModelResponse(parts)


def _content(text: str, images: Sequence[Image]) -> list[Any]:
    pictures = [ai.BinaryImage(image.data, media_type=image.media_type) for image in images]
    return [text, *pictures] if text.strip() else pictures


def vendor_messages(
    prompt: Prompt, owner: str, system: str, *, mark_cache: bool
) -> list[ai.ModelMessage]:
    messages: list[ai.ModelMessage] = []
    marks = history.cache_marks(prompt.items) if mark_cache else ()
    turn: list[ai.ModelRequestPart] = []
    if prompt.instructions.strip():
        turn.append(ai.SystemPromptPart(prompt.instructions))
    for at, item in enumerate(prompt.items):
        if isinstance(item, Response):
            messages += [ai.ModelRequest(turn)] if turn else []
            messages.append(_response(item, stored_blocks(owner, item), system))
            turn = []
        elif isinstance(item, Said):
            content = _content(item.text, item.images) + ([ai.CachePoint()] if at in marks else [])
            turn.append(ai.UserPromptPart(content if item.images or at in marks else item.text))
        else:
            result = _content(item.text, item.images) if item.images else item.text
            outcome: Any = "failed" if item.failed else "success"
            turn.append(ai.ToolReturnPart(item.name, result, item.call_id, outcome=outcome))
    return [*messages, ai.ModelRequest(turn)] if turn else messages
