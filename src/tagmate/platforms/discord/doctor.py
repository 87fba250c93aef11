"""Checks of the Discord set-up. None connects to the Gateway, so none uses up an Identify."""

from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError, PlatformError, RateLimited
from tagmate.platforms.discord.api import TOKEN_FIX, Api, Refused
from tagmate.platforms.discord.gateway import INTENT_FIX, WITHOUT_INTENT, identify_wait
from tagmate.platforms.discord.servers import May
from tagmate.platforms.shapes import Json, clean_name, first, record, records, whole

NEEDED = [may for may in May if may not in (May.ADMINISTRATOR, May.MANAGE_SERVER)]

_TOKEN = "Discord bot token"
_CONTENT_FLAGS = 1 << 18 | 1 << 19  # For a verified application, and for any other.
_NETWORK_FIX = "Check the network, any proxy and DISCORD_API_URL, then try again."


async def check_discord(token: str, api_url: str) -> list[Check]:
    try:
        api = Api(token, api_url)
    except ConfigError as error:
        return [Check("Discord", "fail", "A setting can't be used.", str(error))]
    try:
        me = await api.identity()
        app = record(await api.call("GET /applications/@me"))
        gateway = record(await api.call("GET /gateway/bot"))
        servers = records(await api.call("GET /users/@me/guilds"))
    except RateLimited:
        return [Check(_TOKEN, "warn", "Discord is limiting these checks.", "Try again later.")]
    except PlatformError as error:
        if isinstance(error, Refused) and error.status == 401:
            return [Check(_TOKEN, "fail", "Discord refused the token.", TOKEN_FIX)]
        return [Check(_TOKEN, "fail", str(error), _NETWORK_FIX)]
    finally:
        await api.close()
    return [
        Check(_TOKEN, "ok", f"It belongs to {me.name}."),
        _application(app),
        _sessions(record(gateway.get("session_start_limit"))),
        _servers(servers, first(app, "id")),
    ]


def _application(app: Json) -> Check:
    name = "Discord application"
    if not whole(app.get("flags")) & _CONTENT_FLAGS:
        return Check(name, "fail", f"An intent is off, so {WITHOUT_INTENT}", INTENT_FIX)
    if app.get("interactions_endpoint_url"):
        fix = "Clear Interactions Endpoint URL, under General Information in the Developer Portal."
        return Check(name, "fail", "Clicks on its buttons are sent to another address.", fix)
    return Check(name, "ok", "The Message Content intent is on.")


def _sessions(limit: Json) -> Check:
    name, left = "Discord connections", f"{whole(limit.get('remaining')):,} are left today."
    if wait := identify_wait(limit):
        fix = "Look for a crash loop, or for another program that uses this token."
        return Check(name, "warn", f"{left} The next start waits {wait:,.0f} s.", fix)
    return Check(name, "ok", left)


def _servers(servers: list[Json], app_id: str) -> Check:
    name = "Discord servers"
    invite = (
        f"https://discord.com/oauth2/authorize?client_id={app_id}&scope=bot"
        f"&permissions={sum(NEEDED)}"
    )
    if not servers:
        return Check(name, "warn", "It is in no server yet.", f"Add it to one at {invite}")
    gaps = []
    for server in servers:
        granted = whole(server.get("permissions"))
        missing = [str(may.name).replace("_", " ").title() for may in NEEDED if not granted & may]
        if missing and not granted & May.ADMINISTRATOR:
            gaps.append(f"In {clean_name(first(server, 'name'))} it lacks {', '.join(missing)}.")
    if gaps:
        return Check(name, "warn", " ".join(gaps[:5]), f"Add it there again at {invite}")
    count = f"{len(servers)} server{'s' * (len(servers) != 1)}"
    return Check(name, "ok", f"It is in {count}. `tagmate channels` shows which are paired.")
