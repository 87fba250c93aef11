"""The `console` command, which sends a chat's admin a sign-in link."""

from urllib.parse import urlsplit

from tagmate.core.errors import NotAllowed, TagmateError
from tagmate.core.platform import Post
from tagmate.core.spelling import phrase
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry


def register(registry: Registry) -> None:
    summary = "Get a link to the console, in a DM (admins)"
    registry.command(phrase("console"), "console", summary)(_console)


async def _console(ctx: Context) -> str:
    from tagmate.web.console import sessions
    from tagmate.web.console.address import address
    from tagmate.web.console.viewer import Directory, viewer_of

    services, channel, person = ctx.services, ctx.channel, ctx.run.requester
    if channel.platform == "local":
        return "Whoever runs me gets a link with `tagmate console`, and can invite you from there."
    if channel.kind != "dm":
        return "A sign-in link is for one person, so send me `console` in a direct message."
    if not (url := address(services.settings)):
        raise TagmateError("The console is off. Whoever runs me can switch it on.")
    who = sessions.Identity(channel.platform, channel.workspace, person.id, person.name)
    viewer = await viewer_of(Directory(services), who)
    if not (viewer and await viewer.is_admin()):
        raise NotAllowed("The console is for admins of the channels that I am in.")
    path = await ctx.db.write(sessions.issue_link, who, person.id)
    # A note is not stored. If the platform echoes it, the code is taken out like any secret.
    services.outbox.note(ctx.place, Post(f"[Sign in to the console]({url}{path})"))
    services.registry.redact.add(path.rpartition("/")[2])
    said = f"Your link works once, within {sessions.LINK_SECONDS // 60} minutes."
    if urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost"):
        said += " It opens only on my own machine, until TAGMATE_CONSOLE_URL is set."
    return said
