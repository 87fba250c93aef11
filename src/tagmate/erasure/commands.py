"""`privacy`, `opt out` and `opt in`."""

from functools import partial

from tagmate.core.spelling import phrase
from tagmate.erasure import changes
from tagmate.erasure.people import Who
from tagmate.erasure.retention import retention_of
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry
from tagmate.store.tombstones import PASSING_SECONDS

_OUT = (
    "I keep nothing that you say, in any channel. You can still tag me: I erase each request, "
    f"with my answer and anything it made me remember or schedule, after {PASSING_SECONDS // 60} "
    "minutes. `opt in` ends this."
)
_EARLIER = (
    "What you said before is still stored. Delete a message to erase it, or ask whoever runs me "
    "to forget all of it."
)


async def _privacy(ctx: Context) -> str:
    days = retention_of(ctx.config).days
    period = f"for {days:,} day{'s' * (days != 1)}" if days else "until it is deleted"
    kept = f"I keep what is said here {period}. Deleting a message erases my copy too."
    if await changes.has_opted_out(ctx.services, _asker(ctx)):
        return f"{kept} You have opted out: {_OUT}"
    return f"{kept} Say `opt out`, and I'll keep nothing more of yours."


async def _set(out: bool, ctx: Context) -> str:
    await changes.set_opted_out(ctx.services, ctx.person, _asker(ctx), out)
    if out:
        return f"You have opted out. From now on {_OUT}\n\n{_EARLIER}"
    return "You have opted in. From now on I keep your messages like anyone else's."


def _asker(ctx: Context) -> Who:
    return Who(ctx.channel.platform, ctx.person.id)


def register(registry: Registry) -> None:
    add, opt = registry.command, r"opt[\s_-]{0,3}(?:me\s)?"
    add(phrase("privacy|retention"), "privacy", "Say what I keep, and for how long")(_privacy)
    add(phrase(f"{opt}out"), "opt out", "Keep nothing that you say from now on")(
        partial(_set, True)
    )
    add(phrase(f"{opt}(?:back\\s)?in"), "opt in", "Keep your messages again")(partial(_set, False))
