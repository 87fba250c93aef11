"""What is checked each time a run starts or resumes: who asked, who reads along, which models."""

import asyncio
from dataclasses import replace

import structlog

from tagmate.core.chat import Role
from tagmate.core.errors import NotAllowed, PlatformError
from tagmate.core.platform import Guests, Post
from tagmate.governance.access import closed_because
from tagmate.runtime.context import Context, Scope
from tagmate.store import channels
from tagmate.store.database import Tx

log = structlog.get_logger()

_LOOK_SECONDS = 3
_OFF = "I am switched off where guests or another organisation can read along."
_KEPT_APART = (
    "Guests or another organisation can read this channel, so I leave out workspace facts and "
    "the connectors and sources that other channels inherit."
)


async def admit(ctx: Context) -> None:
    """Raises NotAllowed, or leaves `ctx.channel.shared` saying whether it keeps to its own."""
    services, run = ctx.services, ctx.run
    asked = run.message_id and run.requester.role != Role.BOT  # Only a plugin lets a bot in.
    if refusal := closed_because(services.settings, ctx.channel) or (
        asked and services.refusal(ctx.channel, ctx.person, ctx.config)
    ):
        raise NotAllowed(refusal)
    await look_for_outsiders(ctx, ctx.run.apart)
    if ctx.channel.shared and ctx.config.access.outsiders == "off":
        raise NotAllowed(_OFF)


async def look_for_outsiders(scope: Scope, stored: bool | None) -> None:
    """What is found is stored, for whatever can't ask the platform. `stored` is the last find."""
    apart = scope.config.access.outsiders != "full" and await read_from_outside(scope)
    if (found := None if apart == scope.channel.shared else apart) != stored:
        await scope.db.write(channels.set_apart, scope.channel_id, found)
    if found is not None:
        scope.channel = replace(scope.channel, shared=found)


async def read_from_outside(scope: Scope) -> bool:
    """When the platform can't say, guests are taken to be there."""
    channel, platform = scope.channel, scope.services.registry.platforms.get(scope.channel.platform)
    if channel.shared or channel.kind == "dm" or not isinstance(platform, Guests):
        return channel.shared
    try:
        async with asyncio.timeout(_LOOK_SECONDS):
            return await platform.has_guests(channel)
    except (PlatformError, TimeoutError) as error:
        log.warning("can't tell who reads this channel", channel=channel.folder, cause=repr(error))
        return True


def with_notice(tx: Tx, ctx: Context, post: Post) -> Post:
    """The first answer in a channel that is kept apart says so."""
    if ctx.channel.shared and channels.tell_apart(tx, ctx.channel_id):
        return replace(post, footer=f"{_KEPT_APART}\n{post.footer}".strip())
    return post
