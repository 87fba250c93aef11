"""The two APIs that agents speak, as far as the proxy must understand them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import orjson

from tagmate.backends.counts import anthropic_usage, openai_usage
from tagmate.coding.connections import Upstream
from tagmate.core import tokens
from tagmate.core.model import Prompt, Usage

Json = dict[str, Any]

_IMAGE = 5000  # Tokens, at most.
_DOCUMENT = 400_000  # A hundred dense pages, each as text and as an image.
_LEAST_THINKING = 1024
# With these, a provider or gateway would pick another model or price, or search the web.
_ROUTING = ("fallbacks", "models", "route", "provider", "providerOptions", "preset", "plugins")


class Refused(Exception):
    """The proxy does not pass this request on."""


@dataclass(slots=True)
class Tally:
    """An answer, as far as it has come."""

    counts: dict[str, Any] = field(default_factory=dict)
    spoke: bool = False  # It has text for a person.
    finished: bool = False
    truncated: bool = False
    error: Any = None
    model: str = ""


class Wire(ABC):
    paths: ClassVar[tuple[str, ...]]
    own_tools: ClassVar[tuple[str | None, ...]]  # Types that the agent runs, not the provider.
    # These bring in text that can't be counted, or have the provider reach out or go on alone.
    forbidden: ClassVar[tuple[str, ...]]

    def screen(self, body: Json, upstream: Upstream) -> tuple[int, int]:
        """Take out what would get around the sandbox or a cap. Gives the most and likely input."""
        if key := next((key for key in self.forbidden if body.get(key)), None):
            raise Refused(f"`{key}` can't be used here.")
        kept = (*self.own_tools, *upstream.hosted)
        for part in (body, *(body.get("input") or ())):  # Codex also lists tools in its input.
            if isinstance(part, dict) and part.get("tools"):
                part["tools"] = [tool for tool in part["tools"] if tool.get("type") in kept]
        fast = ("speed", "service_tier") if upstream.surcharge == 1 else ()
        for key in (*_ROUTING, "web_search_options", *fast):
            body.pop(key, None)
        files: list[int] = []
        text = orjson.dumps(_without_files(body, files)).decode()
        most = tokens.most_input(Prompt(text, ())) + 1000  # Providers explain tool use.
        return most + sum(files), tokens.likely(text) + sum(files) // 3

    @abstractmethod
    def wanted_output(self, body: Json) -> int: ...

    @abstractmethod
    def limited(self, path: str, body: Json, output: int) -> Json: ...

    @abstractmethod
    def read(self, event: Json, tally: Tally) -> Iterator[str]:
        """Take in a stream's event, or a whole answer. Yields what the model wrote in it."""

    @abstractmethod
    def usage(self, tally: Tally) -> Usage: ...


class Messages(Wire):
    paths = ("/messages",)
    own_tools = (None, "custom")
    forbidden = ("mcp_servers", "container")

    def wanted_output(self, body: Json) -> int:
        return int(body["max_tokens"])

    def limited(self, path: str, body: Json, output: int) -> Json:
        body = body | {"max_tokens": output}
        if (body.get("thinking") or {}).get("budget_tokens", 0) >= output:
            budget = output * 3 // 4
            fitting = body["thinking"] | {"budget_tokens": budget}
            body["thinking"] = fitting if budget >= _LEAST_THINKING else {"type": "disabled"}
            if budget < _LEAST_THINKING:
                body.pop("context_management", None)  # Its rules for thinking need thinking.
        return body

    def read(self, event: Json, tally: Tally) -> Iterator[str]:
        kind, delta = event.get("type"), event.get("delta") or {}
        counts = (event.get("message") or event).get("usage") or {}
        tally.counts |= {name: count for name, count in counts.items() if count}
        tally.truncated |= (delta or event).get("stop_reason") == "max_tokens"
        tally.finished |= kind in ("message_stop", "message")
        if kind == "error":
            tally.error = event
        elif kind in ("content_block_start", "content_block_delta"):
            tally.spoke |= bool(delta.get("text"))
            yield str(delta.get("text") or delta.get("thinking") or delta.get("partial_json") or "")
        elif kind == "message":
            tally.spoke = any(block.get("text") for block in event.get("content", ()))

    def usage(self, tally: Tally) -> Usage:
        return anthropic_usage(tally.counts)


class Responses(Wire):
    paths = ("/responses", "/responses/compact")
    own_tools = ("function", "custom", "namespace", "local_shell", "apply_patch", "tool_search")
    forbidden = ("previous_response_id", "conversation", "prompt", "background")

    def wanted_output(self, body: Json) -> int:
        return int(body.get("max_output_tokens") or 64_000)

    def limited(self, path: str, body: Json, output: int) -> Json:
        """Compaction takes no limit."""
        return body | {"max_output_tokens": output} if path == "/responses" else body

    def read(self, event: Json, tally: Tally) -> Iterator[str]:
        kind = event.get("type") or ""
        response = event.get("response") or event
        tally.counts |= response.get("usage") or {}
        tally.model = str(response.get("model") or tally.model)[:200]
        if kind in ("error", "response.failed"):
            tally.error = response.get("error") or event
        elif kind in ("response.completed", "response.incomplete") or "output" in event:
            tally.finished = True
            reason = (response.get("incomplete_details") or {}).get("reason")
            tally.truncated = reason == "max_output_tokens"
        elif kind.endswith((".delta", ".added")):
            tally.spoke |= kind == "response.output_text.delta"
            yield str(event.get("delta") or "")

    def usage(self, tally: Tally) -> Usage:
        return openai_usage(tally.counts)


WIRES = {"messages": Messages(), "responses": Responses()}


def _without_files(value: Any, files: list[int]) -> Any:
    """A copy for counting. Each image or document in it adds its most tokens to `files`."""
    if isinstance(value, list):
        return [_without_files(item, files) for item in value]
    if not isinstance(value, dict):
        return value
    kind = value.get("type")
    if isinstance(cache := value.get("cache_control"), dict):
        cache.pop("ttl", None)  # A longer life costs more than the rate that we know.
    if kind == "base64" and "data" in value:
        image = str(value.get("media_type")).startswith("image/")
        files.append(_IMAGE if image else min(len(value["data"]) * 10, _DOCUMENT))
        return None
    if kind in ("input_image", "input_file"):
        if not str(value.get("image_url") or value.get("file_data")).startswith("data:"):
            raise Refused("Files must be sent with the request.")
        files.append(_IMAGE if kind == "input_image" else _DOCUMENT)
    if kind in ("url", "file", "mcp", "item_reference") or value.get("file_url"):
        raise Refused("The provider may not be asked to fetch anything.")
    # What a tool takes is the tool's own business, whatever it looks like.
    plain = ("input_schema", "parameters", "schema", *["input"] * (kind == "tool_use"))
    return {
        key: item if key in plain else _without_files(item, files)
        for key, item in value.items()
        if key not in ("image_url", "file_data") or kind not in ("input_image", "input_file")
    }
