"""From chat to the hub, in the transaction that stores the message. Only members' words cross."""

import re

from sqlalchemy import bindparam, select

from tagmate.core.chat import MENTION, File, Message, Person, Place, Role
from tagmate.core.platform import Post
from tagmate.governance import audit
from tagmate.governance.access import with_role
from tagmate.hub.bridge.outbound import shut_because
from tagmate.hub.bridge.rows import Bridge
from tagmate.hub.posts import Draft, post
from tagmate.hub.rooms import load_room
from tagmate.hub.tables import agents, members, twins
from tagmate.runtime import wording
from tagmate.runtime.services import Services
from tagmate.store.channels import load_channel
from tagmate.store.database import Tx, upsert
from tagmate.store.messages import thread_lines
from tagmate.store.schema import messages

LONGEST = 20_000  # Characters, of which an agent's page of mail holds two such.

_NAMED = re.compile(r"(?<![\w@/.-])@([\w.-]{1,65})")
_m, _twin = messages.c, messages.alias("twin")
_PAIR = upsert(twins).on_conflict_do_nothing()
_THREAD_HERE = (
    select(_m.thread)
    .join_from(twins, _twin, _twin.c.id == twins.c.chat_message_id)
    .join(messages, _m.id == twins.c.message_id)
    .where(_twin.c.channel_id == bindparam("chat"), _m.channel_id == bindparam("room"))
    .limit(1)
)
_BY_KEY = _THREAD_HERE.where(_twin.c.key == bindparam("key"))
_BY_THREAD = _THREAD_HERE.where(_twin.c.thread == bindparam("thread"))
_LAST_OUT = _BY_THREAD.where(~twins.c.inbound).order_by(_twin.c.at.desc())
_MEMBERS = select(agents.c.name).join(members).where(members.c.channel_id == bindparam("room"))


def hear(tx: Tx, services: Services, bridge: Bridge, message: Message, message_id: int) -> None:
    """What is asked of the teammate stays in chat, since its answer draws on all of the channel."""
    chat, author = message.place.channel, message.author
    if author.role <= Role.BOT or message.addressed:
        return None
    if shut_because(services, load_channel(tx, bridge.chat_id)):  # As stored, it knows of guests.
        return None
    if (thread := _thread(tx, bridge, message)) is None:
        return None
    room = load_room(tx, bridge.channel_id)
    assert room
    if refusal := services.refusal(chat, author):
        audit.record(tx, "refusal", author.id, bridge.chat_id, reason=refusal)
    if refusal or room.archived:
        why = refusal or "Their channel is archived."
        return _tell(tx, services, message, f"This did not reach the agents. {why}")
    person = Person(f"{chat.platform}:{author.id}", wording.name(author.name), author.role)
    text = as_text(message.text, message.files)
    draft = Draft(text, thread, key=f"chat-{message_id}", at=message.at)
    if text and (number := post(tx, room, person, draft)):
        pair(tx, message_id, number, inbound=True)
    return None


def hear_early(tx: Tx, services: Services, bridge: Bridge, place: Place) -> None:
    """Replies that were stored before the delivery of what they answer was, as after a crash."""
    for line in thread_lines(tx, bridge.chat_id, place.thread):
        author = Person(line.author_id, line.author_name, Role(line.author_role))
        author = with_role(services.settings, place.channel, author)
        files = tuple(line.attachments)
        message = Message(place, line.key, author, line.text, line.at, line.addressed, files=files)
        hear(tx, services, bridge, message, line.id)


def pair(tx: Tx, chat_message_id: int, message_id: int, *, inbound: bool) -> None:
    ids = {"chat_message_id": chat_message_id, "message_id": message_id}
    tx.run(_PAIR, ids | {"inbound": inbound})


def as_text(text: str, files: tuple[File, ...] | list[File]) -> str:
    text = wording.clip(MENTION.sub(lambda found: f"@{found[2] or found[1]}", text), LONGEST)
    attached = (f"(attached in chat, and not passed on: {file.name[:200]})" for file in files[:20])
    return "\n".join((text, *attached)).strip()


def _thread(tx: Tx, bridge: Bridge, message: Message) -> str | None:
    """The hub's thread that it joins; "" to start one; None if it is not for the agents."""
    here = {"chat": bridge.chat_id, "room": bridge.channel_id}
    thread = message.place.thread
    found = message.reply_to and tx.one(_BY_KEY, here | {"key": message.reply_to})
    if not found and thread not in ("", message.id):
        found = tx.one(_BY_THREAD, here | {"thread": thread})
    if found:
        return str(found.thread)
    if message.at < bridge.since or not (bridge.everything or _names_agent(tx, bridge, message)):
        return None
    # Where there are no threads, people answer by simply writing next.
    latest = None if thread else tx.one(_LAST_OUT, here | {"thread": ""})
    return str(latest.thread) if latest else ""


def _names_agent(tx: Tx, bridge: Bridge, message: Message) -> bool:
    """In the author's own words: not in a quotation, and not by mentioning a namesake."""
    own = (line for line in MENTION.sub(" ", message.text).splitlines() if not line.startswith(">"))
    named = {name.lower().rstrip(".") for line in own for name in _NAMED.findall(line)}
    present = tx.all(_MEMBERS, {"room": bridge.channel_id}) if named else ()
    return not named.isdisjoint({"agents", *(name for (name,) in present)})


def _tell(tx: Tx, services: Services, message: Message, text: str) -> None:
    place = message.place
    if place.thread == message.id:  # A private note shows only in a thread that exists.
        place = Place(place.channel)
    tx.then(services.outbox.whisper, place, message.author.id, Post(text))
