"""`model` and `effort`."""

from typing import get_args

from tagmate.commands import changes
from tagmate.core.errors import TagmateError
from tagmate.core.model import Thinking
from tagmate.core.spelling import bare, code, nearly, phrase
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry

LEVELS: tuple[Thinking, ...] = get_args(Thinking)

# What tells "model gpt-4o" from "model churn".
_FAMILIES = (
    r"claude|sonnet|opus|haiku|gpt|chatgpt|o\d|gemini|gemma|llama|mistral|qwen|deepseek|grok|codex"
)
_NAME = rf"[\[<]?(?:[\w-]{{3,40}}/|{_FAMILIES})\S{{0,500}}"
_RESET = f"{nearly('reset')}|default"
_LEVEL = rf"{nearly(*LEVELS)}|none|on|min|med|max|maximum|minimum|x-high|\d{{1,3}}"


def describe(ctx: Context, key: str) -> str:
    """A setting's value, and where it comes from."""
    value = getattr(ctx.config.llm, key)
    if value is None:
        return "the model's default"
    own = getattr(ctx.config.own.sections.get("llm"), key, None)
    return f"{code(value)} ({'set for this channel' if own else 'inherited'})"


async def _show_model(ctx: Context) -> str:
    return (
        f"Model: {describe(ctx, 'model')}.\nOffered: {code(*changes.offered_models(ctx))}. "
        "A channel admin can switch with `model <name>`."
    )


async def _set_model(ctx: Context, name: str = "") -> str:
    await changes.set_model(ctx, bare(name) if name else None)
    return f"The model is now {describe(ctx, 'model')}."


async def _show_effort(ctx: Context) -> str:
    return f"Thinking effort: {describe(ctx, 'thinking')}.\nLevels: {code(*LEVELS)}."


async def _set_effort(ctx: Context, word: str = "") -> str:
    level = next((level for level in LEVELS if level == bare(word).lower()), None)
    if word and not level:
        raise TagmateError(f"{code(word)} is not a level. Choose from {code(*LEVELS)}.")
    await changes.set_effort(ctx, level)
    return f"Thinking effort is now {describe(ctx, 'thinking')}."


def register(registry: Registry) -> None:
    add = registry.command
    add(phrase("models?"), "model", "Show the model and those offered")(_show_model)
    add(phrase("models?", "list|status"), "", "")(_show_model)
    add(phrase("model", f"(?P<name>{_NAME})"), "model <name>", "Switch model (admins)")(_set_model)
    add(phrase("model", _RESET), "model reset", "Use the inherited model (admins)")(_set_model)
    add(phrase("effort"), "effort", "Show how hard the model thinks")(_show_effort)
    summary = f"Set it to {', '.join(LEVELS)} (admins)"
    add(phrase("effort", f"(?P<word>{_LEVEL})"), "effort <level>", summary)(_set_effort)
    add(phrase("effort", _RESET), "effort reset", "Use the inherited effort (admins)")(_set_effort)
