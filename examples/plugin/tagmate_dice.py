"""Dice for Tagmate: a tool, a command, a message hook, and start and stop hooks."""

import random
from collections import Counter
from typing import Annotated

import structlog
from pydantic import Field

from tagmate.core.chat import Message
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.plugins import Registry
from tagmate.runtime.services import Services

log = structlog.get_logger()


def register(registry: Registry) -> None:
    wishes: Counter[int] = Counter()  # By channel: what one says must not reach another.

    @registry.tool(read_only=True, step="Rolling a die")
    async def roll_die(ctx: Context, sides: Annotated[int, Field(ge=1, le=1000)] = 6) -> str:
        """Roll a fair die, for instance to choose between options."""
        return str(random.randint(1, sides))

    @registry.command(r"roll d(?P<sides>[1-9]\d{0,2})", "roll d20", "Roll a die")
    async def roll(ctx: Context, sides: str) -> str:
        luck = wishes.pop(ctx.channel_id, 0)
        return f"🎲 {await roll_die(ctx, int(sides))}" + " 🍀" * min(luck, 5)

    @registry.on_message
    async def listen(scope: Scope, message: Message, message_id: int) -> None:
        if "good luck" in message.text.lower():
            wishes[scope.channel_id] += 1

    @registry.on_start
    async def start(services: Services) -> None:
        log.info("the dice are out")

    @registry.on_stop
    async def stop() -> None:
        log.info("the dice are put away", unused_luck=wishes.total())
