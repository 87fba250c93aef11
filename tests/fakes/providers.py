"""FakeModel, also speaking the APIs of Anthropic, Gemini, Ollama and OpenAI's Responses."""

import json
import re
from dataclasses import dataclass

from aiohttp import web

from tests.fakes.model import TOOL_NAME, FakeModel, Reply, event, pieces, within_limit

SIGNATURE = "c2lnbmVkLWJ5LXRoZS1wcm92aWRlcg=="
CACHED = 40  # Input tokens that each answer says came from the cache.


def typed(kind, **data):
    return f"event: {kind}\n".encode() + event({"type": kind, **data})


def raw(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def anthropic_problem(body):
    if json.dumps(body).count('"cache_control"') > 4:
        return "A maximum of 4 blocks with cache_control may be provided."
    if body.get("thinking", {}).get("budget_tokens", 0) >= body["max_tokens"]:
        return "`max_tokens` must be greater than `thinking.budget_tokens`."
    waiting = set()
    for message in body["messages"]:
        blocks = message["content"]
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        if not blocks or any(b["type"] == "text" and not b["text"].strip() for b in blocks):
            return "Text content blocks must be non-empty."
        if any(b["type"] == "thinking" and b["signature"] != SIGNATURE for b in blocks):
            return "Invalid `signature` in `thinking` block."
        if {b.get("tool_use_id") for b in blocks[: len(waiting)]} != waiting:
            return "`tool_use` ids were found without `tool_result` blocks immediately after."
        waiting = {b["id"] for b in blocks if b["type"] == "tool_use"}
        if not all(re.fullmatch(r"[a-zA-Z0-9_-]+", call_id) for call_id in waiting):
            return "`tool_use.id` should match the pattern."
    return None


def responses_problem(body):
    calls, results = (
        sorted(item["call_id"] for item in body["input"] if item.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    if any(i.get("type") == "reasoning" and not i.get("encrypted_content") for i in body["input"]):
        return "Items are not persisted when `store` is set to false."
    return None if calls == results else "No tool output found for a function call."


def gateway_problem(body):
    """One that knows nothing but messages and function calls."""
    kinds = {part.get("type") for part in (*body.get("tools", ()), *body["input"])}
    known = {None, "function", "message", "reasoning", "function_call", "function_call_output"}
    names = [part["name"] for part in (*body.get("tools", ()), *body["input"]) if "name" in part]
    if kinds - known or any("namespace" in item for item in body["input"]):
        return f"Unknown type or field: {kinds - known or 'namespace'}."
    return responses_problem(body) if all(map(TOOL_NAME.fullmatch, names)) else "Invalid name."


@dataclass
class Free:
    """In place of a call's arguments: the text for a tool that takes no JSON."""

    text: str


@dataclass
class Phased(Reply):
    phase: str | None = None


def gemini_problem(body):
    parts = [part for content in body["contents"] for part in content["parts"]]
    calls, results = (sum(key in p for p in parts) for key in ("functionCall", "functionResponse"))
    return None if calls == results else "Function responses must match function calls."


class FakeProviders(FakeModel):
    def __init__(self):
        super().__init__()
        self.ollama = {"show": {"capabilities": ["tools", "thinking"]}, "ps": {}, "tags": {}}

    @property
    def env(self):
        """Settings that send every provider here."""
        root = self.url.removesuffix("/v1")
        env = {"AZURE_OPENAI_ENDPOINT": root, "OLLAMA_CLOUD_BASE_URL": root}
        env |= {f"{name}_BASE_URL": root for name in ("ANTHROPIC", "GEMINI", "GROQ", "OLLAMA")}
        for name in ("OPENAI", "AI_GATEWAY", "OPENROUTER", "COMPATIBLE"):
            env[f"{name}_BASE_URL"] = f"{root}/{name.lower()}/v1"
        names = [name.removesuffix("_BASE_URL").removesuffix("_ENDPOINT") for name in env]
        return env | {f"{name}_API_KEY": f"secret-{name.lower()}" for name in names}

    def routes(self):
        def serving(problem_of, events_of):
            async def handle(request):
                return await self.serve(request, problem_of, events_of)

            return handle

        return [
            *super().routes(),
            web.post("/v1/messages", serving(anthropic_problem, self.anthropic_events)),
            web.post("/openai/v1/responses", serving(responses_problem, self.responses_events)),
            web.post("/own/{base:.*}responses", serving(responses_problem, self.responses_events)),
            web.post("/{base:.*}responses", serving(gateway_problem, self.responses_events)),
            web.post("/{base:.+}/messages", serving(anthropic_problem, self.anthropic_events)),
            web.post("/v1beta/models/{model}", serving(gemini_problem, self.gemini_events)),
            web.route("*", "/api/{what}", self.ollama_api),
        ]

    async def ollama_api(self, request):
        return web.json_response(self.ollama[request.match_info["what"]])

    def reasoning_deltas(self, reply, body):
        thoughts = pieces(reply.reasoning, 2)
        if not re.match("/(openrouter|ai_gateway)/", self.paths[-1]):
            return [{"reasoning": thought} for thought in thoughts]
        block = {"type": "reasoning.text", "index": 0}
        deltas = [{"reasoning": t, "reasoning_details": [block | {"text": t}]} for t in thoughts]
        return deltas and [*deltas, {"reasoning_details": [block | {"signature": SIGNATURE}]}]

    def call_deltas(self, index, name, arguments):
        deltas = super().call_deltas(index, name, arguments)
        if "/v1/chat" in self.paths[-1] and "stream_options" not in self.requests[-1]:
            return [deltas[0] | {"function": {"name": name, "arguments": arguments}}]  # Groq.
        return deltas

    def usage_event(self, head, usage, body):
        usage = {"prompt_tokens_details": {"cached_tokens": CACHED}} | usage
        groq = event(head | {"choices": [], "x_groq": {"id": "req_1", "usage": usage}})
        return super().usage_event(head, usage, body) or groq

    def anthropic_events(self, reply, body, input_tokens):
        reply, output_tokens, _ = within_limit(reply, body)
        sent, got = reply.usage or (input_tokens, output_tokens)
        blocks = []
        if reply.reasoning:
            deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(reply.reasoning)]
            deltas.append({"type": "signature_delta", "signature": SIGNATURE})
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if reply.text:
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(reply.text)]
            blocks.append(({"type": "text", "text": ""}, deltas))
        for name, arguments in reply.calls:
            call = {"type": "tool_use", "id": f"toolu_0000{next(self._ids)}", "name": name}
            deltas = [
                {"type": "input_json_delta", "partial_json": p} for p in pieces(raw(arguments))
            ]
            blocks.append((call | {"input": {}}, deltas))
        middle = []
        for index, (block, deltas) in enumerate(blocks):
            middle.append(typed("content_block_start", index=index, content_block=block))
            middle += [typed("content_block_delta", index=index, delta=delta) for delta in deltas]
            middle.append(typed("content_block_stop", index=index))
        usage = {"input_tokens": sent - CACHED, "cache_read_input_tokens": CACHED}
        message = {"id": f"msg_{next(self._ids)}", "type": "message", "role": "assistant"}
        message |= {"content": []}
        message |= {"model": reply.model or body["model"], "usage": usage | {"output_tokens": 1}}
        stop = {"length": "max_tokens", "content_filter": "refusal"}.get(reply.finish)
        delta = {"stop_reason": stop or ("tool_use" if reply.calls else "end_turn")}
        end = typed("message_delta", delta=delta, usage={"output_tokens": got})
        return typed("message_start", message=message), middle, end + typed("message_stop")

    def responses_events(self, reply, body, input_tokens):
        sent, got = reply.usage or (input_tokens, 1)
        middle, output = [], []

        def add(item, done, kind="", text=""):
            at = {"output_index": len(output), "sequence_number": 0}
            middle.append(typed("response.output_item.added", item=item, **at))
            where = {"item_id": item["id"], "content_index": 0, "summary_index": 0, "logprobs": []}
            middle.extend(
                typed(f"response.{kind}.delta", delta=p, **where, **at) for p in pieces(text)
            )
            middle.append(typed("response.output_item.done", item=item | done, **at))
            output.append(item | done)

        if reply.reasoning:
            item = {"type": "reasoning", "id": f"rs_{next(self._ids)}", "summary": []}
            add(item, {"encrypted_content": SIGNATURE})
        if reply.text:
            item = {"type": "message", "id": f"msg_{next(self._ids)}", "role": "assistant"}
            item |= {"phase": reply.phase} if isinstance(reply, Phased) else {}
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            add(item | {"content": []}, {"content": content}, "output_text", reply.text)
        for name, arguments in reply.calls:
            number, (namespace, _, name) = next(self._ids), name.rpartition(".")
            item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_0000{number}"}
            item |= {"name": name} | ({"namespace": namespace} if namespace else {})
            if isinstance(arguments, Free):
                item |= {"type": "custom_tool_call", "input": ""}
                add(item, {"input": arguments.text}, "custom_tool_call_input", arguments.text)
            else:
                text = raw(arguments)
                add(item | {"arguments": ""}, {"arguments": text}, "function_call_arguments", text)
        head = {"id": "resp_1", "object": "response", "created_at": 1_800_000_000, "output": []}
        head |= {"model": reply.model or body["model"], "status": "in_progress"}
        usage = {"input_tokens": sent, "output_tokens": got, "total_tokens": sent + got}
        usage |= {"input_tokens_details": {"cached_tokens": CACHED}}
        reason = {"length": "max_output_tokens"}.get(reply.finish, reply.finish)
        status = "incomplete" if reason else "completed"
        last = head | {"status": status, "usage": usage, "output": output}
        last |= {"incomplete_details": {"reason": reason}} if reason else {}
        end = typed(f"response.{status}", response=last)
        return typed("response.created", response=head), middle, end

    def gemini_events(self, reply, body, input_tokens):
        sent, got = reply.usage or (input_tokens, 1)
        head = {"modelVersion": reply.model or re.search("models/(.*):", self.paths[-1])[1]}
        parts = [{"text": piece} for piece in pieces(reply.text)]
        parts += [{"functionCall": {"name": name, "args": args}} for name, args in reply.calls]
        if reply.reasoning:
            parts[-len(reply.calls) or -1]["thoughtSignature"] = SIGNATURE
            parts.insert(0, {"text": reply.reasoning, "thought": True})

        def chunk(parts, usage=None, **candidate):
            candidate["content"] = {"role": "model", "parts": parts}
            return event(head | {"candidates": [candidate], "usageMetadata": usage or {}})

        usage = {"promptTokenCount": sent, "cachedContentTokenCount": CACHED}
        usage |= {"candidatesTokenCount": 1, "thoughtsTokenCount": got - 1}
        finish = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}.get(reply.finish, "STOP")
        return b"", [chunk([part]) for part in parts], chunk([], usage, finishReason=finish)
