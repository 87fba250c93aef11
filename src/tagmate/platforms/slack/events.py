"""Slack's payloads as Tagmate's events."""

import asyncio
import contextlib
import re
from dataclasses import replace

from tagmate.core.chat import (
    Channel,
    ChannelUpdate,
    Click,
    Deletion,
    Event,
    File,
    Message,
    Person,
    Place,
    Reaction,
    Role,
    Stop,
)
from tagmate.core.errors import PlatformError
from tagmate.platforms.shapes import Json, first, record, records, seconds, string
from tagmate.platforms.slack import reading
from tagmate.platforms.slack.api import Api, Identity
from tagmate.platforms.slack.directory import Directory
from tagmate.platforms.slack.guests import is_guest
from tagmate.platforms.slack.parts import (
    SPOKEN,
    app_author,
    conversation,
    edited_at,
    file_from,
    shared_files,
)

MOST_NAMES = 30  # Looked up for one message. Further mentions keep their ids.

_LEFT = ("channel_left", "group_left", "channel_deleted", "group_deleted")
_CHANGED = ("channel_rename", "group_rename", "channel_shared", "channel_unshared")
_RENAMED = ("channel_name", "group_name", "channel_convert_to_private", "channel_convert_to_public")


def channel_id(payload: Json) -> str:
    event = record(payload.get("event")) or payload
    channel = event.get("channel")
    return (
        string(channel)
        or string(record(channel).get("id"))
        or string(event.get("new_channel_id"))
        or string(record(event.get("item")).get("channel"))
        or string(record(event.get("container")).get("channel_id"))
    )


def _content(message: Json) -> tuple[str, list[str]]:
    """What an edit can change, and a link preview can't."""
    files = [first(f, "id") for f in records(message.get("files")) if f.get("mode") != "tombstone"]
    return reading.markup(message, linked=False), files


class Translator:
    def __init__(self, api: Api, directory: Directory) -> None:
        self._api = api
        self._people, self._channels = directory.people, directory.channels
        self._guests = directory.guests

    async def translate(self, payload: Json) -> Event | None:
        """The event that a payload reports, if any. Raises if a look-up for access fails."""
        me = await self._api.identity()
        event = record(payload.get("event"))
        kind = string(event.get("type"))
        if kind == "user_change":
            self._people.forget(string(record(event.get("user")).get("id")))
            if is_guest(record(event.get("user"))):
                self._guests.changed()
        if not channel_id(payload):
            return None
        if payload.get("type") == "block_actions":
            return await self._click(payload, me)
        if kind in ("message", "app_mention"):
            return await self._said(payload, event, me)
        if kind in ("reaction_added", "reaction_removed"):
            return await self._reaction(payload, event, me)
        if kind == "agent_session_stopped" and (user := string(event.get("user"))):
            place = Place(await self._channel(payload), string(event.get("thread_ts")))
            return Stop(place, await self._people.get(user))
        if kind in ("member_joined_channel", "member_left_channel"):
            if event.get("user") == me.user:
                return await self._update(payload, joined=kind == "member_joined_channel")
            self._guests.moved(channel_id(payload))
            if (await self._people.get(string(event.get("user")))).role == Role.GUEST:
                self._guests.changed()
        elif kind in (*_LEFT, *_CHANGED, "channel_id_changed"):
            return await self._update(payload, joined=False if kind in _LEFT else None)
        return None

    async def message(self, channel: Channel, raw: Json, changed: float = 0) -> Message | None:
        """A message from an event or from history; None for joins and other notices."""
        ts = string(raw.get("ts"))
        if string(raw.get("subtype")) not in SPOKEN or not (at := seconds(ts)):
            return None
        me = await self._api.identity()
        if not (author := await self._author(raw, me)):
            return None
        ours = author.role is Role.SELF
        text = reading.own_markup(raw) if ours else reading.markup(raw)
        if "<" in text or "&" in text:
            text = reading.readable(text, await self._names(text))
        thread = conversation(channel, ts, string(raw.get("thread_ts")), me.agents)
        return Message(
            Place(channel, thread),
            ts,
            author,
            text,
            at,
            addressed=not ours and (channel.kind == "dm" or me.is_mentioned(raw)),
            edited_at=changed or edited_at(raw),
            files=tuple([await self._file(file) for file in shared_files(raw)]),
        )

    async def _said(self, payload: Json, event: Json, me: Identity) -> Event | None:
        subtype = string(event.get("subtype"))
        if subtype in _RENAMED:
            return await self._update(payload, joined=None)
        if subtype == "message_deleted":
            ts = string(event.get("deleted_ts"))
            return Deletion(await self._channel(payload), ts) if ts else None
        raw = record(event.get("message")) if subtype == "message_changed" else event
        if raw.get("subtype") == "tombstone" and (ts := string(raw.get("ts"))):
            return Deletion(await self._channel(payload), ts)
        if me.wrote(raw):
            return None
        changed = 0.0
        if raw is not event:
            before = record(event.get("previous_message"))
            if _content(before) == _content(raw) or not (
                before or edited_at(raw) or raw.get("bot_id")
            ):
                return None
            # An app's update, or a removed file, may leave `edited` as it was.
            changed = edited_at(raw)
            if changed <= edited_at(before):
                changed = seconds(first(event, "event_ts", "ts"))
        return await self.message(await self._channel(payload), raw, changed)

    async def _reaction(self, payload: Json, event: Json, me: Identity) -> Reaction | None:
        user, ts = string(event.get("user")), string(record(event.get("item")).get("ts"))
        emoji = string(event.get("reaction")).partition("::")[0]
        if not (user and ts and emoji) or user == me.user:
            return None
        channel, person = await self._channel(payload), await self._people.get(user)
        return Reaction(channel, ts, person, emoji, event["type"] == "reaction_added")

    async def _channel(self, payload: Json) -> Channel:
        channel = await self._channels.get(channel_id(payload))
        if not channel.joined and record(payload.get("event")).get("type") == "message":
            # Only members hear messages, so the invitation may not have reached us yet.
            self._channels.forget(channel.id)
            channel = await self._channels.get(channel.id)
        if payload.get("is_ext_shared_channel") and not channel.shared:
            channel = replace(channel, shared=True)
            self._channels.put(channel.id, channel)
        return channel

    async def _update(self, payload: Json, joined: bool | None) -> ChannelUpdate:
        event = payload["event"]
        old_id = string(event.get("old_channel_id"))
        self._channels.forget(old_id)
        self._channels.forget(channel_id(payload))
        channel = await self._channel(payload)
        # The look-up can lag behind the event; believe whichever allows less.
        channel = replace(
            channel,
            joined=channel.joined and joined is not False,
            shared=channel.shared or event["type"] == "channel_shared",
        )
        self._channels.put(channel.id, channel)
        return ChannelUpdate(channel, old_id or None)

    async def _click(self, payload: Json, me: Identity) -> Click | None:
        user = string(record(payload.get("user")).get("id"))
        buttons = [a for a in records(payload.get("actions")) if a.get("type") == "button"]
        if not user or not buttons:
            return None
        channel = await self._channel(payload)
        holder = record(payload.get("container"))
        thread = first(holder, "thread_ts") or first(record(payload.get("message")), "thread_ts")
        ts = "" if holder.get("is_ephemeral") else string(holder.get("message_ts"))
        return Click(
            Place(channel, conversation(channel, ts, thread, me.agents)),
            await self._people.get(user),
            action=re.sub(r"#\d+$", "", string(buttons[0].get("action_id"))),
            value=string(buttons[0].get("value")),
            token=string(payload.get("response_url")),
        )

    async def _author(self, raw: Json, me: Identity) -> Person | None:
        if me.wrote(raw):
            return await self._people.get(me.user)
        if not (author := first(raw, "user", "bot_id")):
            return None
        return app_author(raw) or await self._people.get(author)

    async def _names(self, text: str) -> dict[str, str]:
        wanted = list(dict.fromkeys(reading.REFERENCE.findall(text)))[:MOST_NAMES]
        lookups = [self._name(sign, target) for sign, target in wanted]
        names = [await lookups[0]] if len(lookups) == 1 else await asyncio.gather(*lookups)
        return {target: name for (_, target), name in zip(wanted, names, strict=True) if name}

    async def _name(self, sign: str, target: str) -> str:
        # A name decides nothing, so the message does not depend on it.
        with contextlib.suppress(PlatformError):
            if sign == "@":
                return (await self._people.get(target)).name
            # The teammate may know a private channel's name where the readers don't.
            if (channel := await self._channels.get(target)).kind == "public":
                return channel.name
        return ""

    async def _file(self, file: Json) -> File:
        file_id = file["id"]
        if file.get("file_access") == "check_file_info":
            with contextlib.suppress(PlatformError):  # A download will give the reason.
                file = record((await self._api.call("files.info", file=file_id)).get("file"))
        return file_from(file | {"id": file_id})
