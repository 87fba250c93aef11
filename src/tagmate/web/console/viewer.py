"""Who is looking, and which channels are theirs. Roles are looked up afresh, never stored."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sqlalchemy import select

from tagmate.core.chat import Channel, Person, Role
from tagmate.core.errors import ConfigError, NotAllowed, PlatformError
from tagmate.core.platform import Members
from tagmate.governance import audit
from tagmate.governance.access import closed_because, is_named, with_role
from tagmate.hub.names import is_hub, is_hub_dm
from tagmate.platforms.cache import Cache
from tagmate.runtime.context import Scope
from tagmate.runtime.services import Services
from tagmate.store.channels import all_channels, load_channel
from tagmate.store.database import Tx
from tagmate.store.local_people import find_account
from tagmate.store.schema import messages
from tagmate.web.console.sessions import Identity
from tagmate.web.console.tokens import Token

MEMBERSHIP_SECONDS = 60
_AUDIT_EVERY = 15 * 60  # A page that updates itself is one look, not hundreds.
_ASK_SECONDS = 10


class NotFound(NotAllowed):
    """There is no such thing, or this person must not learn that there is."""


class NotYours(NotFound):
    """It may exist, so unlike any other `NotFound` it is audited as a refusal."""


class Directory:
    """What the platforms say of people, remembered briefly so that a page need not wait."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self.audited: dict[tuple[object, ...], float] = {}  # When each entry was last made.
        self._standings = Cache(self._ask, MEMBERSHIP_SECONDS)
        self._asking = asyncio.Semaphore(4)

    async def standing(self, channel_id: int, person_id: str) -> tuple[Role, bool]:
        """Their role in a channel, and whether they can read it. No answer means no."""
        try:
            async with asyncio.timeout(_ASK_SECONDS):
                return await self._standings.get(f"{channel_id} {person_id}")
        except (PlatformError, TimeoutError):
            return Role.OUTSIDER, False

    async def _ask(self, key: str) -> tuple[Role, bool]:
        services, (number, _, person_id) = self.services, key.partition(" ")
        channel = await services.db.read(load_channel, int(number))
        platform = services.registry.platforms.get(channel.platform)
        if platform is None or closed_because(services.settings, channel):
            return Role.OUTSIDER, False
        if channel.kind == "dm" and not await services.db.read(_spoke, int(number), person_id):
            return Role.OUTSIDER, False
        async with self._asking:
            role = (await platform.person(channel, person_id)).role
            if role >= Role.MEMBER and channel.kind == "private" and isinstance(platform, Members):
                return role, await platform.has_member(channel, person_id)
        return role, role >= Role.MEMBER


@dataclass(slots=True)
class Viewer:
    """Made for one request."""

    directory: Directory
    identity: Identity
    person: Person  # With their role beyond any one channel. Someone from a chat has MEMBER.
    csrf: str = ""  # What a request must carry to change anything. Empty if no cookie is used.
    token: Token | None = None  # If they came by one. It may narrow their channels.
    has_intruded: bool = False  # This request opened a private channel that they are not in.
    _scopes: Mapping[int, Scope] | None = field(default=None, init=False)

    @property
    def services(self) -> Services:
        return self.directory.services

    @property
    def is_operator(self) -> bool:
        return self.person.role == Role.OPERATOR

    @property
    def sees_everything(self) -> bool:
        return self.is_operator and not self.is_confined

    @property
    def is_confined(self) -> bool:
        return bool(self.token and self.token.channels is not None)

    @property
    def chats_here(self) -> bool:
        """Whether local channels are theirs."""
        return self.is_operator or self.identity.platform == "local"

    async def scopes(self, role: Role = Role.MEMBER) -> dict[int, Scope]:
        """By id, the channels in which they have at least this role."""
        if self._scopes is None:
            known = await self.services.db.read(all_channels)
            if self.chats_here:  # No platform is asked, so tasks would only cost time.
                found = [await self._scope(*pair) for pair in known.items()]
            else:
                found = await asyncio.gather(*(self._scope(*pair) for pair in known.items()))
            self._scopes = {scope.channel_id: scope for scope in found if scope}
        if self.is_operator:
            return dict(self._scopes)
        return {n: scope for n, scope in self._scopes.items() if _role_in(scope) >= role}

    async def scope(self, folder: str) -> Scope:
        for channel_id, channel in (await self.services.db.read(all_channels)).items():
            if channel.folder == folder and (scope := await self._scope(channel_id, channel)):
                scope.confined = self.is_confined
                return scope
        raise NotYours("There is no such channel, or it is not one of yours.")

    async def is_admin(self) -> bool:
        """Of any channel."""
        return self.person.role >= Role.ADMIN or bool(await self.scopes(Role.ADMIN))

    async def may_read(self, scope: Scope) -> bool:
        """Whether a list may show what was said there. A private channel takes a member."""
        channel = scope.channel
        if is_chat(channel) or channel.kind == "public":
            return True
        if is_hub(channel):  # The operator is in all of it but the agents' DMs.
            return self.is_operator and not is_hub_dm(channel)
        if not self._is_from(channel):
            return False
        return (await self.directory.standing(scope.channel_id, self.identity.person_id))[1]

    async def open(self, scope: Scope) -> bool:
        """Call before a page shows a channel's content. True if this look is on the record."""
        if await self.may_read(scope):
            return False
        if not self.is_operator:
            raise NotAllowed("Only its members can see what is said in a private channel.")
        await self._audit("private_opened", scope.channel_id)
        self.has_intruded = True
        return True

    async def note_refusal(self, route: str, folder: str | None, reason: str) -> None:
        """In the record of the channel that the request named, if there is one."""
        known = await self.services.db.read(all_channels) if folder else {}
        channel_id = next((n for n, channel in known.items() if channel.folder == folder), None)
        token = {"token": self.token.id} if self.token else {}
        await self._audit("refusal", channel_id, route=route, reason=reason, **token)

    async def _audit(self, action: str, channel_id: int | None, **detail: object) -> None:
        made, key = self.directory.audited, (self.identity, action, channel_id, *detail.values())
        if made.get(key, 0) < time.time() - _AUDIT_EVERY:
            entry = action, self.person.id, channel_id, None
            await self.services.db.write(audit.record, *entry, **detail)
            made[key] = time.time()

    def _is_from(self, channel: Channel) -> bool:
        """Ids are a platform's own. Where a DM has no workspace, one person spans several."""
        who = self.identity
        if who.platform == "local":
            return is_chat(channel)
        return channel.platform == who.platform and who.workspace in ("", channel.workspace)

    async def _scope(self, channel_id: int, channel: Channel) -> Scope | None:
        services, person = self.services, self.person
        if self.token and self.token.channels is not None and channel_id not in self.token.channels:
            return None
        if self.is_operator:
            named = f"{self.identity.platform}:{person.id}"
            # In a local channel they need the id under which TAGMATE_ADMINS knows them.
            prefixed = replace(person, id=named)
            if channel.platform == "local" != self.identity.platform and is_named(
                services.settings.tagmate_admins, channel, prefixed
            ):
                person = prefixed
            return Scope(services, channel_id, channel, person)
        if not self._is_from(channel):
            return None
        if channel.platform == "local":
            return Scope(services, channel_id, channel, person)
        role, inside = await self.directory.standing(channel_id, person.id)
        scope = Scope(services, channel_id, channel, replace(person, role=role))
        admits = inside and not services.refusal(channel, replace(person, role=role))
        return scope if admits and _role_in(scope) >= Role.ADMIN else None


async def viewer_of(directory: Directory, who: Identity, csrf: str = "") -> Viewer | None:
    """None if they have been removed."""
    services = directory.services
    person = Person(who.person_id, who.name, Role.MEMBER)
    if who.platform == "local":
        if not (account := await services.db.read(find_account, who.person_id)):
            return None
        person = account.person
    home = Channel(who.platform, who.workspace, "")
    return Viewer(directory, who, with_role(services.settings, home, person), csrf)


def is_chat(channel: Channel) -> bool:
    """One of the channels in which people talk here. Coding agents have local ones of their own."""
    return channel.platform == "local" and not channel.workspace


def _role_in(scope: Scope) -> Role:
    try:
        return scope.person.role
    except ConfigError:  # Its list of admins can't be read, so it names nobody.
        return min(person.role for person in scope.directors)


def _spoke(tx: Tx, channel_id: int, person_id: str) -> bool:
    theirs = messages.c.channel_id == channel_id, messages.c.author_id == person_id
    return tx.one(select(messages.c.id).where(*theirs).limit(1)) is not None
