"""Checks of the Telegram set-up. None asks for updates, which would cut off a running server."""

from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError, PlatformError, RateLimited
from tagmate.platforms.shapes import record
from tagmate.platforms.telegram.api import TOKEN_FIX, Api, Identity, Refused
from tagmate.platforms.telegram.events import PRIVACY, PRIVACY_FIX
from tagmate.platforms.telegram.listener import WEBHOOK, WEBHOOK_FIX

_BOT = "Telegram bot token"
_NETWORK_FIX = "Check the network, any proxy and TELEGRAM_API_URL, then try again."


async def check_telegram(token: str, api_url: str) -> list[Check]:
    api = Api(token, api_url)
    try:
        me = await api.identity()
        webhook = record(await api.call("getWebhookInfo", wait=15))
    except ConfigError as error:
        return [Check(_BOT, "fail", str(error), "Correct the setting, then try again.")]
    except RateLimited:
        return [Check(_BOT, "warn", "Telegram is limiting these checks.", "Try again in a minute.")]
    except PlatformError as error:
        if isinstance(error, Refused) and error.bad_token:
            return [Check(_BOT, "fail", "Telegram refused the token.", TOKEN_FIX)]
        return [Check(_BOT, "fail", str(error), _NETWORK_FIX)]
    finally:
        await api.close()
    # A webhook's address often holds a secret, so it is not shown.
    updates = Check("Telegram updates", "ok", "No webhook is in the way.")
    if webhook.get("url"):
        updates = Check(updates.name, "fail", WEBHOOK, WEBHOOK_FIX)
    return [Check(_BOT, "ok", f"@{me.username}."), updates, _groups(me)]


def _groups(me: Identity) -> Check:
    name = "Telegram groups"
    if not me.joins_groups:
        fix = "Send /setjoingroups to @BotFather, and choose Enable."
        return Check(name, "warn", "The bot can't be added to groups.", fix)
    if not me.hears_all:
        return Check(name, "warn", PRIVACY, PRIVACY_FIX)
    return Check(name, "ok", "Privacy mode is off, so it hears whole groups.")
