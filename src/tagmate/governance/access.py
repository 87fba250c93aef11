"""Who may do what."""

from collections.abc import Iterable
from dataclasses import replace

from tagmate.config.policy import Access
from tagmate.config.settings import Settings
from tagmate.core.chat import Channel, Person, Role
from tagmate.core.errors import NotAllowed


def is_named(names: Iterable[str], channel: Channel, person: Person) -> bool:
    """Lists hold ids, bare or as `platform:id`. Never display names, which anyone can take."""
    if not names:
        return False
    ids = {person.id.lower(), f"{channel.platform}:{person.id}".lower()}
    return any(name.strip().lower() in ids for name in names)


def with_role(
    settings: Settings, channel: Channel, person: Person, admins: Iterable[str] = ()
) -> Person:
    """The person, with any higher role that the operator gave them."""
    if person.role <= Role.BOT:
        return person
    if is_named(settings.tagmate_admins, channel, person):
        return replace(person, role=Role.OPERATOR)
    if person.role == Role.MEMBER and is_named(admins, channel, person):
        return replace(person, role=Role.ADMIN)
    return person


def closed_because(settings: Settings, channel: Channel) -> str | None:
    """Why the teammate neither listens nor works in this channel, if that is so."""
    if not channel.joined:
        return "I only work in channels that I was invited to. Invite me, then ask again."
    if channel.platform == "slack":
        workspaces, listed = settings.allowed_workspace_ids, settings.slack_channel_ids
        if workspaces and channel.workspace not in workspaces:
            return "I am not switched on for this workspace."
        # Nobody knows a DM's id in advance, so a list of people opens their DMs.
        open_dm = channel.kind == "dm" and settings.slack_allowed_user_ids
        if listed and channel.id not in listed and not open_dm:
            return "I am not switched on here. Whoever runs me can add this conversation."
    return None


def refused_because(settings: Settings, channel: Channel, person: Person) -> str | None:
    """Why this person can't start, steer or stop work here, if that is so."""
    if closed := closed_because(settings, channel):
        return closed
    if person.role < Role.MEMBER:
        return "I only take requests from full members of this workspace."
    listed = settings.slack_allowed_user_ids
    if channel.platform == "slack" and listed and person.id not in listed:
        return "You are not on my list of people. Whoever runs me can add you."
    return None


def unlisted_because(access: Access, channel: Channel, person: Person) -> str | None:
    """Why the channel's own list keeps this person from asking, if it does. Admins always may."""
    if access.askers is None or person.role >= Role.ADMIN:
        return None
    if is_named((*access.askers, *access.admins), channel, person):
        return None
    return "In this channel I only take requests from certain people. Whoever runs me can add you."


def require(person: Person, role: Role, doing: str) -> None:
    if person.role < role:
        who = {Role.OPERATOR: "the operator", Role.ADMIN: "a channel admin"}.get(role, "a member")
        raise NotAllowed(f"Only {who} can {doing}.")
