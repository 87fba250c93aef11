"""The Slack app that Tagmate needs, and where its tokens come from."""

import re
from typing import Any

from tagmate.core.errors import ConfigError

PATH = "/slack/events"
BOT_TOKEN_FIX = (
    "At https://api.slack.com/apps open the app, install it under OAuth & Permissions, and set "
    "SLACK_BOT_TOKEN to the Bot User OAuth Token (xoxb-…)."
)
APP_TOKEN_FIX = (
    "At https://api.slack.com/apps open the app, generate a token with the connections:write "
    "scope under Basic Information > App-Level Tokens, and set SLACK_APP_TOKEN to it (xapp-…)."
)
SOCKET_MODE_FIX = (
    "At https://api.slack.com/apps open the app and switch on Socket Mode. For events over HTTP "
    "instead, remove SLACK_APP_TOKEN and set SLACK_SIGNING_SECRET."
)
SIGNING_SECRET_FIX = (
    "At https://api.slack.com/apps open the app, and set SLACK_SIGNING_SECRET to the Signing "
    "Secret under Basic Information > App Credentials."
)

CORE_SCOPES = (
    "app_mentions:read",
    "channels:history",
    "channels:read",
    "chat:write",
    "users:read",
)
# What stops working without each of the others.
FEATURE_SCOPES = {
    "canvases:write": "canvases",
    "files:read": "reading attachments",
    "files:write": "uploads",
    "groups:history": "private channels",
    "groups:read": "private channels",
    "im:history": "DMs",
    "im:read": "DMs",
    "mpim:history": "group DMs",
    "mpim:read": "group DMs",
    "reactions:read": "feedback to ambient mode",
    "reactions:write": "reactions",
}
_EVENTS = (
    "app_mention",
    "channel_id_changed",
    "channel_left",
    "channel_rename",
    "channel_shared",
    "channel_unshared",
    "group_left",
    "group_rename",
    "member_joined_channel",
    "message.channels",
    "message.groups",
    "message.im",
    "message.mpim",
    "reaction_added",
    "reaction_removed",
    "user_change",
)
_DESCRIPTION = "A shared AI teammate. Mention it in a channel, or send it a message."


def manifest(name: str = "Tagmate", agents: bool = False, url: str | None = None) -> dict[str, Any]:
    """With `agents`, replies stream natively, but the workspace's guests can't use the app.

    With `url`, the public listener's address, events come over HTTP.
    """
    name = name.strip()
    if not 0 < len(name) <= 35:
        raise ConfigError("A Slack app's name must have 1 to 35 characters.")
    handle = re.sub(r"[^a-z0-9._-]+", "-", name.lower()).strip("-") or "tagmate"
    features: dict[str, Any] = {
        "bot_user": {"display_name": handle, "always_online": True},
        "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
    }
    scopes, events = [*CORE_SCOPES, *FEATURE_SCOPES], list(_EVENTS)
    if agents:
        features["agent_view"] = {"agent_description": _DESCRIPTION}
        scopes.append("assistant:write")
        events.append("agent_session_stopped")
    request_url = {} if url is None else {"request_url": _request_url(url)}
    return {
        "display_information": {"name": name, "description": _DESCRIPTION},
        "features": features,
        "oauth_config": {"scopes": {"bot": sorted(scopes)}},
        "settings": {
            "socket_mode_enabled": url is None,
            "token_rotation_enabled": False,
            "interactivity": {"is_enabled": True} | request_url,
            "event_subscriptions": {"bot_events": sorted(events)} | request_url,
        },
    }


def _request_url(url: str) -> str:
    if not re.fullmatch(r"https://[^\s/?#@]+[^\s?#]*", url := url.strip()):
        raise ConfigError("--url must be an https:// address, such as https://tagmate.example.com.")
    return url.rstrip("/").removesuffix(PATH) + PATH
