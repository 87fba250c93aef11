"""Work that outlasts its request goes on only while whoever asked for it still could."""

import asyncio

from tagmate.core.chat import Person
from tagmate.core.errors import NotAllowed, RateLimited, Unclear
from tagmate.core.platform import Members
from tagmate.governance.access import with_role
from tagmate.runtime import wording
from tagmate.runtime.context import Context

_TRIES = 5


async def recheck(ctx: Context) -> None:
    """Ask the platform about the requester. The run has no more say than they now have."""
    if ctx.run.unasked:
        return
    person = await _patiently(ctx)
    if person is None or ctx.services.refusal(ctx.channel, person):
        name = wording.name(ctx.run.requester.name)
        raise NotAllowed(f"{name}, who asked for this, no longer has access here.")
    ctx.cap_role(person.role)


async def _patiently(ctx: Context) -> Person | None:
    for attempt in range(_TRIES - 1):
        try:
            return await _look_up(ctx)
        except RateLimited as error:
            await asyncio.sleep(error.retry_after)
        except Unclear:
            await asyncio.sleep(4**attempt)
    return await _look_up(ctx)


async def _look_up(ctx: Context) -> Person | None:
    platform, channel, person_id = ctx.platform, ctx.channel, ctx.run.requester.id
    closed = channel.kind == "private" and isinstance(platform, Members) and platform
    if closed and not await closed.has_member(channel, person_id):
        return None
    return with_role(ctx.services.settings, channel, await platform.person(channel, person_id))
