"""Who people are in each chat, and which chats are forums."""

import asyncio
from dataclasses import replace

import structlog

from tagmate.core.chat import Person, Role
from tagmate.core.errors import RateLimited, Unclear
from tagmate.core.platform import Inbox
from tagmate.platforms.cache import Cache
from tagmate.platforms.recent import Recent
from tagmate.platforms.shapes import Json, record
from tagmate.platforms.telegram.api import Api, Refused
from tagmate.platforms.telegram.ids import channel_of, digits, is_small_group, name_of

log = structlog.get_logger()

FRESH_SECONDS = 60  # Only an admin bot is told when someone's role changes.
PAUSES = (0.2, 1, 3, 0)
_ROLES = {"creator": Role.ADMIN, "administrator": Role.ADMIN, "member": Role.MEMBER}


def role_of(member: Json) -> Role:
    if member.get("status") == "restricted" and member.get("is_member"):
        return Role.MEMBER if member.get("can_send_messages") else Role.GUEST
    return _ROLES.get(member.get("status", ""), Role.OUTSIDER)


class Directory:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.names: Recent[str, str] = Recent()
        self._forums: Recent[int, bool] = Recent()
        self._roles = Cache(self._ask, FRESH_SECONDS)

    def saw(self, chat: Json) -> None:
        self._forums[chat["id"]] = bool(chat.get("is_forum"))

    def changed(self, chat: int, member: Json) -> None:
        key = f"{chat} {member['user']['id']}"
        self._roles.forget(key)
        self._roles.put(key, role_of(member))

    def is_known_forum(self, chat: int) -> bool:
        return self._forums.get(chat, False)

    async def has_topics(self, chat: int) -> bool:
        """Whether a thread there is a topic. Elsewhere it is a chain of replies."""
        if chat > 0 or is_small_group(chat):
            return chat > 0
        if chat not in self._forums:
            self.saw(record(await self._api.call("getChat", chat_id=chat)) | {"id": chat})
        return self._forums[chat]

    async def person(self, chat: Json, user: Json, inbox: Inbox, *, wrote: bool = False) -> Person:
        person = Person(digits(user["id"]), name_of(user), Role.BOT)
        self.names[person.id] = person.name
        if user.get("is_bot"):
            return person
        known = chat["id"] > 0 or self._roles.is_fresh(f"{chat['id']} {user['id']}")
        worth_asking = known or await inbox.welcomes(channel_of(chat))
        role = await self._role_soon(chat["id"], user["id"]) if worth_asking else None
        if role is None:  # A bot that is no admin may be shown only the admins.
            role = Role.MEMBER if wrote else Role.OUTSIDER
        if role == Role.MEMBER and chat.get("type") == "channel":  # A subscriber only reads.
            role = Role.GUEST
        return replace(person, role=role)

    async def role(self, chat: int, user: int) -> Role | None:
        """None if Telegram won't say."""
        if chat > 0:
            return Role.MEMBER if user == chat else Role.OUTSIDER
        return await self._roles.get(f"{chat} {user}")

    async def _role_soon(self, chat: int, user: int) -> Role | None:
        """Every chat waits for this, so it soon settles for no trust."""
        for pause in PAUSES:
            try:
                return await self.role(chat, user)
            except (RateLimited, Unclear):
                await asyncio.sleep(pause)
        log.warning("Telegram did not say who a sender is, so they count as a guest", chat=chat)
        return Role.GUEST

    async def _ask(self, key: str) -> Role | None:
        chat, user = map(int, key.split())
        try:
            found = await self._api.call("getChatMember", chat_id=chat, user_id=user, wait=5)
        except Refused:
            return None
        if who := record(record(found).get("user")):
            self.names[str(user)] = name_of(who)
        return role_of(record(found))

    def cancel(self) -> None:
        self._roles.cancel()
