"""Which channels have guests in them. Slack marks only those shared with another organisation."""

from collections.abc import AsyncIterator
from typing import Any

from tagmate.platforms.cache import Cache
from tagmate.platforms.shapes import Json, array, records, string
from tagmate.platforms.slack.api import Api

_EVERYONE = ""


def is_guest(user: Json) -> bool:
    return bool(user.get("is_restricted") or user.get("is_ultra_restricted"))


class Guests:
    """A workspace without guests costs one request an hour."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._all = Cache(self._list, 3600)
        self._present = Cache(self._any_in)
        self.caches = {"guests": self._all, "present": self._present}

    async def are_in(self, channel_id: str) -> bool:
        return bool(await self._all.get(_EVERYONE)) and await self._present.get(channel_id)

    def moved(self, channel_id: str) -> None:
        """Someone joined or left the channel."""
        self._present.forget(channel_id)

    def changed(self) -> None:
        """There is a guest whom the list may lack."""
        self._all.forget(_EVERYONE)
        self._present.clear()

    def cancel(self) -> None:
        self._all.cancel()
        self._present.cancel()

    async def _list(self, _: str) -> frozenset[str]:
        return frozenset(
            [
                string(user.get("id"))
                async for page in self._pages("users.list")
                for user in records(page.get("members"))
                if is_guest(user) and not user.get("deleted")
            ]
        )

    async def _any_in(self, channel_id: str) -> bool:
        guests = await self._all.get(_EVERYONE)
        async for page in self._pages("conversations.members", channel=channel_id):
            if not guests.isdisjoint(map(string, array(page.get("members")))):
                return True
        return False

    def _pages(self, method: str, **args: Any) -> AsyncIterator[Json]:
        return self._api.pages(method, patient=True, limit=999, **args)
