"""Chat Completions, for Ollama, Azure, the gateways and every compatible server.

Typed requests and chunks, in OpenAI's SDK and again in pydantic-ai, would be most of a turn's CPU.
"""

from collections.abc import Callable
from typing import Any

import orjson

from tagmate.core.model import Prompt, ToolCall, Usage
from tagmate.models.base import Answer, Connected, Traits
from tagmate.models.catalog import GATEWAYS, Route
from tagmate.models.chat_messages import Json, chat_messages
from tagmate.models.endpoint import Endpoint, read_events
from tagmate.models.think_tags import ThinkFilter
from tagmate.models.traits import is_openai_reasoner


class ChatModel(Connected):
    api = "chat"

    def __init__(self, route: Route, traits: Traits) -> None:
        super().__init__(route, traits)
        self._client = Endpoint(route)
        # OpenAI's reasoning models refuse the old name, and other servers ignore the new one.
        renamed = route.provider == "azure" or is_openai_reasoner(route.model)
        self._limit_name = "max_completion_tokens" if renamed else "max_tokens"

    async def close(self) -> None:
        await self._client.close()

    async def stream(self, prompt: Prompt, answer: Answer, on_text: Callable[[str], None]) -> None:
        reader = Reader(answer, self.route.provider)
        async with self._client.post("chat/completions", self._body(prompt, answer)) as response:
            answer.started = True
            await read_events(response, lambda chunk: on_text(reader.read(chunk)))
        if rest := reader.finish():
            on_text(rest)

    def _body(self, prompt: Prompt, answer: Answer) -> Json:
        provider, model = self.route.provider, self.route.model
        mark_cache = provider == "openrouter" and model.lstrip("~").startswith("anthropic/")
        body: Json = {
            "model": model,
            "messages": chat_messages(prompt, self.owner, mark_cache=mark_cache),
            "stream": True,
            "stream_options": {"include_usage": True},
            self._limit_name: prompt.max_output,
        }
        if prompt.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
        if answer.level:
            effort = "none" if answer.level == "off" else answer.level
            gateway = provider in GATEWAYS
            body |= {"reasoning": {"effort": effort}} if gateway else {"reasoning_effort": effort}
        if provider == "vercel":
            body["providerOptions"] = {"gateway": {"caching": "auto"}}
        return body


class Reader:
    """Puts an answer together from its chunks."""

    def __init__(self, answer: Answer, provider: str) -> None:
        self._answer = answer
        self._provider = provider
        self._filter = ThinkFilter()
        self._text: list[str] = []
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._calls: list[Json] = []
        self._call_at: dict[object, Json] = {}

    def read(self, chunk: Json) -> str:
        """The piece of the answer in this chunk."""
        answer = self._answer
        answer.model = str(chunk.get("model") or answer.model)
        if usage := chunk.get("usage"):
            self._read_usage(usage)
        if not (choices := chunk.get("choices")):
            return ""
        answer.finish = answer.finish or choices[0].get("finish_reason") or None
        delta = choices[0].get("delta") or {}
        for name in ("reasoning_content", "reasoning"):
            if isinstance(delta.get(name), str) and delta[name]:
                self._reasoning.setdefault(name, []).append(delta[name])
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        for call in delta.get("tool_calls") or ():
            self._read_call(call)
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, list):  # Mistral's form, in which reasoning is a kind of part.
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self._text.append(piece := self._filter.feed(content))
        return piece

    def finish(self) -> str:
        answer, rest = self._answer, self._filter.finish()
        answer.text = "".join(self._text) + rest
        answer.calls = [ToolCall(c["id"], c["name"], "".join(c["pieces"])) for c in self._calls]
        answer.reasoned |= bool(self._reasoning or self._details or self._filter.reasoned)
        native: Json = {
            f"extra_content_{index}": call["extra"]  # Gemini's signatures.
            for index, call in enumerate(self._calls)
            if call["extra"]
        }
        if self._details:
            native["reasoning_details"] = self._details
        elif self._calls:  # Unsigned reasoning is needed only to carry on after a tool call.
            native |= {name: "".join(pieces) for name, pieces in self._reasoning.items()}
        answer.native = native
        return rest

    def _read_call(self, delta: Json) -> None:
        function = delta.get("function") or {}
        call_id, name = str(delta.get("id") or ""), str(function.get("name") or "")
        call = self._call_at.get(delta.get("index"))
        # Some servers give every call the same index, or none.
        if call is None or (name and call["name"] and _is_whole(call, call_id)):
            call = {"id": "", "name": "", "pieces": [], "extra": None}
            self._call_at[delta.get("index")] = call
            self._calls.append(call)
        call["id"] = call["id"] or call_id
        call["name"] = call["name"] or name
        call["extra"] = delta.get("extra_content") or call["extra"]
        piece = function.get("arguments") or ""
        call["pieces"].append(piece if isinstance(piece, str) else orjson.dumps(piece).decode())

    def _read_detail(self, detail: Json) -> None:
        """A gateway's reasoning block comes in pieces, and must go back whole."""
        last = self._details[-1] if self._details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not (last and same) or "data" in detail or last.get("signature"):
            self._details.append(dict(detail))
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value

    def _read_usage(self, usage: Json) -> None:
        cached = usage.get("prompt_tokens_details") or {}
        reasoning = _count((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
        self._answer.reasoned |= reasoning > 0
        sent = _count(usage.get("prompt_tokens"))
        cost = usage.get("cost") if self._provider in GATEWAYS else None
        self._answer.usage = Usage(
            input=sent,
            # Some servers count reasoning in the total alone.
            output=max(
                _count(usage.get("completion_tokens")),
                _count(usage.get("total_tokens")) - sent if sent else 0,
            ),
            cache_read=_count(cached.get("cached_tokens")),
            cache_write=_count(cached.get("cache_write_tokens")),
            # With the user's own provider key, a gateway reports just its fee.
            cost=cost
            if isinstance(cost, float) and cost > 0 and not usage.get("is_byok")
            else None,
        )


def _is_whole(call: Json, next_id: str) -> bool:
    """Whether a delta that names a tool begins a new call, or only repeats this one's name."""
    if next_id and next_id != call["id"]:
        return True
    try:
        orjson.loads("".join(call["pieces"]))
    except orjson.JSONDecodeError:
        return False
    return True


def _count(value: Any) -> int:
    return max(0, int(value)) if isinstance(value, int | float) else 0
