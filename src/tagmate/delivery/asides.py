"""Notes and reactions. They leave no trace in the store, and so are not sent again if lost."""

import asyncio
import contextlib
import secrets

import structlog

from tagmate.core.chat import Channel, Place
from tagmate.core.errors import NotPrivate, PlatformError, RateLimited
from tagmate.core.platform import Platform, Post, Reactions, Whispers
from tagmate.delivery.pace import Pace
from tagmate.delivery.sender import parts_of

log = structlog.get_logger()


async def react(
    platform: Reactions, pace: Pace, channel: Channel, message: str, emoji: str
) -> None:
    try:
        await platform.react(channel, message, emoji)
    except RateLimited as error:
        pace.pause("react", error.retry_after)
    except PlatformError as error:
        log.info("a reaction was not shown", cause=str(error))


async def note(
    platform: Platform, place: Place, whole: Post, only_for: str | None, token: str
) -> None:
    try:
        for post in await parts_of(whole, platform.limits):
            try:
                await _show(platform, place, post, only_for, token)
            except RateLimited as error:
                await asyncio.sleep(error.retry_after)
                await _show(platform, place, post, only_for, token)
    except PlatformError as error:
        log.info("a note was not shown", cause=str(error))


async def _show(
    platform: Platform, place: Place, post: Post, only_for: str | None, token: str
) -> None:
    if only_for is not None and isinstance(platform, Whispers):
        with contextlib.suppress(NotPrivate):
            return await platform.whisper(place, only_for, post, token)
    if only_for is None or place.channel.kind == "dm":
        await platform.send(place, post, secrets.token_hex(8))
    return None
