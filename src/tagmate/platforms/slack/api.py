"""Calls to Slack's Web API, with failures turned into Tagmate's errors."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from yarl import URL

from tagmate.core.errors import (
    BadMarkup,
    MessageGone,
    PlatformError,
    RateLimited,
    StreamEnded,
    Unclear,
)
from tagmate.platforms.http import Client, patiently
from tagmate.platforms.shapes import Json, record, records, string
from tagmate.platforms.urls import same_origin

BAD_TOKEN = frozenset(
    {
        "account_inactive",
        "invalid_auth",
        "not_allowed_token_type",
        "not_authed",
        "token_expired",
        "token_revoked",
    }
)
_KINDS: Mapping[str, type[PlatformError]] = {
    "fatal_error": Unclear,
    "internal_error": Unclear,
    "request_timeout": Unclear,
    "service_unavailable": Unclear,
    "message_not_found": MessageGone,
    # A message that can never be changed is as good as gone: what it was to say is posted anew.
    "cant_delete_message": MessageGone,
    "cant_update_message": MessageGone,
    "edit_window_closed": MessageGone,
    "invalid_blocks": BadMarkup,
    "invalid_blocks_format": BadMarkup,
    "invalid_chunks": BadMarkup,
    "msg_blocks_too_long": BadMarkup,
    "msg_too_long": BadMarkup,
    "message_not_in_streaming_state": StreamEnded,
    "stopped_by_user": StreamEnded,
    "streaming_mode_mismatch": StreamEnded,
}
_CAUSES = {
    "not_in_channel": "the app is not in that channel. Invite it with /invite",
    "channel_not_found": "the channel is gone, or the app is not in it",
    "is_archived": "the channel is archived",
    "file_not_found": "the file is gone, or was not shared with the app",
    "free_team_canvas_tab_already_exists": "the free plan allows one canvas in a channel",
} | dict.fromkeys(BAD_TOKEN, "the token is not valid. Run `tagmate doctor`")
# The other methods read only forms.
_TAKES_JSON = ("chat.", "agents.", "canvases.")


class Refused(PlatformError):
    """A refusal with no kind of its own. `code` is Slack's name for it."""

    def __init__(self, method: str, code: str, needed: str = "") -> None:
        cause = _CAUSES.get(code)
        if code == "missing_scope":
            cause = (
                f"the app lacks the {needed} scope. "
                "Add it under OAuth & Permissions, then reinstall the app"
            )
        super().__init__(f"Slack refused {method} ({code}){f': {cause}' if cause else ''}.")
        self.code = code


@dataclass(frozen=True, slots=True)
class Identity:
    """Who the bot token belongs to."""

    user: str
    bot: str
    name: str
    team: str
    team_name: str
    enterprise: str
    url: str
    scopes: frozenset[str] | None  # None if Slack did not say.

    @property
    def agents(self) -> bool:
        return "assistant:write" in (self.scopes or ())

    def wrote(self, message: Json) -> bool:
        return message.get("user") == self.user or message.get("bot_id") == (self.bot or self.user)

    def is_mentioned(self, message: Json) -> bool:
        text = string(message.get("text"))
        return f"<@{self.user}>" in text or f"<@{self.user}|" in text


def next_cursor(page: Json) -> str | None:
    return string(record(page.get("response_metadata")).get("next_cursor")) or None


class Api(Client):
    title = "Slack"

    def __init__(self, bot_token: str, app_token: str, url: str) -> None:
        self.bot_token, self._app_token = bot_token, app_token
        self.url = URL(url.rstrip("/") + "/")
        self.known: Identity | None = None
        self._identifying = asyncio.Lock()

    @cached_property
    def _client(self) -> AsyncWebClient:
        # The SDK's default retry handler would post again after a dropped connection.
        client = AsyncWebClient(base_url=str(self.url), session=self.session, retry_handlers=[])
        client.proxy = None  # The SDK ignores NO_PROXY, so the session decides.
        return client

    async def request(self, method: str, **args: Any) -> AsyncSlackResponse:
        args = {name: value for name, value in args.items() if value is not None}
        token = self._app_token if method == "apps.connections.open" else self.bot_token
        headers = {"Authorization": f"Bearer {token}"}
        try:
            with self.transport(method):
                if method.startswith(_TAKES_JSON):
                    return await self._client.api_call(method, json=args, headers=headers)
                return await self._client.api_call(method, data=args, headers=headers)
        except SlackApiError as error:
            raise self._failure(method, error.response) from None
        except AttributeError:  # The SDK trips over a 200 that is not a JSON object.
            raise self.unreadable(method) from None

    def _failure(self, method: str, response: Any) -> PlatformError:
        if not isinstance(response, AsyncSlackResponse):
            return self.unreadable(method)
        self.check(method, response.status_code, response.headers)
        data = record(response.data)
        code = string(data.get("error"))
        if code in ("ratelimited", "rate_limited"):
            return RateLimited(1)
        if not code and response.status_code == 200:
            return self.unreadable(method)
        if kind := _KINDS.get(code):
            return kind(f"Slack answered {method} with {code}.")
        return Refused(method, code or f"HTTP {response.status_code}", string(data.get("needed")))

    async def call(self, method: str, **args: Any) -> Json:
        return record((await self.request(method, **args)).data)

    async def get(self, field: str, method: str, **args: Any) -> str:
        """Make a call whose answer must hold this field."""
        if not (value := string((await self.call(method, **args)).get(field))):
            raise self.unreadable(method)
        return value

    async def pages(
        self, method: str, *, patient: bool = False, **args: Any
    ) -> AsyncIterator[Json]:
        """`patient` is for a list that may take more pages than a minute allows."""
        cursor = None
        while True:
            call = partial(self.call, method, cursor=cursor, **args)
            yield (page := await (patiently(call) if patient else call()))
            if not (cursor := next_cursor(page)):
                return

    async def items(self, method: str, key: str, **args: Any) -> AsyncIterator[Json]:
        """Everything that a paged method lists under `key`."""
        async for page in self.pages(method, limit=200, **args):
            for item in records(page.get(key)):
                yield item

    async def identity(self) -> Identity:
        if self.known is None:
            async with self._identifying:
                self.known = self.known or await self._identify()
        return self.known

    async def _identify(self) -> Identity:
        response = await self.request("auth.test")
        data, scopes = record(response.data), response.headers.get("x-oauth-scopes")
        if not (string(data.get("user_id")) and string(data.get("team_id"))):
            raise self.unreadable("auth.test")
        return Identity(
            user=data["user_id"],
            bot=string(data.get("bot_id")),
            name=string(data.get("user")),
            team=data["team_id"],
            team_name=string(data.get("team")),
            enterprise=string(data.get("enterprise_id")),
            url=string(data.get("url")) or "https://slack.com/",
            scopes=None if scopes is None else frozenset(scopes.replace(",", " ").split()),
        )

    async def socket_url(self) -> str:
        """A one-time address. Asking for it takes no events; only connecting does."""
        return await self.get("url", "apps.connections.open")

    def is_slack(self, url: URL, service: str) -> bool:
        """Whether `url` is on Slack's host for `service` ("files", "hooks"), or on the API's."""
        hosts = (f"{service}.slack.com", f"{service}.slack-gov.com")
        return (url.scheme == "https" and url.host in hosts) or same_origin(url, self.url)
