"""A model request and its answer, in a form that no provider owns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

Thinking = Literal["off", "minimal", "low", "medium", "high", "xhigh"]


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]  # JSON Schema.


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, so possibly invalid.


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class Usage:
    input: int = 0  # All input, cached or not.
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float | None = None  # US dollars; None when the model has no known price.


@dataclass(frozen=True, slots=True)
class Rates:
    """US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    @classmethod
    def of(
        cls,
        input: float,
        output: float,
        cache_read: float | None = None,
        cache_write: float | None = None,
    ) -> "Rates":
        """Cached input with no rate of its own costs what other input does."""
        read, write = (input if rate is None else rate for rate in (cache_read, cache_write))
        return cls(input, output, read, write)

    def cost(self, used: Usage) -> float:
        fresh = max(used.input - used.cache_read - used.cache_write, 0)
        cached = used.cache_read * self.cache_read + used.cache_write * self.cache_write
        return (fresh * self.input + cached + used.output * self.output) / 10**6


@dataclass(frozen=True, slots=True)
class Said:
    """Input for the model to read."""

    text: str
    images: tuple[Image, ...] = ()
    cache: bool = False  # Later prompts are likely to repeat everything up to here.


@dataclass(frozen=True, slots=True)
class Response:
    text: str
    calls: tuple[ToolCall, ...] = ()
    model: str = ""  # The model that the provider says it used.
    usage: Usage = Usage()
    thinking: Thinking | None = None  # The level that was really applied.
    truncated: bool = False  # It ran into the output limit.
    native: str = ""  # Reasoning blocks and signatures, which only their own provider gets back.


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    name: str
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()


Item = Said | Response | ToolResult


@dataclass(frozen=True, slots=True)
class Prompt:
    """Ordered from the most to the least stable. Every call is followed by its result."""

    instructions: str
    items: tuple[Item, ...]
    tools: tuple[ToolSpec, ...] = ()
    thinking: Thinking | None = None  # None leaves it to the provider.
    max_output: int = 8192  # A hard limit, reasoning included: the meter reserves this much.


class Model(Protocol):
    @property
    def name(self) -> str:
        """As "provider/model"."""

    @property
    def context_window(self) -> int: ...

    @property
    def sees_images(self) -> bool: ...

    def output_limit(self, thinking: Thinking | None) -> int:
        """The `max_output` to ask for when no budget is tight."""

    def rates(self, input_tokens: int) -> Rates | None:
        """Its list price for a prompt of this size, if that is known."""

    async def request(self, prompt: Prompt, on_text: Callable[[str], None]) -> Response:
        """Make exactly one streamed request, with no retry. Raises ModelError.

        `on_text` gets each piece of the answer, and "" for any other sign of life.
        """


class Models(Protocol):
    async def get(self, name: str) -> Model:
        """Raises ConfigError, saying what to set, if the name or its credentials won't do."""

    def cheaper(self, name: str) -> str:
        """The same provider's model for background work; `name` itself if it has none."""

    async def close(self) -> None: ...


def level_used(wanted: Thinking | None, reported: Thinking | None) -> Thinking | None:
    """A model that was given a level and took none did not think. None is its own default."""
    return reported or ("off" if wanted else None)
