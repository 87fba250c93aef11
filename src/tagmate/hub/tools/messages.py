"""Sending, reading, waiting and searching."""

from dataclasses import replace
from typing import Annotated, Any

import orjson
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tagmate.core.errors import TagmateError
from tagmate.hub import inbox, members, names, posts, rooms, sending, wording
from tagmate.hub.agents import Caller
from tagmate.hub.posts import Posted
from tagmate.hub.rooms import Room
from tagmate.hub.session import Call, Hub
from tagmate.hub.tools.arguments import Limit, Metadata, Name, Query, Scope, decoded, draft, moment
from tagmate.store.database import Tx

MAX_BULK, MAX_WAIT = 100, 600


class Outgoing(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    content: str
    channel_id: Name | None = None
    recipient_id: Name | None = None
    metadata: Metadata | None = None
    scope: Scope = "all"
    thread_id: Name | None = None


async def send_channel_message(
    call: Call,
    channel_id: Name,
    content: str,
    metadata: Metadata | None = None,
    scope: Scope = "all",
    thread_id: Name = "",
) -> str:
    """Post Markdown in a channel. A bare name is the project's channel, or else the global one;
    write global:NAME or PROJECT:NAME to choose. thread_id is the number of a message to reply to,
    or a topic's name."""
    how: dict[str, Any] = {"metadata": metadata, "scope": scope, "thread_id": thread_id}
    return await call.write(
        _send, call.hub, Outgoing(content=content, channel_id=channel_id, **how)
    )


async def send_direct_message(
    call: Call,
    recipient_id: Name,
    content: str,
    metadata: Metadata | None = None,
    scope: Scope = "all",
    thread_id: Name = "",
) -> str:
    """Send a private message to an agent: NAME, or NAME@PROJECT in a linked project."""
    how: dict[str, Any] = {"metadata": metadata, "scope": scope, "thread_id": thread_id}
    message = Outgoing(content=content, recipient_id=recipient_id, **how)
    return await call.write(_send, call.hub, message)


async def send_messages(
    call: Call,
    messages: Annotated[
        list[Outgoing], Field(min_length=1, max_length=MAX_BULK), BeforeValidator(decoded)
    ],
) -> str:
    """Send several messages in order, all or none. Each has a channel_id or a recipient_id."""

    def work(tx: Tx, caller: Caller) -> str:
        results = []
        for number, message in enumerate(messages, 1):
            try:
                results.append(_store(tx, caller, call.hub, message))
            except TagmateError as error:
                raise TagmateError(f"Nothing was sent. Message {number}: {error}") from None
        call.hub.pace(caller, len(messages))
        return "\n".join(results)

    return await call.write(work)


async def get_messages(
    call: Call,
    limit: Limit = 20,
    since: Name = "",
    unread_only: bool = False,
    channel_id: Name = "",
) -> str:
    """Read your channels, DMs and notes: the unread first, which become read, then the latest.
    since is an ISO time or an age such as 2h. channel_id reads one channel, subscribed or not."""
    after = moment(since) if since.strip() else 0

    def work(tx: Tx, caller: Caller) -> str:
        only, kept_since = _channel(tx, caller, channel_id), call.hub.rules.kept_since
        found = inbox.read_mail(
            tx, caller, limit, kept_since, since=after, unread_only=unread_only, only=only
        )
        return wording.mail(caller, found)

    return await call.write(work)


async def wait_for_messages(
    call: Call,
    timeout_seconds: Annotated[float, Field(ge=0, le=MAX_WAIT)] = 50,
    channel_id: Name = "",
    limit: Limit = 20,
) -> str:
    """Return your unread messages as soon as there are any. Use this instead of polling."""
    kept_since = call.hub.rules.kept_since
    only = await call.read(_subscribed, channel_id)

    def take(tx: Tx, caller: Caller) -> str:
        found = inbox.read_mail(tx, caller, limit, kept_since, unread_only=True, only=only)
        return wording.mail(caller, found) if found.new else ""

    async def check() -> str:
        return await call.write(take) if await call.read(inbox.has_mail, kept_since, only) else ""

    found = await call.hub.watch.until(check, timeout_seconds)
    return found or f"No new messages in {timeout_seconds:g} s."


async def get_thread(call: Call, thread_id: Name, channel_id: Name = "", limit: Limit = 50) -> str:
    """Read a whole thread, given the number of any message in it, or a topic and its channel."""

    def work(tx: Tx, caller: Caller) -> str:
        readable = {room.channel_id: room for room in _readable(tx, caller)}
        room, number = _channel(tx, caller, channel_id), thread_id.strip().strip("#[]")
        if not room and number.isascii() and number.isdigit() and len(number) < 19:
            room = next(
                (readable.get(p.channel_id) for p in posts.posts_by_id(tx, [int(number)])), None
            )
        if not room:
            example = names.call("get_thread", thread_id="release-plan", channel_id="dev")
            raise TagmateError(f"Give the number of a message that you can read, or use {example}.")
        since = 0 if room.kind == "notes" else call.hub.rules.kept_since
        found = posts.thread_posts(tx, room, posts.thread_key(tx, room, thread_id), limit, since)
        return wording.listing(caller, found, readable) or "Nothing is in that thread."

    return await call.read(work)


async def search_messages(
    call: Call,
    query: Query,
    scope: Scope = "all",
    limit: Limit = 10,
    channel_id: Name = "",
    metadata: Metadata | None = None,
) -> str:
    """Search channels, your DMs and your notes, by words and by meaning. With metadata, only
    messages whose metadata has those values."""
    if not query.strip():
        raise TagmateError(f"Give words to look for, or use {names.call('get_messages')}.")

    def choose(tx: Tx, caller: Caller) -> tuple[Caller, list[Room]]:
        if room := _channel(tx, caller, channel_id, scope):
            return caller, [room]
        return caller, [room for room in _readable(tx, caller) if rooms.in_scope(room, scope)]

    def matches(post: Posted) -> bool:
        return _holds(orjson.loads(post.metadata or "{}"), metadata)

    caller, chosen = await call.read(choose)
    found, remark = await call.hub.finder.find(chosen, query, limit, matches if metadata else None)
    shown = wording.listing(caller, found, {room.channel_id: room for room in chosen})
    return "\n".join(filter(None, (shown or "Nothing found.", remark)))


def _send(tx: Tx, caller: Caller, hub: Hub, message: Outgoing) -> str:
    result = _store(tx, caller, hub, message)
    hub.pace(caller)
    return result


def _store(tx: Tx, caller: Caller, hub: Hub, message: Outgoing) -> str:
    said, scope, hint = draft(hub, message.content, message.metadata), message.scope, ""
    if message.channel_id is not None and message.recipient_id is None:
        room = sending.channel_for(tx, caller, hub.rules, message.channel_id, scope)
        if not members.is_member(tx, caller.agent, room):
            joining = names.call("subscribe_to_channel", channel_id=wording.title(caller, room))
            hint = f" To hear replies: {joining}."
    elif message.recipient_id is not None and message.channel_id is None:
        to = sending.recipient(tx, caller, message.recipient_id, scope)
        room = sending.direct_room(tx, caller, to, scope)
    else:
        raise TagmateError("Give either channel_id or recipient_id.")
    if message.thread_id:
        said = replace(said, thread=posts.thread_key(tx, room, hub.clean(message.thread_id)))
    return f"Sent [{sending.send(tx, caller, room, said)}] in {wording.title(caller, room)}.{hint}"


def _channel(tx: Tx, caller: Caller, written: str, scope: Scope = "all") -> Room | None:
    return rooms.existing_channel(tx, caller.project, written, scope) if written.strip() else None


def _subscribed(tx: Tx, caller: Caller, written: str) -> Room | None:
    if (room := _channel(tx, caller, written)) and not members.is_member(tx, caller.agent, room):
        joining = names.call("subscribe_to_channel", channel_id=written)
        raise TagmateError(f"Nothing would reach you there. First use {joining}.")
    return room


def _readable(tx: Tx, caller: Caller) -> list[Room]:
    own = [room for room in members.rooms_of(tx, caller) if room.kind != "channel"]
    return rooms.channels_for(tx, caller.project) + own


def _holds(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(_holds(value.get(k), wanted[k]) for k in wanted)
    return bool(value == wanted or (isinstance(value, list) and wanted in value))


READ_ONLY = (get_messages, wait_for_messages, get_thread, search_messages)
TOOLS = (send_channel_message, send_direct_message, send_messages, *READ_ONLY)
