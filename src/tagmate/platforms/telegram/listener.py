"""Long polling. Asking for the next updates confirms the last, so it waits until all are stored."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable

import structlog

from tagmate.core.chat import ChannelUpdate, Event, Message
from tagmate.core.errors import ConfigError, PlatformError, RateLimited, TagmateError
from tagmate.core.platform import Inbox
from tagmate.platforms.shapes import Json, first, record, records
from tagmate.platforms.telegram.api import TOKEN_FIX, Api, Identity, Refused
from tagmate.platforms.telegram.events import KINDS, Translator, message_in
from tagmate.platforms.telegram.ids import channel_of

log = structlog.get_logger()

POLL_SECONDS = 25
ALBUM_SECONDS = 0.6  # An album is whole once no part has come for this long.
CONFLICT_SECONDS = 1
BATCH = 100
WEBHOOK = "The bot has a webhook, so Telegram sends its messages to another service."
WEBHOOK_FIX = (
    "Make a new bot for Tagmate. Or, if that service is no longer used, open "
    "https://api.telegram.org/bot<your token>/deleteWebhook in a browser."
)
CONFLICT = (
    "Another program is reading this bot's messages, and takes some of them. "
    "Stop it, or give each Tagmate a bot of its own."
)


class Listener:
    def __init__(
        self, api: Api, translator: Translator, inbox: Inbox, clicked: Callable[[str], None]
    ) -> None:
        self._api, self._translator, self._inbox, self._clicked = api, translator, inbox, clicked
        self._offset: int | None = None
        self._connected = False
        self._followed: set[int] = set()

    async def run(self) -> None:
        pause = 0.0
        try:
            while True:
                try:
                    await self._poll()
                    pause = 0
                except PlatformError as error:
                    self._lost()
                    pause = min(30, pause * 2 + 0.1)
                    await asyncio.sleep(max(pause, _explain(error)))
        finally:
            self._lost()

    def _lost(self) -> None:
        if self._connected:
            self._connected = False
            self._inbox.disconnected()

    async def _poll(self) -> None:
        me = await self._api.identity()
        updates = await self._fetch(POLL_SECONDS if self._connected else 0)
        if not self._connected:
            self._connected = True
            self._inbox.connected()
        await self._follow_moves()
        if updates := await self._with_whole_albums(updates):
            await self._store(updates, me)
            self._offset = updates[-1]["update_id"] + 1

    async def _follow_moves(self) -> None:
        """If a migration's update has expired, only a refused call tells of it."""
        for old in self._api.moved.keys() - self._followed:
            self._followed.add(old)
            chat = {"id": self._api.moved[old]}
            with contextlib.suppress(PlatformError):  # Its next message brings its name.
                chat |= record(await self._api.call("getChat", chat_id=chat["id"], wait=5))
            await self._hand_over(ChannelUpdate(channel_of(chat), old_id=str(old)))

    async def _fetch(self, seconds: int) -> list[Json]:
        found = await self._api.call(
            "getUpdates",
            offset=self._offset,
            limit=BATCH,
            timeout=seconds,
            allowed_updates=KINDS,
            wait=seconds + 10,
        )
        # It has done its job. After a quiet week ids start anywhere, and it could hide them.
        self._offset = None
        return [update for update in records(found) if isinstance(update.get("update_id"), int)]

    async def _with_whole_albums(self, updates: list[Json]) -> list[Json]:
        """Parts that are not confirmed come again, with any that have arrived since."""
        seen = 0
        for _ in range(5):
            parts = sum(map(bool, map(_album, updates)))
            if parts == seen or len(updates) == BATCH:
                break
            await asyncio.sleep(ALBUM_SECONDS)
            seen, updates = parts, await self._fetch(0)
        if len(updates) == BATCH and (last := _album(updates[-1])):
            return list(itertools.takewhile(lambda u: _album(u) != last, updates)) or updates
        return updates

    async def _store(self, updates: list[Json], me: Identity) -> None:
        groups: dict[object, list[Json]] = {}
        for update in updates:
            groups.setdefault(_album(update) or update["update_id"], []).append(update)
        found = await asyncio.gather(*(self._translate(group, me) for group in groups.values()))
        events = itertools.chain.from_iterable(found)
        for are_messages, run in itertools.groupby(events, lambda e: isinstance(e, Message)):
            if are_messages:  # They enter in order, and share a write to disk.
                await asyncio.gather(*map(self._hand_over, run))
            else:
                for event in run:
                    await self._hand_over(event)
        for update in updates:
            if query := first(record(update.get("callback_query")), "id"):
                self._clicked(query)

    async def _translate(self, group: list[Json], me: Identity) -> list[Event]:
        try:
            return await self._translator.translate(group, me)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            # It would fail again, and hold up every update behind it.
            log.warning("a Telegram update could not be read", cause=type(error).__name__)
            return []

    async def _hand_over(self, event: Event) -> None:
        """A full disk is waited out. A fault of ours must not silence every chat for a day."""
        for attempt in itertools.count():
            try:
                return await self._inbox.receive(event)
            except Exception as error:
                if attempt >= 2 and not isinstance(error, TagmateError | OSError):
                    log.error("a Telegram update was dropped", exc_info=error)
                    break
                log.warning("a Telegram update is not stored yet", cause=str(error))
            await asyncio.sleep(min(30, 0.1 * 2 ** min(attempt, 10)))
        return None


def _album(update: Json) -> str:
    raw = message_in(update)
    group = first(raw, "media_group_id") if "edit_date" not in raw else ""
    return f"{record(raw.get('chat')).get('id')}/{group}" if group else ""


def _explain(error: PlatformError) -> float:
    """Say why polling failed, and return the least wait."""
    if isinstance(error, Refused):
        if error.bad_token:
            raise ConfigError(f"Telegram refused TELEGRAM_BOT_TOKEN. {TOKEN_FIX}") from None
        if error.status == 409 and "webhook" in error.reason.lower():
            raise ConfigError(f"{WEBHOOK} {WEBHOOK_FIX}") from None
        if error.status == 409:
            log.warning(CONFLICT)
            return CONFLICT_SECONDS
    log.warning("Telegram can't be reached", cause=str(error))
    return error.retry_after if isinstance(error, RateLimited) else 0
