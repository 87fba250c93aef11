"""Fast mode: the same model, sooner, at a higher price."""

from tagmate.coding.definitions import connecting_for
from tagmate.config.editing import setting
from tagmate.core.chat import Role
from tagmate.core.errors import TagmateError
from tagmate.core.spelling import phrase
from tagmate.models.catalog import agent_of, split_name
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.plugins import Registry

_DOING = "switch fast mode"


def fast_price(scope: Scope) -> float | None:
    """What it multiplies prices by. None where the channel's model has no fast mode."""
    from tagmate.coding.connections import connect

    if not agent_of(model := scope.config.llm.model or ""):
        return None
    return connect(scope.services.settings, scope.config, *split_name(model)).fast_price


async def set_fast(scope: Scope, on: bool) -> None:
    scope.require(Role.ADMIN, _DOING)
    agent = agent_of(scope.config.llm.model)
    if not agent or (on and not fast_price(scope)):
        raise TagmateError(_not_offered(scope))
    await scope.change_policy(_DOING, setting(agent, {"fast": on}), agent=agent, fast=on)


def _not_offered(scope: Scope) -> str:
    return f"Fast mode is not offered for `{scope.config.llm.model}` here."


async def _fast(ctx: Context, word: str = "") -> str:
    if word:
        await set_fast(ctx, word.lower() == "on")
    if not (price := fast_price(ctx)):
        return _not_offered(ctx)
    if connecting_for(ctx.config, agent_of(ctx.config.llm.model)).fast:
        return f"Fast mode is on. Requests are counted at {price:g} times their usual price."
    return "Fast mode is off. A channel admin can say `fast on`."


def register(registry: Registry) -> None:
    fast = "fast(?: mode)?"
    registry.command(phrase(fast), "", "")(_fast)
    summary = "Switch a coding agent's fast mode (admins)"
    registry.command(phrase(fast, "(?P<word>on|off)"), "fast on|off", summary)(_fast)
