"""A scripted OpenAI-compatible model: the answer to REQ-n is ANS-n."""

import asyncio
import bisect
import contextlib
import json
import os
import re
import time
from dataclasses import dataclass

from aiohttp import web

from .workspace import ANSWER, Json

REQUEST = re.compile(r"REQ-(\d+)")


@dataclass(frozen=True)
class Call:
    at: float
    body: bytes
    tokens: set[int]  # Every request number in the conversation.
    answered: set[int]  # Those whose answer is in the conversation too.

    @property
    def number(self) -> int | None:
        """The request that this call answers: the newest open one, wherever it stands."""
        return max(self.tokens - self.answered or self.tokens, default=None)

    @property
    def prompt(self) -> bytes:
        """Tools, then messages: the order in which providers cache a prompt."""
        body = json.loads(self.body)
        return json.dumps([body.get("tools"), body["messages"]], ensure_ascii=False).encode()


def prefix_share(calls: list[Call], skip: int) -> float | None:
    """Of the prompt bytes after the first `skip` calls, the share that repeats an earlier start."""
    earlier: list[bytes] = []
    shared = total = 0
    for index, call in enumerate(calls):
        prompt = call.prompt
        at = bisect.bisect(earlier, prompt)
        if index >= skip:
            neighbours = earlier[max(at - 1, 0) : at + 1]
            starts = (os.path.commonprefix([prompt, n]) for n in neighbours)  # noqa: RUF071
            shared += max(map(len, starts), default=0)
            total += len(prompt)
        earlier.insert(at, prompt)
    return round(shared / total, 3) if total else None


class Model:
    def __init__(self, chunks: int) -> None:
        self.chunks = chunks
        self.delay = 0.0  # Seconds for a whole answer, spread evenly over its chunks.
        self.calls: list[Call] = []
        self.uses_tools = False  # It then writes a file and reads it back before each answer.
        self.read_back: set[int | None] = set()  # The requests for which that worked.

    async def models(self, _: web.Request) -> web.Response:
        model = {"id": "gpt-4o", "object": "model", "owned_by": "rig", "context_length": 128_000}
        return web.json_response({"object": "list", "data": [model]})

    async def complete(self, request: web.Request) -> web.StreamResponse:
        at, raw = time.monotonic(), await request.read()
        body = json.loads(raw)
        text = json.dumps(body["messages"])
        call = Call(at, raw, {*map(int, REQUEST.findall(text))}, {*map(int, ANSWER.findall(text))})
        self.calls.append(call)
        # The token comes last, so an answer only counts once all of it is visible.
        last = "done." if call.number is None else f"ANS-{call.number}."
        pieces = ["word "] * (self.chunks - 1) + [last]
        head = {"id": f"rig-{len(self.calls)}", "created": int(time.time()), "model": body["model"]}
        usage = {"prompt_tokens": len(raw) // 4, "completion_tokens": len(pieces)}
        usage["total_tokens"] = sum(usage.values())
        deltas: list[Json] = [{"content": piece} for piece in pieces]
        message, finish = {"role": "assistant", "content": "".join(pieces)}, "stop"
        if self.uses_tools and (function := self._next_call(body, call.number)):
            made = {"index": 0, "id": f"call_rig_{len(self.calls)}", "type": "function"}
            deltas, finish = [{"tool_calls": [made | {"function": function}]}], "tool_calls"
            message |= {"content": None, **deltas[0]}
        if body.get("stream"):
            return await self._stream(request, head, deltas, finish, usage)
        await asyncio.sleep(self.delay)
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return web.json_response(
            head | {"object": "chat.completion", "choices": [choice], "usage": usage}
        )

    def _next_call(self, body: Json, number: int | None) -> Json | None:
        offered = {tool["function"]["name"]: tool["function"] for tool in body.get("tools") or ()}
        results = [m["content"] for m in body["messages"] if m["role"] == "tool"]
        path, words = {"path": f"note-{number}.txt"}, f"Written down for {number}"
        if "write_file" not in offered:
            return None
        if not results:
            text = next(n for n in offered["write_file"]["parameters"]["required"] if n != "path")
            return {"name": "write_file", "arguments": json.dumps(path | {text: words})}
        if len(results) == 1:
            return {"name": "read_file", "arguments": json.dumps(path)}
        if words in str(results[-1]):
            self.read_back.add(number)
        return None

    async def _stream(
        self, request: web.Request, head: Json, deltas: list[Json], finish: str, usage: Json
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        pause = self.delay / len(deltas)

        async def emit(delta: Json, finish: str | None = None, **extra: Json) -> None:
            choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
            chunk = head | {"object": "chat.completion.chunk", "choices": choices, **extra}
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

        with contextlib.suppress(ConnectionError):  # The bot hung up or was killed.
            await response.prepare(request)
            await emit({"role": "assistant", "content": ""})
            for delta in deltas:
                await asyncio.sleep(pause)
                await emit(delta)
            await emit({}, finish, usage=usage)
            await response.write_eof(b"data: [DONE]\n\n")
        return response
