"""Making a document that lives in the chat platform."""

from typing import Annotated, cast

from pydantic import Field

from tagmate.core.errors import ToolError
from tagmate.core.platform import Canvases, Post
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry

MAX_CANVASES = 3  # In one run.


async def create_canvas(
    ctx: Context,
    title: Annotated[str, Field(min_length=1, max_length=150)],
    markdown: Annotated[str, Field(min_length=1, max_length=200_000)],
) -> str:
    """Create a canvas (a document that this channel can open). Only when asked for one."""
    made = sum(
        exchange.response.calls[position].name == "create_canvas" and not result["failed"]
        for exchange in ctx.transcript.own
        for position, result in exchange.results.items()
    )
    if made >= MAX_CANVASES:
        raise ToolError(f"One request can create at most {MAX_CANVASES} canvases.")
    safe = ctx.services.outbox.safe
    title, markdown = (safe(ctx.place, Post(t)).text for t in (" ".join(title.split()), markdown))
    address = await cast(Canvases, ctx.platform).create_canvas(ctx.channel, title, markdown)
    return f"Created. Give this link in your reply: {address}"


def register(registry: Registry) -> None:
    # `isinstance` with a Protocol is slow, and this is asked before every model request.
    where = {"when": lambda ctx: hasattr(ctx.platform, "create_canvas")}
    registry.tool(step="Creating a canvas", detail="title", on_demand=True, **where)(create_canvas)
