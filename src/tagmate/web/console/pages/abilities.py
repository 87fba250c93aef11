"""What a channel's teammate works with: its model, tools, connectors and sources."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from tagmate.commands import changes
from tagmate.commands.model import LEVELS
from tagmate.commands.tools import tool_meant, tools_here
from tagmate.config.channels import DEFAULT
from tagmate.config.policy import Llm, Rule
from tagmate.core.model import Thinking
from tagmate.tools.connectors import switches
from tagmate.tools.connectors.pool import Pool
from tagmate.tools.connectors.servers import offers
from tagmate.tools.sources import definitions, indexing
from tagmate.tools.sources.library import Library
from tagmate.web.console.desk import Desk, Done, Edit
from tagmate.web.console.gates import AdminScope
from tagmate.web.console.tabs import CHANNEL, admin_tab, policy_version

router = Desk("Model and tools")


@dataclass(frozen=True, slots=True)
class ModelChoice:
    version: str
    model: str | None  # Null where it is inherited.
    thinking: str | None
    inherited_model: str | None
    inherited_thinking: str | None
    offered: list[str]


@dataclass(frozen=True, slots=True)
class ToolRule:
    name: str
    description: str
    read_only: bool
    rule: str


@dataclass(frozen=True, slots=True)
class Tools:
    version: str
    tools: list[ToolRule]
    own: dict[str, str]  # This channel's rules, by name or pattern.


@dataclass(frozen=True, slots=True)
class Connector:
    name: str
    state: Literal["off", "starting", "ready", "down"]
    problem: str
    tools: int
    shared: bool  # It is offered to all channels.


@dataclass(frozen=True, slots=True)
class Connectors:
    version: str
    connectors: list[Connector]


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    kind: str
    files: int | None  # Null until it is indexed, and for one that MFS indexes.
    indexing: bool
    problems: list[str]


class NewModel(Edit):
    model: str | None = Field(None, max_length=300, description="Null inherits.")
    thinking: Thinking | None = Field(None, description="Null inherits.")


class NewRule(Edit):
    tool: str = Field(max_length=200, description="A name, or a pattern with `*`.")
    rule: Rule | None = Field(None, description="Null inherits.")


class Switch(Edit):
    on: bool


@admin_tab(router, "model", levels=LEVELS)
async def show_model(scope: AdminScope) -> ModelChoice:
    version, inherited = policy_version(scope), scope.services.files.load(DEFAULT).llm
    own = scope.config.own.sections.get("llm") or Llm()
    chosen = own.model, own.thinking, inherited.model, inherited.thinking
    return ModelChoice(version, *chosen, changes.offered_models(scope))


@router.action(f"{CHANNEL}/model")
async def set_model(scope: AdminScope, body: NewModel) -> Done:
    """What is left out stays as it is."""
    own, scope.seen = scope.config.own.sections.get("llm") or Llm(), body.seen
    if "model" in body.given and body.model != own.model:
        await changes.set_model(scope, body.model)
    if "thinking" in body.given and body.thinking != own.thinking:
        await changes.set_effort(scope, body.thinking)
    return Done(f"Saved. The model is {scope.config.llm.model}.")


@admin_tab(router, "tools")
async def list_tools(scope: AdminScope) -> Tools:
    version, config = policy_version(scope), scope.config
    tools = [
        ToolRule(t.name, t.spec.description, t.read_only, config.rule(t.name) or t.rule)
        for t in await tools_here(scope)
    ]
    return Tools(version, tools, dict(config.own.sections.get("tools", {})))


@router.action(f"{CHANNEL}/tools")
async def set_tool_rule(scope: AdminScope, body: NewRule) -> Done:
    tool = body.tool.lower()
    if tool not in scope.config.own.sections.get("tools", {}):
        tool = tool_meant(body.tool, [known.name for known in await tools_here(scope)])
    scope.seen = body.seen
    await changes.set_tool_rule(scope, tool, body.rule)
    return Done(f"`{tool}`: {body.rule or 'the inherited rule'}.")


@admin_tab(router, "connectors")
async def list_connectors(scope: AdminScope) -> Connectors:
    """Asking starts those that are on."""
    found, config = Connectors(policy_version(scope), []), scope.config
    links = scope.services.registry.parts[Pool].links(scope)
    for name, offer in offers(config, scope.channel.folder, scope.channel.shared).items():
        link, shared = links.get(name), offer.home == DEFAULT
        if link is None:
            connector = Connector(name, "off", "", 0, shared)
        elif link.problem:
            connector = Connector(name, "down", scope.services.clean(link.status), 0, shared)
        elif link.catalog is None:
            connector = Connector(name, "starting", "", 0, shared)
        else:
            connector = Connector(name, "ready", "", len(link.catalog.on_demand), shared)
        found.connectors.append(connector)
    return found


@router.action(f"{CHANNEL}/connectors/{{name}}")
async def switch_connector(scope: AdminScope, name: str, body: Switch) -> Done:
    scope.seen = body.seen
    pool = scope.services.registry.parts[Pool]
    await switches.switch(pool, scope, "allow" if body.on else "deny", name)
    return Done(f"Switched {'on' if body.on else 'off'}.")


@admin_tab(router, "sources")
async def list_sources(scope: AdminScope) -> list[Source]:
    library: Library = scope.services.registry.parts[Library]
    counts, found = await scope.db.read(indexing.counts, scope.channel_id), []
    for name, source in definitions.given(scope.config, scope.channel).items():
        problems = list(
            map(scope.services.clean, library.problems.get((scope.channel_id, name), ()))
        )
        busy = library.is_syncing(scope.channel_id, name)
        found.append(Source(name, source.kind, counts.get(name), busy, problems))
    return found


@router.action(f"{CHANNEL}/sources/refresh")
async def refresh_sources(scope: AdminScope) -> Done:
    scope.services.registry.parts[Library].refresh(scope)
    return Done("Fetching and indexing in the background.")
