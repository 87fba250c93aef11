"""`timezone`."""

from tagmate.commands import changes
from tagmate.core.spelling import bare, phrase
from tagmate.runtime import wording
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry

_COMMAND = r"time[ _-]?zone"
_RESET = "reset|default"
# A name with a slash or an offset, or a place of up to two words. A question goes to the agent.
_ZONE = (
    rf"(?!(?:{_RESET})(?![a-z]))(?!.*\?)"
    r"(?:(?:utc|gmt)? ?[+−-][\d:]{1,5}|[a-z][\w/+-]{1,40}(?: [a-z]{2,20})?)"
)


async def _show(ctx: Context) -> str:
    ours, yours = ctx.config.zone, wording.zone(ctx.person)
    known = f"This channel's time zone is {ours}" if ours else "This channel has no time zone"
    return f"{known}. I read the times that you give as {yours}."


async def _set(ctx: Context, name: str = "") -> str:
    await changes.set_zone(ctx, bare(name) or None)
    return (
        f"This channel's time zone is now {ctx.config.zone or 'UTC'}, for people whose chat app "
        "doesn't tell me theirs. Existing schedules keep their zones."
    )


def register(registry: Registry) -> None:
    add = registry.command
    add(phrase(_COMMAND), "timezone", "Show the channel's time zone")(_show)
    summary = "Set it, as in `timezone Europe/Berlin` (admins)"
    add(phrase(_COMMAND, f"(?:(?:set|is|to) )?(?P<name>{_ZONE})"), "timezone <zone>", summary)(_set)
    add(phrase(_COMMAND, _RESET), "timezone reset", "Use the inherited zone (admins)")(_set)
