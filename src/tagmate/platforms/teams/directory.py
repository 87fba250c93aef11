"""Who people are and what chats are. The connector decides access; Graph only adds to it."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from tagmate.core.chat import Person, Role
from tagmate.core.errors import PlatformError
from tagmate.platforms.cache import Cache
from tagmate.platforms.shapes import Json, array, clean_name, first, records, string
from tagmate.platforms.teams.api import QUICK, Api, Refused
from tagmate.platforms.teams.references import Reference, References

# Ids become parts of paths and of addresses.
ID = re.compile(r"\w[\w:@.=+-]{0,199}", re.ASCII)
MOST_PAGES = 20


def id_of(account: Json) -> str:
    """Entra's id is the same in every chat, and is the one that an operator can look up."""
    found = first(account, "aadObjectId", "objectId").lower() or first(account, "id")
    return found if ID.fullmatch(found) else ""


async def _if_allowed(call: Awaitable[Json]) -> Json:
    with suppress(Refused):
        return await call
    return {}


class Directory:
    def __init__(self, api: Api, references: References) -> None:
        self._api, self._settings, self._references = api, api.settings, references
        self._members = Cache(self._member)
        self._owners = Cache(self._owners_of)
        self._described = Cache(self._describe)
        self._guests = Cache(self._finds_guests)
        self.caches = {"members": self._members, "owners": self._owners, "guests": self._guests}
        self._zones: dict[str, str] = {}
        self.me = Person(api.settings.app_id, "Tagmate", Role.SELF)

    async def member(self, chat: Reference, any_id: str) -> Json:
        """The roster's entry, by Teams' id or Entra's. Empty for someone who is not in the chat."""
        return await self._members.get(f"{chat.id} {any_id}") if ID.fullmatch(any_id) else {}

    async def person(self, chat: Reference, account: Json, zone: str = "") -> Person:
        if first(account, "id") == self.me.id:
            return self.me
        who, name = id_of(account), clean_name(first(account, "name"))
        if first(account, "id").startswith("28:") or account.get("role") == "bot":
            return Person(who, name or who, Role.BOT)
        entry = await self.member(chat, first(account, "id"))
        who = id_of(entry) or who
        if zone:
            self._zones[who] = zone[:60]
        role = self._role(entry)
        if role is Role.MEMBER and chat.group:
            with suppress(PlatformError):
                role = Role.ADMIN if who in await self._owners.get(chat.id) else role
        name = clean_name(first(entry, "name")) or name or who
        return Person(who, name, role, self._zones.get(who, ""))

    async def described(self, chat: Reference) -> Reference:
        """The chat with its name and audience. While those can't be had, the last ones stand."""
        if chat.type != "personal":
            with suppress(PlatformError):
                await self._described.get(chat.id)
        return self._references.known[chat.id]

    async def has_guests(self, chat: Reference) -> bool:
        return await self._guests.get(chat.id)

    def forget(self, chat: Reference, accounts: Iterable[Json]) -> None:
        """Something changed in the chat, or anywhere in its team."""
        ids = [found for account in accounts for found in (first(account, "id"), id_of(account))]
        for other in self.with_team(chat):
            self._described.forget(other.id)
            self._owners.forget(other.id)
            self._guests.forget(other.id)
            for any_id in ids:
                self._members.forget(f"{other.id} {any_id}")

    def with_team(self, chat: Reference) -> list[Reference]:
        known = self._references.known.values()
        return [r for r in known if r.id == chat.id or (chat.team and r.team == chat.team)]

    async def channels_of(self, chat: Reference) -> dict[str, Json]:
        """Its team's channels, by id."""
        url = chat.connector("teams", chat.team, "conversations")
        answer = await _if_allowed(self._api.connector("a look-up", "GET", url, seconds=QUICK))
        listed = records(answer.get("conversations"))
        return {c["id"]: c for c in listed if ID.fullmatch(first(c, "id"))}

    def close(self) -> None:
        for cache in (self._members, self._owners, self._described, self._guests):
            cache.cancel()

    def _role(self, entry: Json) -> Role:
        if not entry or self._is_foreign(entry):
            return Role.OUTSIDER
        # Reports differ on whether userRole is reliable, and a guest's sign-in name also tells.
        guest = "#ext#" in first(entry, "userPrincipalName").lower()
        if guest or first(entry, "userRole").lower() not in ("", "user"):
            return Role.GUEST
        return Role.MEMBER

    def _is_foreign(self, entry: Json) -> bool:
        tenant = first(entry, "tenantId").lower()
        return not self._settings.playground and tenant != self._settings.tenant

    async def _member(self, key: str) -> Json:
        chat_id, _, any_id = key.partition(" ")
        url = self._references.known[chat_id].conversation("", "members", any_id)
        try:
            entry = await self._api.connector("a look-up", "GET", url, seconds=QUICK)
        except Refused as error:
            if error.status not in (400, 403, 404):
                raise
            return {}
        if id_of(entry) != any_id:
            self._members.put(f"{chat_id} {id_of(entry)}", entry)
        return entry

    async def _owners_of(self, chat_id: str) -> frozenset[str]:
        chat, owners = self._references.known[chat_id], set()
        url = chat.graph(self._settings, "members")
        if chat.membership == "standard":
            url = self._settings.graph_url / "teams" / chat.group / "members"
        with suppress(Refused):
            async for member in self._api.graph_items("a look-up", url, QUICK):
                if "owner" in array(member.get("roles")):
                    owners.add(first(member, "userId").lower())
        return frozenset(owners)

    async def _describe(self, chat_id: str) -> None:
        if (chat := self._references.known[chat_id]).type != "channel":
            await self._change(chat_id, shared=await self._may_have(chat, self._is_foreign))
        elif chat.team:
            await self._ask_graph(await self._ask_connector(chat))

    async def _ask_connector(self, chat: Reference) -> Reference:
        url = chat.connector("teams", chat.team)
        team, channels = await asyncio.gather(
            _if_allowed(self._api.connector("a look-up", "GET", url, seconds=QUICK)),
            self.channels_of(chat),
        )
        listed = channels.get(chat.id, {})
        # A list that gives no types holds only standard channels, and General has no name in it.
        membership = first(listed, "type") or chat.membership or ("standard" if listed else "")
        name = first(listed, "name") or chat.name or ("General" if chat.id == chat.team else "")
        group = first(team, "aadGroupId")
        return await self._change(
            chat.id,
            group=group if ID.fullmatch(group) else chat.group,
            name=clean_name(name),
            membership=membership,
            shared=membership not in ("standard", "private"),
        )

    async def _ask_graph(self, chat: Reference) -> None:
        if not chat.group:
            return
        urls = self._settings.graph_url / "teams" / chat.group, chat.graph(self._settings)
        team, channel = await asyncio.gather(
            *(_if_allowed(self._api.graph("a look-up", url, seconds=QUICK)) for url in urls)
        )
        membership = first(channel, "membershipType") or chat.membership
        await self._change(
            chat.id,
            name=clean_name(first(channel, "displayName")) or chat.name,
            membership=membership,
            public=membership == "standard" and first(team, "visibility").lower() == "public",
            shared=membership not in ("standard", "private"),
        )

    async def _finds_guests(self, chat_id: str) -> bool:
        chat = self._references.known[chat_id]
        return await self._may_have(chat, lambda entry: self._role(entry) < Role.MEMBER)

    async def _may_have(self, chat: Reference, such: Callable[[Json], bool]) -> bool:
        """Also true if the roster can't be read to its end."""
        query = {"pageSize": "500"}
        for _ in range(MOST_PAGES):
            url = chat.conversation("", "pagedmembers") % query
            page = await _if_allowed(self._api.connector("a look-up", "GET", url, seconds=QUICK))
            if not page or any(map(such, records(page.get("members")))):
                return True
            if not (token := string(page.get("continuationToken"))):
                return False
            query["continuationToken"] = token
        return True

    async def _change(self, chat_id: str, **values: object) -> Reference:
        changed = replace(self._references.known[chat_id], **values)  # type: ignore[arg-type]
        return await self._references.save(changed)
