"""Calls to the Bot API. Every address holds the token, so none may reach an error or a log."""

import asyncio
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import aiohttp
from yarl import URL

from tagmate.core.chat import File
from tagmate.core.errors import (
    BadMarkup,
    ConfigError,
    MessageGone,
    PlatformError,
    RateLimited,
    Unclear,
)
from tagmate.platforms.http import Client, file_name, read_file
from tagmate.platforms.shapes import Json, amount, decoded, record, string
from tagmate.platforms.urls import same_origin

TOKEN_FIX = "Copy the token from @BotFather in Telegram: /mybots, your bot, API Token."

# Giving up on a slow send is what makes a duplicate, so the wait for an answer is long.
_PATIENT = aiohttp.ClientTimeout(total=120, sock_connect=15)
_TOKEN = re.compile(r"[0-9]{1,20}:[\w-]{1,200}", re.ASCII)
_GONE = re.compile(r"message to \w+ not found|message can't be edited|MESSAGE_ID_INVALID")
_WITH_TEXT = ("sendMessage", "editMessageText")
_MARKUP = re.compile(r"entit|url|too.long|must be non-empty", re.IGNORECASE)


class Refused(PlatformError):
    """A refusal with no kind of its own."""

    def __init__(self, method: str, status: int, reason: str, moved_to: object = None) -> None:
        super().__init__(f"Telegram refused {method} ({reason}).")
        self.status, self.reason, self.moved_to = status, reason, moved_to
        # A bare 404 is some other server's, reached by a wrong address.
        self.bad_token = status in (401, 404) and not reason.startswith("HTTP")


@dataclass(frozen=True, slots=True)
class Identity:
    id: str
    name: str
    username: str
    hears_all: bool  # Privacy mode is off.
    joins_groups: bool


class Api(Client):
    title = "Telegram"

    def __init__(self, token: str, url: str) -> None:
        self._token, self._url = token, url.rstrip("/")
        self.known: Identity | None = None
        self.moved: dict[int, int] = {}  # Groups that became supergroups, and their new ids.
        self._identifying = asyncio.Lock()

    @cached_property
    def url(self) -> URL:  # type: ignore[override]
        if not _TOKEN.fullmatch(self._token):
            raise ConfigError(f"TELEGRAM_BOT_TOKEN should look like 123456:AA…. {TOKEN_FIX}")
        with suppress(ValueError):
            if re.fullmatch(r"https?://[\w.\[\]:-]+(/[\w./-]*)?", self._url):
                return URL(self._url)
        raise ConfigError("TELEGRAM_API_URL should look like https://api.telegram.org.")

    async def call(
        self,
        method: str,
        *,
        attach: tuple[str, bytes] | None = None,
        wait: float | None = None,
        **args: Any,
    ) -> Any:
        """`attach` is a document's name and content. A group that has moved is followed."""
        args = {name: value for name, value in args.items() if value is not None}
        chat = args.get("chat_id", 0)
        if chat in self.moved:
            return await self._post(method, args | {"chat_id": self.moved[chat]}, attach, wait)
        try:
            return await self._post(method, args, attach, wait)
        except Refused as error:
            if not isinstance(error.moved_to, int):
                raise
            self.moved[chat] = error.moved_to
        # The numbers of messages mean something else in the new chat.
        if "message_id" in args:
            raise MessageGone("That message is from before the group became a supergroup.")
        args.pop("reply_parameters", None)
        return await self.call(method, attach=attach, wait=wait, **args)

    async def _post(
        self, method: str, args: Json, attach: tuple[str, bytes] | None, wait: float | None
    ) -> Any:
        url = self.url / f"bot{self._token}" / method
        timeout = aiohttp.ClientTimeout(total=wait) if wait else _PATIENT
        data = _body(args, attach)
        response, body = await self.exchange(method, "POST", url, data=data, timeout=timeout)
        answer = record(decoded(body))
        if answer.get("ok") is True:
            return answer.get("result")
        raise self._failure(method, response.status, answer)

    def _failure(self, method: str, status: int, answer: Json) -> PlatformError:
        hints = record(answer.get("parameters"))
        reason = string(answer.get("description")).replace(self._token.partition(":")[2], "…")
        if status == 429:
            return RateLimited(amount(hints.get("retry_after")) or 1)
        if status >= 500 or status in (200, 408):
            return Unclear(f"Telegram failed on {method} (HTTP {status}).")
        if status == 400 and _GONE.search(reason):
            return MessageGone("That Telegram message is gone.")
        if status == 400 and method in _WITH_TEXT and _MARKUP.search(reason):
            return BadMarkup(f"Telegram refused the text ({reason[:200]}).")
        reason = reason[:300] or f"HTTP {status}"
        return Refused(method, status, reason, hints.get("migrate_to_chat_id"))

    async def identity(self) -> Identity:
        if self.known is None:
            async with self._identifying:
                self.known = self.known or await self._identify()
        return self.known

    async def _identify(self) -> Identity:
        me = record(await self.call("getMe", wait=15))
        if "id" not in me:
            raise self.unreadable("getMe")
        return Identity(
            id=str(me["id"]),
            name=string(me.get("first_name")),
            username=string(me.get("username")),
            hears_all=bool(me.get("can_read_all_group_messages")),
            joins_groups=bool(me.get("can_join_groups")),
        )

    async def download(self, file: File, limit: int) -> bytes:
        def access(url: URL) -> dict[str, str]:
            if not same_origin(url, self.url):
                raise PlatformError(f"The download of {file.name} was sent to another server.")
            return {}

        path = string(record(await self.call("getFile", file_id=file.id)).get("file_path"))
        if not path or path.startswith("/") or ".." in path.split("/"):
            raise PlatformError("Telegram gave no address for the file.")
        url = self.url / "file" / f"bot{self._token}" / path
        async with self.fetch(url, file, access) as response:
            return await read_file(response, file, limit)


def _body(args: Json, attach: tuple[str, bytes] | None) -> object:
    """orjson would refuse to give back an id of more than 64 bits."""
    if attach is None:
        return aiohttp.JsonPayload(args)
    form = aiohttp.FormData(quote_fields=False)  # Telegram would show a quoted name as it is.
    for name, value in args.items():
        form.add_field(name, json.dumps(value))
    name = file_name(attach[0])
    form.add_field("document", attach[1], filename=name, content_type="application/octet-stream")
    return form
