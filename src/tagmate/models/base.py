"""What every model does around its one request, whichever API it speaks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from tagmate.core.errors import ModelError, TagmateError
from tagmate.core.model import Prompt, Rates, Response, Thinking, ToolCall, Usage
from tagmate.models import failures, history
from tagmate.models.catalog import Route

LEVELS: tuple[Thinking, ...] = get_args(Thinking)
DEFAULT_CONTEXT = 128_000
ANSWER_TOKENS = 8192
THINKING_ROOM = {"minimal": 1024, "low": 4096, "medium": 12_288, "high": 24_576, "xhigh": 49_152}


@dataclass(frozen=True, slots=True)
class Traits:
    context: int = DEFAULT_CONTEXT
    most_output: int = 64_000
    images: bool = False
    tools: bool = True
    levels: tuple[Thinking, ...] = ()  # From the least to the most.
    budgets: Mapping[str, int] = field(default_factory=dict)  # Where a level is a token count.
    unsure: bool = False  # It takes a level, but may have no use for one.
    rates: Callable[[int], Rates | None] = lambda input_tokens: None

    def thinking(self, *levels: Thinking) -> "Traits":
        return replace(self, levels=levels)

    def level_for(self, wanted: Thinking | None, max_output: int) -> Thinking | None:
        """The nearest level that the model has, and that leaves room for an answer."""
        if wanted is None or not self.levels:
            return None
        fitting = [x for x in self.levels if self.budgets.get(x, 0) <= max_output * 3 // 4]
        return min(
            [x for x in fitting if x != "off" or wanted == "off"] or self.levels[:1],
            key=lambda level: abs(LEVELS.index(level) - LEVELS.index(wanted)),
        )


@dataclass(slots=True)
class Answer:
    """A stream, as far as it has come."""

    level: Thinking | None
    started: bool = False
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    finish: str | None = None
    reasoned: bool = False
    native: Any = None


class Connected(ABC):
    api: str  # Reasoning goes back only through the API that it came from.

    def __init__(self, route: Route, traits: Traits) -> None:
        self.route = route
        self.traits = traits
        self.name = route.name
        self.context_window = route.context_tokens or traits.context
        self.sees_images = traits.images if route.sees_images is None else route.sees_images

    @property
    def owner(self) -> str:
        return f"{self.api}:{self.name}"

    def output_limit(self, thinking: Thinking | None) -> int:
        ceiling = min(self.traits.most_output, self.context_window // 4)
        # Left to itself, a model that can think often does.
        level = self.traits.level_for(
            thinking or (None if self.traits.unsure else "medium"), ceiling
        )
        return min(ANSWER_TOKENS + THINKING_ROOM.get(level or "", 0), ceiling)

    def rates(self, input_tokens: int) -> Rates | None:
        return self.traits.rates(input_tokens)

    async def request(self, prompt: Prompt, on_text: Callable[[str], None]) -> Response:
        limit = min(prompt.max_output, self.traits.most_output)
        sent = replace(
            prompt,
            instructions=history.encodable(prompt.instructions),
            items=history.portable(prompt.items, images=self.sees_images),
            tools=prompt.tools if self.traits.tools else (),
            max_output=limit,
        )
        answer = Answer(self.traits.level_for(prompt.thinking, limit))
        try:
            await self.stream(sent, answer, on_text)
        except TagmateError:
            raise
        except Exception as error:  # Each SDK has its own, and they may quote the key.
            raise failures.explain(error, self.route, started=answer.started) from None
        if answer.finish == "content_filter":
            raise failures.filtered(self.route, billed=True)
        if answer.finish in (None, "error"):
            message = f"{self.route.title} broke off its answer."
            raise ModelError(message, transient=True, billed=True)
        return self._response(answer, sent)

    def _response(self, answer: Answer, prompt: Prompt) -> Response:
        usage = answer.usage
        if usage.cost is None and usage.input and (rates := self.rates(usage.input)):
            usage = replace(usage, cost=rates.cost(usage))
        text = history.encodable(answer.text)
        calls = history.with_unique_ids(answer.calls, prompt.items)
        return Response(
            text,
            calls,
            model=history.encodable(answer.model) or self.route.model,
            usage=usage,
            thinking=None if self.traits.unsure and not answer.reasoned else answer.level,
            truncated=answer.finish == "length",
            native=history.pack(self.owner, text, len(calls), answer.native),
        )

    @abstractmethod
    async def stream(self, prompt: Prompt, answer: Answer, on_text: Callable[[str], None]) -> None:
        """Make the request, filling in `answer`."""

    @abstractmethod
    async def close(self) -> None: ...
