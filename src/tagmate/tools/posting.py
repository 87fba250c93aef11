"""Speaking to the whole channel, outside the thread."""

from typing import Annotated

from pydantic import Field

from tagmate.core.errors import ToolError
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry

MAX_POSTS = 3  # In one run.


async def post_to_channel(
    ctx: Context, text: Annotated[str, Field(min_length=1, max_length=40_000)]
) -> str:
    """Post a new top-level message in this channel. Only when asked to: never for your reply."""
    made = sum(
        exchange.response.calls[position].name == "post_to_channel"
        for exchange in ctx.transcript.own
        for position in exchange.begun
    )
    if made > MAX_POSTS:
        raise ToolError(f"One request can make at most {MAX_POSTS} top-level posts.")
    await ctx.post(text, top_level=True)
    return "Posted."


def register(registry: Registry) -> None:
    where = {"when": lambda ctx: ctx.channel.kind != "dm" and not ctx.run.lane}
    registry.tool(step="Posting to the channel", **where)(post_to_channel)
