"""A scripted model on a loopback port, speaking as little of Chat Completions as will do."""

import asyncio
import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from aiohttp import web

from tagmate.testing.loopback import serve

PIECES = 8


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    call: tuple[str, Mapping[str, object]] | None = None
    seconds: float = 0  # Spread over its pieces.
    pieces: int = PIECES
    hold: asyncio.Event | None = None  # Awaited after the text, before the end.
    status: int = 200


class Model:
    """Follows `script`. After that, it answers the last REQ-n that it reads with ANS-n."""

    def __init__(self) -> None:
        self.url = ""
        self.script: list[Reply] = []
        self.seconds = 0.0  # How long an answer without a script takes.
        self.prompts: list[str] = []
        self.active = 0

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/chat/completions", self._answer)
        self._runner, root = await serve(app)
        self.url = f"{root}/v1"
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._runner.cleanup()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        self.prompts.append(prompt := text_of(await request.json()))
        numbers = re.findall("REQ-([0-9]+)", prompt) or ["0"]
        usual = Reply(f"ANS-{numbers[-1]}.", seconds=self.seconds)
        reply = self.script.pop(0) if self.script else usual
        if reply.status != 200:
            return web.json_response({"error": {"message": "It failed."}}, status=reply.status)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        self.active += 1
        try:
            await response.prepare(request)
            await _stream(response, reply)
        except ConnectionError:
            pass  # The run was stopped.
        finally:
            self.active -= 1
        return response


def text_of(body: Mapping[str, Any]) -> str:
    """All the text in a request's messages."""
    texts = []
    for message in body["messages"]:
        content = message.get("content") or ""
        if isinstance(content, str):
            texts.append(content)
        else:
            texts += [part["text"] for part in content if "text" in part]
    return "\n".join(filter(None, texts))


def pieces(text: str, count: int = PIECES) -> list[str]:
    size = max(1, -(-len(text) // count))
    return [text[start : start + size] for start in range(0, len(text), size)]


def event(data: object) -> bytes:
    return f"data: {json.dumps(data)}\n\n".encode()


async def _stream(response: web.StreamResponse, reply: Reply) -> None:
    for piece in (parts := pieces(reply.text, reply.pieces)):
        if reply.seconds:
            await asyncio.sleep(reply.seconds / len(parts))
        await response.write(_chunk({"content": piece}))
    if reply.call:
        function = {"name": reply.call[0], "arguments": json.dumps(reply.call[1])}
        call = {"index": 0, "id": secrets.token_hex(8), "type": "function", "function": function}
        await response.write(_chunk({"tool_calls": [call]}))
    if reply.hold:
        await reply.hold.wait()
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    end = _chunk({}, "tool_calls" if reply.call else "stop", usage=usage)
    await response.write_eof(end + b"data: [DONE]\n\n")


def _chunk(delta: dict[str, Any], finish: str | None = None, **more: object) -> bytes:
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": finish}
    return event(head | {"choices": [choice]} | more)
