"""Checks of the Slack set-up. None opens a socket, which would take a running server's events."""

import re

from tagmate.core.checks import Check
from tagmate.core.errors import PlatformError, RateLimited
from tagmate.platforms.slack.api import BAD_TOKEN, Api, Identity, Refused
from tagmate.platforms.slack.manifest import (
    APP_TOKEN_FIX,
    BOT_TOKEN_FIX,
    CORE_SCOPES,
    FEATURE_SCOPES,
    PATH,
    SIGNING_SECRET_FIX,
    SOCKET_MODE_FIX,
)

_BOT, _APP = "Slack bot token", "Slack Socket Mode"
_NETWORK_FIX = "Check the network, any proxy and SLACK_API_URL, then try again."


async def check_slack(
    bot_token: str, app_token: str, api_url: str, signing_secret: str = ""
) -> list[Check]:
    if bot_token.startswith("xapp-") and app_token.startswith("xoxb-"):
        fix = "Put the xoxb- token in SLACK_BOT_TOKEN and the xapp- token in SLACK_APP_TOKEN."
        return [Check("Slack tokens", "fail", "The two tokens are swapped.", fix)]
    api = Api(bot_token, app_token, api_url)
    try:
        wrong_bot = _wrong_kind(_BOT, "SLACK_BOT_TOKEN", bot_token, "xoxb-", BOT_TOKEN_FIX)
        wrong_app = _wrong_kind(_APP, "SLACK_APP_TOKEN", app_token, "xapp-", APP_TOKEN_FIX)
        checks = [wrong_bot] if wrong_bot else await _bot(api)
        if signing_secret and not app_token:
            return [*checks, _over_http(signing_secret)]
        return [*checks, wrong_app or await _socket_mode(api)]
    finally:
        await api.close()


def _wrong_kind(name: str, setting: str, token: str, prefix: str, fix: str) -> Check | None:
    if token.startswith(prefix):
        return None
    problem = f"does not start with {prefix}" if token else "is not set"
    return Check(name, "fail", f"{setting} {problem}.", fix)


def _failed(name: str, error: PlatformError, fix: str) -> Check:
    if isinstance(error, RateLimited):
        return Check(name, "warn", "Slack is limiting these checks.", "Try again in a minute.")
    if not isinstance(error, Refused) or error.code.startswith("HTTP"):
        return Check(name, "fail", str(error), _NETWORK_FIX)
    detail = f"Slack refused the token ({error.code})." if error.code in BAD_TOKEN else str(error)
    return Check(name, "fail", detail, fix)


async def _bot(api: Api) -> list[Check]:
    try:
        me = await api.identity()
    except PlatformError as error:
        return [_failed(_BOT, error, BOT_TOKEN_FIX)]
    replies = "native streaming" if me.agents else "replies by post and edit"
    token = Check(_BOT, "ok", f"@{me.name} in {me.team_name}, with {replies}.")
    return [token, _scopes(me), await _channels(api, me)]


def _scopes(me: Identity) -> Check:
    name = "Slack scopes"
    if me.scopes is None:
        return Check(name, "warn", "Slack did not list the token's scopes.")
    missing = [scope for scope in (*CORE_SCOPES, *FEATURE_SCOPES) if scope not in me.scopes]
    if not missing:
        return Check(name, "ok", "All are granted.")
    fix = f"Add {', '.join(missing)} under OAuth & Permissions, then reinstall the app."
    if any(scope in CORE_SCOPES for scope in missing):
        return Check(name, "fail", f"Missing: {', '.join(missing)}.", fix)
    features = ", ".join(dict.fromkeys(FEATURE_SCOPES[scope] for scope in missing))
    return Check(name, "warn", f"These will not work: {features}.", fix)


async def _channels(api: Api, me: Identity) -> Check:
    name = "Slack channels"
    private = me.scopes is None or "groups:read" in me.scopes
    types = "public_channel,private_channel" if private else "public_channel"
    listed = api.items("users.conversations", "channels", types=types, exclude_archived="true")
    try:
        count = len([channel async for channel in listed])
    except PlatformError as error:
        return _failed(name, error, "Add the channels:read scope, then reinstall the app.")
    if not count:
        fix = f"Type /invite @{me.name} in a channel."
        return Check(name, "warn", "It is in no channel yet.", fix)
    return Check(name, "ok", f"It is in {count} channel{'s' * (count != 1)}.")


def _over_http(secret: str) -> Check:
    """Only a request from Slack can prove the secret, so this looks at its shape."""
    name = "Slack events over HTTP"
    if not re.fullmatch("[0-9a-f]{32}", secret):
        detail = "SLACK_SIGNING_SECRET is not the usual 32 hexadecimal digits."
        return Check(name, "warn", detail, SIGNING_SECRET_FIX)
    return Check(name, "ok", f"The app's Request URL must lead to {PATH} on the public listener.")


async def _socket_mode(api: Api) -> Check:
    try:
        await api.socket_url()
    except PlatformError as error:
        token = isinstance(error, Refused) and error.code in (*BAD_TOKEN, "missing_scope")
        return _failed(_APP, error, APP_TOKEN_FIX if token else SOCKET_MODE_FIX)
    return Check(_APP, "ok", "Slack accepts the app token and offers a connection.")
