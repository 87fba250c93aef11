"""What a model can do and what it costs, from the bundled price data and model profiles."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import TieredPrices

from tagmate.core.model import Rates, Thinking
from tagmate.models.base import DEFAULT_CONTEXT, LEVELS, Traits
from tagmate.models.catalog import GATEWAYS, Route

SIGHTED = (
    r"claude|gemini|gpt-4(o|\.|-turbo)|gpt-[5-9]|\bo[13](?!-mini)\b|\bo4|llama-?4|gemma-?[34]"
    r"|grok-4|vision|llava|pixtral|vl\b"
)
OUTPUT_LIMITS = {r"gpt-3|gpt-4(-|$)|gpt-4o-2024-05|claude-3-(haiku|opus)": 4096, "gpt-4o": 16_384}
GRADED: tuple[Thinking, ...] = ("low", "medium", "high")
# The budgets that pydantic-ai sends for each level.
GEMINI_BUDGETS = {"minimal": 512, "low": 2048, "medium": 8192, "high": 24_576}


def is_openai_reasoner(model: str) -> bool:
    return bool(re.match(r"gpt-[5-9]|o\d(-|$)", model))


def traits_of(route: Route) -> Traits:
    name = route.model.lower()
    traits = Traits(images=bool(re.search(SIGHTED, name)))
    for pattern, limit in OUTPUT_LIMITS.items():
        if re.search(pattern, name):
            traits = replace(traits, most_output=limit)
            break
    if listed := _listing(route):
        context = listed[1].context_window or DEFAULT_CONTEXT
        traits = replace(traits, context=context, rates=partial(_rates, listed[1]))
    if route.provider in GATEWAYS:
        return _gateway(route, traits)
    vendor = {"anthropic": _anthropic, "gemini": _gemini, "groq": _groq}.get(route.provider)
    return (vendor or _openai)(route.model, traits)


def _listing(route: Route) -> tuple[Any, Any] | None:
    places = [({"gemini": "google"}.get(route.provider, route.provider), route.model)]
    if route.provider in GATEWAYS:  # They pass on the maker's price.
        maker, _, model = route.model.partition("/")
        places.append((maker, model))
    for provider, model in places:
        try:
            return get_snapshot().find_provider_model(model, None, provider, None)
        except LookupError:
            continue
    return None


def listed_rates(route: Route, input_tokens: int = 0) -> Rates | None:
    return _rates(listed[1], input_tokens) if (listed := _listing(route)) else None


def _rates(model: Any, input_tokens: int) -> Rates | None:
    prices = vars(model.get_prices(datetime.now(UTC)))

    def rate(name: str) -> float | None:
        price = prices.get(f"{name}_mtok")
        if isinstance(price, TieredPrices):
            reached = [tier.price for tier in price.tiers if input_tokens > tier.start]
            price = reached[-1] if reached else price.base
        return None if price is None else float(price)

    if not (fresh := rate("input")):  # An entry without prices is unpriced, not free.
        return None
    return Rates.of(fresh, rate("output") or 0, rate("cache_read"), rate("cache_write"))


def _levels(profile: Mapping[str, Any], *levels: Thinking) -> tuple[Thinking, ...]:
    if not profile.get("supports_thinking"):
        return ()
    return levels if profile.get("thinking_always_enabled") else ("off", *levels)


def _openai(model: str, traits: Traits) -> Traits:
    if re.match(r"gpt-[34]|chatgpt-", model):
        return traits
    if not is_openai_reasoner(model):
        levels = GRADED if "gpt-oss" in model else ("off", *GRADED)
        return replace(traits, levels=levels, unsure=True)
    from pydantic_ai.profiles.openai import openai_model_profile

    profile: Mapping[str, Any] = openai_model_profile(model)
    if efforts := profile.get("openai_reasoning_efforts"):
        return traits.thinking(*(x for x in LEVELS if x.replace("off", "none") in efforts))
    minimal = profile.get("openai_supports_minimal_reasoning_effort", True)
    return traits.thinking(*_levels(profile, *LEVELS[1 if minimal else 2 :]))


def _anthropic(model: str, traits: Traits) -> Traits:
    from pydantic_ai.profiles import anthropic

    profile: Mapping[str, Any] = anthropic.anthropic_model_profile(model) or {}
    most = profile.get("anthropic_max_output_tokens") or traits.most_output
    traits = replace(traits, most_output=most)
    if profile.get("anthropic_supports_adaptive_thinking"):
        top = 6 if profile.get("anthropic_supports_xhigh_effort") else 5
        return traits.thinking(*_levels(profile, *LEVELS[2:top]))
    budgets = {str(level): size for level, size in anthropic.ANTHROPIC_THINKING_BUDGET_MAP.items()}
    return replace(traits, levels=_levels(profile, *LEVELS[1:]), budgets=budgets)


def _gemini(model: str, traits: Traits) -> Traits:
    from pydantic_ai.providers.google import GoogleProvider

    profile: Mapping[str, Any] = GoogleProvider.model_profile(model) or {}
    if not profile.get("google_supports_thinking_level"):
        return replace(traits, levels=_levels(profile, *LEVELS[1:5]), budgets=GEMINI_BUDGETS)
    minimal = profile.get("google_supports_minimal_thinking_level", True)
    named = profile.get("google_thinking_levels") or [x.upper() for x in LEVELS[2 - minimal : 5]]
    off = ["OFF"] if profile.get("google_disables_thinking_with_zero_budget") else []
    return traits.thinking(*(level for level in LEVELS if level.upper() in (*off, *named)))


def _groq(model: str, traits: Traits) -> Traits:
    from pydantic_ai.profiles.groq import groq_model_profile

    profile: Mapping[str, Any] = groq_model_profile(model)
    if profile.get("groq_supports_graded_reasoning_effort"):
        return traits.thinking(*GRADED)
    switch = profile.get("groq_supports_reasoning_disable")
    return replace(traits, most_output=16_384).thinking("off", "medium") if switch else traits


def _gateway(route: Route, traits: Traits) -> Traits:
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    # Both gateways name models alike, and OpenRouter's profiles know more.
    profile: Mapping[str, Any] = OpenRouterProvider.model_profile(route.model) or {}
    return replace(
        traits,
        images=profile.get("supports_image_input", traits.images),
        levels=_levels({**profile, "supports_thinking": True}, *GRADED),
        # Anthropic's smallest budget, which a gateway would otherwise put above the limit.
        budgets=dict.fromkeys(GRADED, 1024) if route.model.startswith("anthropic/") else {},
        unsure=True,
    )
