"""The native teammate hands one task to a coding agent."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Annotated

from pydantic import Field

from tagmate.coding.definitions import Repository, connecting_for, granted
from tagmate.config.channels import ChannelConfig
from tagmate.core.errors import NotAllowed, ToolError
from tagmate.models.catalog import AGENTS, agent_of
from tagmate.runtime import asking
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Kind, Registry
from tagmate.runtime.tool import Tool, from_function
from tagmate.store.runs import children_of

_KINDS = {agent: f"{agent.replace('-', '_')}_task" for agent in AGENTS}


def register(registry: Registry) -> None:
    for agent, kind in _KINDS.items():
        registry.add_kind(Kind(kind, "never", model=partial(_model, agent)))
    plain = cache(lambda: from_function(start_coding_task, step="Starting a coding task"))

    @registry.toolset
    async def offer(ctx: Context) -> Iterable[Tool]:
        agents = _taking_tasks(ctx.config)
        if not agents or not ctx.run.in_chat or agent_of(ctx.config.llm.model):
            return ()
        spec = plain().spec
        about = f"{spec.description} Agents: {', '.join(agents)}."
        if repositories := granted(Repository, ctx.config, ctx.channel):
            about += f" Repositories: {', '.join(repositories)}."
        return (replace(plain(), spec=replace(spec, description=about)),)


async def start_coding_task(
    ctx: Context,
    instruction: Annotated[str, Field(min_length=1, max_length=20_000)],
    agent: str = "",
) -> str:
    """Have a coding agent read, change, test or push code. It sees only the instruction and this
    thread's files, and finds the work of earlier tasks in this thread."""
    agents = _taking_tasks(ctx.config)
    agent = agent.strip().lower() or next(iter(agents), "")
    if agent not in agents:
        raise ToolError(f"Choose an agent from: {', '.join(agents)}.")
    coder = ctx.services.registry.coders[agent]
    await coder.check(ctx.config, model := _model(agent, ctx))
    asking.check_model(ctx.config, model)
    tasks = await ctx.db.read(children_of, ctx.run.id)
    if any(task.kind in _KINDS.values() and not task.followed for task in tasks):
        raise ToolError("A thread has one coding task at a time. End your turn to wait for it.")
    number = await ctx.start_task(instruction, _KINDS[agent])
    return (
        f"Sub-task {number} has started. End your turn to wait: you will be given its report, "
        "and its diff is posted for you."
    )


def _taking_tasks(config: ChannelConfig) -> list[str]:
    named = (a for a in AGENTS if a in config.own.sections or a in config.inherited.sections)
    return [agent for agent in named if connecting_for(config, agent).tasks]


def _model(agent: str, ctx: Context) -> str:
    if agent not in _taking_tasks(ctx.config):
        raise NotAllowed(f"{agent} no longer takes tasks in this channel.")
    return next((name for name in ctx.config.access.models or () if agent_of(name) == agent), agent)
