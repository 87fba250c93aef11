"""Who people are and what channels are, remembered for a few minutes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, Literal, TypeVar

from tagmate.core.chat import Channel, Person, Role
from tagmate.core.errors import RateLimited, Unclear
from tagmate.platforms.slack.api import Api, Identity, Refused
from tagmate.platforms.slack.parts import clean_name, name_of
from tagmate.platforms.slack.shapes import Json, array, record, string

T = TypeVar("T")

FRESH_SECONDS = 300
RETRY_SECONDS = 15
MOST_ENTRIES = 50_000


class Cache(Generic[T]):
    """One look-up at a time for each key. While Slack is unwell, the last answer stands."""

    def __init__(self, fetch: Callable[[str], Awaitable[T]], fresh: float = 0) -> None:
        self._fetch, self._fresh = fetch, fresh
        self._entries: dict[str, tuple[float, T]] = {}
        self._flights: dict[str, asyncio.Task[T]] = {}

    async def get(self, key: str) -> T:
        entry = self._entries.get(key)
        if entry and entry[0] > time.monotonic():
            return entry[1]
        if key not in self._flights:
            flight = self._flights[key] = asyncio.create_task(self._refresh(key))
            # Every caller may have been cancelled by the time it fails.
            flight.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._flights[key])

    def put(self, key: str, value: T, seconds: float | None = None) -> None:
        self._entries.pop(key, None)
        self._entries[key] = (time.monotonic() + (seconds or self._fresh or FRESH_SECONDS), value)
        if len(self._entries) > MOST_ENTRIES:
            del self._entries[next(iter(self._entries))]

    def forget(self, key: str) -> None:
        self._entries.pop(key, None)
        self._flights.pop(key, None)  # Its answer may predate the change.

    def cancel(self) -> None:
        for flight in self._flights.values():
            flight.cancel()

    async def _refresh(self, key: str) -> T:
        seconds = None
        try:
            value = await self._fetch(key)
        except (RateLimited, Unclear):
            if key not in self._entries:
                raise
            value, seconds = self._entries[key][1], RETRY_SECONDS
        finally:
            if current := self._flights.get(key) is asyncio.current_task():
                del self._flights[key]
        if current:
            self.put(key, value, seconds)
        return value


def _role(user: Json, me: Identity) -> Role:
    if user.get("is_bot") or user.get("is_workflow_bot") or user.get("id") == "USLACKBOT":
        return Role.BOT
    # On Enterprise Grid, team_id is only one of a person's workspaces.
    grid = record(user.get("enterprise_user"))
    if not me.enterprise or grid.get("enterprise_id") != me.enterprise:
        grid = {}
    at_home = user.get("team_id") == me.team
    through_grid = grid and (me.team == me.enterprise or me.team in array(grid.get("teams")))
    if user.get("deleted") or user.get("is_stranger") or not (at_home or through_grid):
        return Role.OUTSIDER
    if user.get("is_restricted") or user.get("is_ultra_restricted"):
        return Role.GUEST
    ranks = (user, grid) if at_home else (grid,)
    if any(r.get(flag) for r in ranks for flag in ("is_admin", "is_owner", "is_primary_owner")):
        return Role.ADMIN
    return Role.MEMBER


def channel_from(info: Json, me: Identity, joined: bool) -> Channel:
    kind: Literal["public", "private", "dm"] = "private"
    if info.get("is_im"):
        kind = "dm"
    elif info.get("is_private") is False and not info.get("is_mpim"):
        kind = "public"
    shared = bool(info.get("is_ext_shared") or info.get("is_pending_ext_shared"))
    name = string(info.get("name"))
    return Channel("slack", me.team, info["id"], name, kind, shared, joined or kind == "dm")


class Directory:
    def __init__(self, api: Api, fresh: float = 0) -> None:
        self._api = api
        self.people = Cache(self._person, fresh)
        self.channels = Cache(self._channel, fresh)

    async def _person(self, person_id: str) -> Person:
        me = await self._api.identity()
        if person_id == me.user:
            return Person(me.user, clean_name(me.name), Role.SELF)
        if person_id.startswith("B"):
            return Person(person_id, person_id, Role.BOT)
        try:
            user = record((await self._api.call("users.info", user=person_id)).get("user"))
        except Refused as error:
            if error.code not in ("user_not_found", "user_not_visible"):
                raise
            return Person(person_id, person_id, Role.OUTSIDER)
        zone = string(user.get("tz")) or "UTC"
        return Person(person_id, name_of(user) or person_id, _role(user, me), zone)

    async def _channel(self, channel_id: str) -> Channel:
        me = await self._api.identity()
        try:
            answer = await self._api.call("conversations.info", channel=channel_id)
        except Refused as error:
            if error.code != "channel_not_found":
                raise
            return Channel("slack", me.team, channel_id, joined=False)
        info = record(answer.get("channel")) | {"id": channel_id}
        # A group DM is visible only to its members, and may not say so.
        return channel_from(info, me, bool(info.get("is_member", info.get("is_mpim"))))
