"""The vendors' own APIs, through pydantic-ai: Anthropic, Gemini, Groq and OpenAI's Responses."""

from collections.abc import Awaitable, Callable
from typing import Any

import httpx2
import pydantic_ai
from pydantic_ai import messages as ai
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from tagmate.core.model import Prompt, Response, Usage
from tagmate.models.base import Answer, Connected, Traits
from tagmate.models.catalog import Route
from tagmate.models.transport import (
    PLACEHOLDER_KEY,
    client_options,
    closing_responses,
    openai_address,
    sdk_options,
)
from tagmate.models.vendor_messages import (
    read_parts,
    starts_paragraph,
    stored_blocks,
    vendor_messages,
)

Close = Callable[[], Awaitable[None]]


class VendorModel(Connected):
    api = "vendor"

    def __init__(self, route: Route, traits: Traits, model: Model[Any], close: Close) -> None:
        if model.profile.get("thinking_always_enabled"):  # As when a retired name is rerouted.
            traits = traits.thinking(*(level for level in traits.levels if level != "off"))
        super().__init__(route, traits)
        self._model = model
        self._close = close
        self._profile: dict[str, Any] = dict(model.profile)

    async def close(self) -> None:
        await self._close()

    async def stream(self, prompt: Prompt, answer: Answer, on_text: Callable[[str], None]) -> None:
        settings: Any = {"max_tokens": prompt.max_output}
        anthropic = self.route.provider == "anthropic"
        thinks = not anthropic or self._set_anthropic_thinking(prompt, answer, settings)
        if answer.level:
            settings["thinking"] = answer.level != "off" and answer.level
        owner = self.owner if thinks else ""
        messages = vendor_messages(prompt, owner, self._model.system, mark_cache=anthropic)
        tools = [
            # Strict mode would rewrite the schemas, and refuses many that connectors bring.
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=dict(tool.parameters),
                strict=False,
            )
            for tool in prompt.tools
        ]
        parameters = ModelRequestParameters(function_tools=tools)
        async with (
            closing_responses(),
            self._model.request_stream(messages, settings, parameters) as events,
        ):
            answer.started = True
            pieces: list[str] = []
            async for event in events:
                if piece := _piece(event, pieces):
                    pieces.append(piece)
                on_text(piece)
        response = events.get()
        read_parts(response.parts, answer)
        used = response.usage
        answer.usage = Usage(
            used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens
        )
        answer.model, answer.finish = response.model_name or "", response.finish_reason

    def _set_anthropic_thinking(self, prompt: Prompt, answer: Answer, settings: Any) -> bool:
        """Whether the model will think, and so wants its earlier reasoning."""
        if self.traits.budgets and answer.level and self._turn_began_unsigned(prompt):
            answer.level = "off"  # With a budget, thinking can't start in the middle of a turn.
        by_default = bool(self._profile.get("thinking_enabled_by_default"))
        thinks = answer.level != "off" if answer.level else by_default
        if thinks and self._profile.get("anthropic_binds_thinking_blocks"):
            # These models tie reasoning to the prompt before it, which an edit in the chat changes.
            stale = {"prefix_mismatch_behavior": "drop_block"}
            settings["anthropic_thinking"] = {"type": "adaptive", "block_binding": stale}
            settings["anthropic_betas"] = ["thinking-binding-controls-2026-08-01"]
        return thinks

    def _turn_began_unsigned(self, prompt: Prompt) -> bool:
        first = None
        for item in prompt.items:
            if isinstance(item, Response):
                first = (first or item) if item.calls else None
        return first is not None and not stored_blocks(self.owner, first)


def _piece(event: object, earlier: list[str]) -> str:
    if isinstance(event, ai.PartDeltaEvent) and isinstance(event.delta, ai.TextPartDelta):
        return event.delta.content_delta
    if isinstance(event, ai.PartStartEvent) and isinstance(event.part, ai.TextPart):
        return ("\n\n" if starts_paragraph(event.part, earlier) else "") + event.part.content
    return ""


def connect_vendor(route: Route, traits: Traits) -> VendorModel:
    pydantic_ai.BANNER_ENABLED = False  # The banner is also what checks online for updates.
    connect = {"anthropic": _anthropic, "gemini": _gemini, "groq": _groq}
    return VendorModel(route, traits, *connect.get(route.provider, _responses)(route))


def _anthropic(route: Route) -> tuple[Model[Any], Close]:
    import anthropic
    from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
    from pydantic_ai.providers.anthropic import AnthropicProvider

    http = anthropic.DefaultAioHttpClient(**client_options(route, httpx2))
    client = anthropic.AsyncAnthropic(**sdk_options(route.url, http))
    cache = AnthropicModelSettings(anthropic_cache_instructions=True, anthropic_cache_messages=True)
    provider = AnthropicProvider(anthropic_client=client)
    return AnthropicModel(route.model, provider=provider, settings=cache), client.close


def _gemini(route: Route) -> tuple[Model[Any], Close]:
    from google import genai
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    http = httpx2.AsyncClient(**client_options(route, httpx2))
    options = genai.types.HttpOptions(
        base_url=route.url, api_version="v1beta", httpx_async_client=http
    )
    client = genai.Client(vertexai=False, api_key=PLACEHOLDER_KEY, http_options=options)
    return GoogleModel(route.model, provider=GoogleProvider(client=client)), http.aclose


def _groq(route: Route) -> tuple[Model[Any], Close]:
    import groq
    import httpx
    from pydantic_ai.models.groq import GroqModel
    from pydantic_ai.providers.groq import GroqProvider

    http = httpx.AsyncClient(**client_options(route, httpx))
    client = groq.AsyncGroq(**sdk_options(route.url, http))
    return GroqModel(route.model, provider=GroqProvider(groq_client=client)), client.close


def _responses(route: Route) -> tuple[Model[Any], Close]:
    import openai
    from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers.openai import OpenAIProvider

    url, query = openai_address(route)
    http = openai.DefaultAioHttpClient(**client_options(route, httpx2))
    client = openai.AsyncOpenAI(**sdk_options(url, http), default_query=query)
    provider = OpenAIProvider(openai_client=client)
    settings = OpenAIResponsesModelSettings(openai_store=False)
    return OpenAIResponsesModel(route.model, provider=provider, settings=settings), client.close
