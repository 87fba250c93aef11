"""The `mcp` chat commands. They only switch what the operator has defined."""

from typing import Any

from tagmate.core.chat import Role
from tagmate.core.errors import TagmateError
from tagmate.runtime.context import Scope
from tagmate.tools.connectors.pool import Pool
from tagmate.tools.connectors.servers import offers, slug

_DOING = "switch connectors"


async def describe(pool: Pool, scope: Scope) -> str:
    links = await pool.settled(scope)
    lines = []
    for name in offers(scope.config, scope.channel.folder, scope.channel.shared):
        link = links.get(name)
        if link is None:
            state = f"off. A channel admin can say `mcp allow {name}`."
        elif link.status or link.catalog is None:
            state = f"on, but unavailable: {link.status}."
        else:
            count = sum(scope.config.rule(t.name) != "deny" for t in link.catalog.on_demand)
            state = f"on, with {count} tool{'s' * (count != 1)}."
        lines.append(f"- `{name}`: {state}")
    if not lines:
        return "This channel has no connectors. The operator can add MCP servers in `tools.toml`."
    return "\n".join(("Connectors in this channel:", *lines))


async def switch(pool: Pool, scope: Scope, action: str, server: str) -> str:
    scope.require(Role.ADMIN, _DOING)
    name, action = slug(server), "allow" if action.lower() in ("allow", "enable") else "deny"
    offered = offers(scope.config, scope.channel.folder, scope.channel.shared)
    if name not in offered:
        known = ", ".join(f"`{name}`" for name in offered) or "none"
        raise TagmateError(
            f"No connector of that name is offered here. Offered: {known}. "
            "Only the operator can add one."
        )

    def change(document: Any) -> None:
        table = document.setdefault(_key(document, "mcp"), {})
        table[_key(table, name)] = action

    await scope.change_policy(_DOING, change, server=name, to=action)
    return await describe(pool, scope)


async def reset(pool: Pool, scope: Scope) -> str:
    await scope.change_policy(_DOING, lambda file: file.pop(_key(file, "mcp"), None), to="reset")
    return await describe(pool, scope)


def _key(table: Any, name: str) -> str:
    """The key as the file spells it."""
    return next((key for key in table if slug(key) == name), name)
