"""Handing parts of a job to sub-agents."""

from typing import Annotated

from pydantic import Field

from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry


async def start_subtask(
    ctx: Context, instruction: Annotated[str, Field(min_length=1, max_length=20_000)]
) -> str:
    """Hand an independent part of a big job to a background sub-agent with your tools. It sees
    only the instruction. Start several to work in parallel."""
    number = await ctx.start_task(instruction)
    return (
        f"Sub-task {number} has started. Carry on, or end your turn to wait: you will be given "
        "its report before anything is posted."
    )


def register(registry: Registry) -> None:
    options = {"step": "Starting a sub-task", "when": lambda ctx: ctx.run.in_chat}
    registry.tool(on_demand=True, **options)(start_subtask)
