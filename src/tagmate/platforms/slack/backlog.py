"""A channel's earlier history, read slowly enough that replies never meet a rate limit for it."""

import asyncio
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

import orjson
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from tagmate.core.chat import Channel
from tagmate.core.errors import RateLimited
from tagmate.core.platform import Page
from tagmate.platforms.shapes import Json, records, seconds, string
from tagmate.platforms.slack.api import Api, Refused, next_cursor
from tagmate.platforms.slack.directory import Directory
from tagmate.platforms.slack.events import Translator

PAGE = 200
MINUTE = 60.0
# Two fifths of what Slack allows each method in a minute.
SHARES = {"users.info": 40, "files.info": 40}
SHARE = 20
NAMES_SECONDS = 86400  # What is learned here decides no access, so it may grow old.


class _GentleApi(Api):
    def __init__(self, bot_token: str, url: str) -> None:
        super().__init__(bot_token, "", url)
        self._slots: dict[str, deque[float]] = defaultdict(deque)

    async def request(self, method: str, **args: Any) -> AsyncSlackResponse:
        while True:
            slots, now = self._slots[method], time.monotonic()
            full = len(slots) >= SHARES.get(method, SHARE)
            slots.append(max(now, slots.popleft() + MINUTE) if full else now)
            await asyncio.sleep(slots[-1] - now)
            try:
                return await super().request(method, **args)
            except RateLimited as error:
                await asyncio.sleep(2 * error.retry_after)  # A reply that waits too goes first.


@dataclass(slots=True)
class _Position:
    """Times rather than Slack's cursors, which expire."""

    before: str | None = ""  # Where the next top-level page ends. None: there is none.
    threads: list[str] = field(default_factory=list)  # Of the last page, still to be read.
    after: str = ""  # The last reply read in the first of them.


class Backlog:
    def __init__(self, bot_token: str, url: str) -> None:
        self._api = _GentleApi(bot_token, url)
        self._directory = Directory(self._api, NAMES_SECONDS)
        self._translator = Translator(self._api, self._directory)

    async def page(self, channel: Channel, since: float, cursor: str) -> Page:
        at = _Position(**orjson.loads(cursor or "{}"))
        found = await (self._replies(channel, at) if at.threads else self._top(channel, at, since))
        messages = [await self._translator.message(channel, raw) for raw in found]
        more = at.threads or at.before is not None
        return Page(list(filter(None, messages)), orjson.dumps(at).decode() if more else None)

    async def _top(self, channel: Channel, at: _Position, since: float) -> list[Json]:
        found, more = await self._read("conversations.history", channel, latest=at.before or None)
        at.before = found[0]["ts"] if more and found and seconds(found[0]["ts"]) > since else None
        found = [m for m in found if max(seconds(m["ts"]), seconds(m.get("latest_reply"))) > since]
        at.threads = [m["ts"] for m in reversed(found) if m.get("reply_count")]
        return found

    async def _replies(self, channel: Channel, at: _Position) -> list[Json]:
        where = {"ts": at.threads[0], "oldest": at.after or None}
        try:
            found, more = await self._read("conversations.replies", channel, **where)
        except Refused as error:
            if error.code != "thread_not_found":
                raise
            found, more = [], False
        # Each page repeats the root.
        found = [m for m in found if seconds(m["ts"]) > seconds(at.after or at.threads[0])]
        at.after = found[-1]["ts"] if more and found else ""
        if not at.after:
            del at.threads[0]
        return found

    async def _read(self, method: str, channel: Channel, **args: Any) -> tuple[list[Json], bool]:
        """A page, oldest first, and whether there is more."""
        page = await self._api.call(method, channel=channel.id, limit=PAGE, **args)
        dated = (m for m in records(page.get("messages")) if seconds(string(m.get("ts"))))
        more = bool(page.get("has_more") or next_cursor(page))
        return sorted(dated, key=lambda m: seconds(m["ts"])), more

    async def close(self) -> None:
        self._directory.people.cancel()
        self._directory.channels.cancel()
        await self._api.close()
