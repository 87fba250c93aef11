"""A scripted server that speaks OpenAI's Chat Completions, as strictly as the real one."""

import asyncio
import inspect
import itertools
import json
import re
from dataclasses import dataclass, field, replace

from aiohttp import web

from tagmate.testing.loopback import serve
from tagmate.testing.model import event, pieces
from tagmate.testing.model import text_of as text_of

TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text)
    reasoning: str = ""
    delay: float = 0  # Seconds, spread over the chunks.
    hold: asyncio.Event | None = None  # Awaited after the text, before the end.
    status: int = 200
    error_body: dict | str | None = None  # With status 200, an error in the middle of the stream.
    headers: dict | None = None
    cut: bool = False  # Drop the connection after the text.
    usage: tuple | dict | bool | None = None  # (input, output), a usage object, or False for none.
    model: str | None = None
    finish: str | None = None  # "" ends the stream cleanly, but with no finish reason.


def chat_problem(body):
    """Why the real API would refuse this request, if it would."""
    if not body.get("messages"):
        return "'messages' must not be empty."
    if body.get("tools") == []:
        return "'tools' must not be empty."
    names = [tool["function"]["name"] for tool in body.get("tools", [])]
    if len(names) > 128 or len(set(names)) < len(names):
        return "'tools' has too many entries, or repeats a name."
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "A message with role 'tool' must answer a preceding tool call."
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            break
        calls = message.get("tool_calls") or []
        if message.get("content") is None and not calls:
            return "A message needs 'content' or 'tool_calls'."
        waiting = [call["id"] for call in calls]
        if len(set(waiting)) < len(waiting) or not all(0 < len(id) <= 40 for id in waiting):
            return "Tool call ids must be unique, and 1 to 40 characters long."
        names += [call["function"]["name"] for call in calls]
    if waiting:
        return f"These tool calls have no result: {', '.join(waiting)}."
    if bad := [name for name in names if not TOOL_NAME.fullmatch(name)]:
        return f"Invalid tool name {bad[0]!r}."
    return None


def within_limit(reply, body):
    """The reply as far as the output limit lets it go, and its output tokens."""
    limit = body.get("max_completion_tokens") or body.get("max_tokens") or float("inf")
    tokens = max(1, (len(reply.text) + len(reply.reasoning) + len(str(reply.calls or ""))) // 4)
    if tokens <= limit:
        return reply, tokens, limit
    text = reply.text[: max(0, limit * 4 - len(reply.reasoning))]
    return replace(reply, text=text, calls=[], finish="length"), limit, limit


class FakeModel:
    """Answers from `script`, then with `respond(body)`. A reply is a str or a Reply."""

    def __init__(self):
        self.url = ""
        self.requests = []
        self.headers = []  # Of each request.
        self.paths = []  # Of each request, with its query.
        self.refused = []  # The reason for each request that the real API would refuse.
        self.script = []
        self.respond = lambda body: "Done."
        self.active = 0  # Requests whose client is still listening.
        self.connections = set()
        self._ids = itertools.count(1)

    def routes(self):
        return [web.post("/{base:.*}chat/completions", self.chat)]

    async def __aenter__(self):
        app = web.Application(client_max_size=64 << 20)
        app.add_routes(self.routes())
        self._runner, root = await serve(app)
        self.url = f"{root}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def chat(self, request):
        return await self.serve(request, chat_problem, self.chat_events)

    async def serve(self, request, problem_of, events_of):
        """Check a request and stream its reply. `events_of` gives a start, a middle and an end."""
        raw = await request.read()
        body = json.loads(raw)
        self.requests.append(body)
        self.headers.append(request.headers)
        self.paths.append(request.path_qs)
        self.connections.add(request.transport.get_extra_info("peername"))
        if problem := problem_of(body):
            self.refused.append(problem)
            error = {"message": problem, "type": "invalid_request_error"}
            return web.json_response({"error": error}, status=400)
        self.active += 1
        try:
            reply = self.script.pop(0) if self.script else self.respond(body)
            reply = await reply if inspect.isawaitable(reply) else reply
            reply = Reply(reply) if isinstance(reply, str) else reply
            if reply.status != 200:
                return await self._fail(reply)
            return await self._stream(request, reply, *events_of(reply, body, len(raw) // 4))
        finally:
            self.active -= 1

    async def _fail(self, reply):
        await asyncio.sleep(reply.delay)
        if reply.hold:
            await reply.hold.wait()
        error = reply.error_body or {"error": {"message": "The request failed.", "type": "error"}}
        if isinstance(error, str):
            return web.Response(text=error, status=reply.status, headers=reply.headers)
        return web.json_response(error, status=reply.status, headers=reply.headers)

    async def _stream(self, request, reply, start, middle, end):
        headers = {"Content-Type": "text/event-stream"} | (reply.headers or {})
        response = web.StreamResponse(headers=headers)
        try:
            await response.prepare(request)
            await response.write(start)
            for chunk in middle:
                if reply.delay:
                    await asyncio.sleep(reply.delay / len(middle))
                await response.write(chunk)
            if not middle:
                await asyncio.sleep(reply.delay)
            if reply.hold:
                await reply.hold.wait()
            if reply.cut:
                request.transport.close()
            elif reply.error_body:
                await response.write_eof(b"event: error\n" + event(reply.error_body))
            else:
                await response.write_eof(b"" if reply.finish == "" else end)
        except ConnectionError:
            pass  # The client stopped listening.
        return response

    def chat_events(self, reply, body, input_tokens):
        reply, output_tokens, limit = within_limit(reply, body)
        head = {
            "id": f"chatcmpl-{next(self._ids)}",
            "object": "chat.completion.chunk",
            "created": 1_800_000_000,
            "model": reply.model or body["model"],
        }

        def chunk(delta, finish=None):
            return event(
                head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
            )

        deltas = self.reasoning_deltas(reply, body)
        deltas += [{"content": piece} for piece in pieces(reply.text)]
        for index, (name, arguments) in enumerate(reply.calls):
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            deltas += [{"tool_calls": [call]} for call in self.call_deltas(index, name, text)]
        end = chunk({}, reply.finish or ("tool_calls" if reply.calls else "stop"))
        if reply.usage is not False:
            usage = reply.usage or (input_tokens, output_tokens)
            if not isinstance(usage, dict):
                usage = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
            sent, got = usage.get("prompt_tokens", 0), min(usage.get("completion_tokens", 0), limit)
            counts = {"prompt_tokens": sent, "completion_tokens": got, "total_tokens": sent + got}
            end += self.usage_event(head, usage | counts, body)
        start = chunk({"role": "assistant", "content": ""})
        return start, [chunk(delta) for delta in deltas], end + b"data: [DONE]\n\n"

    def reasoning_deltas(self, reply, body):
        return [{"reasoning_content": piece} for piece in pieces(reply.reasoning, 2)]

    def call_deltas(self, index, name, arguments):
        first = {
            "index": index,
            "id": f"call_{next(self._ids)}",
            "type": "function",
            "function": {"name": name, "arguments": ""},
        }
        rest = [{"index": index, "function": {"arguments": p}} for p in pieces(arguments, 2)]
        return [first, *rest]

    def usage_event(self, head, usage, body):
        asked = body.get("stream_options", {}).get("include_usage")
        return event(head | {"choices": [], "usage": usage}) if asked else b""
