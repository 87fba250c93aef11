"""Who people are and what channels are, remembered for a few minutes."""

from typing import Literal

from tagmate.core.chat import Channel, Person, Role
from tagmate.platforms.cache import Cache
from tagmate.platforms.shapes import Json, array, clean_name, record, string
from tagmate.platforms.slack.api import Api, Identity, Refused
from tagmate.platforms.slack.guests import Guests, is_guest
from tagmate.platforms.slack.parts import name_of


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
    if is_guest(user):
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
        self.guests = Guests(api)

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
        zone = string(user.get("tz"))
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
