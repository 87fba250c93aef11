"""Chats and people, what they do, and the updates that the bot gets for it."""

import asyncio
import copy
import itertools
import mimetypes
import re
import time
from dataclasses import dataclass, field

from tests.fakes.telegram import spec
from tests.fakes.telegram.rules import units

ALICE, BOB, ADMIN, BOT = 7000000001, 7000000002, 7000000003, 8000000001
USERNAME = "tagmate_bot"
_NAMES = {ALICE: "Alice", BOB: "Bob", ADMIN: "Admin", BOT: "Tagmate"}
_OPT_IN = ("chat_member", "message_reaction")  # They also need the bot to be an admin.
_RIGHTS = (
    "can_be_edited is_anonymous can_manage_chat can_delete_messages can_manage_video_chats "
    "can_restrict_members can_promote_members can_change_info can_invite_users can_post_stories "
    "can_edit_stories can_delete_stories can_send_welcome_messages"
)


def user(id):
    found = {"id": id, "is_bot": id >= BOT, "first_name": _NAMES.get(id, f"Person {id}")}
    return found | ({"username": USERNAME} if id == BOT else {})


def member(id, status):
    rights = {"administrator": _RIGHTS.split(), "creator": ["is_anonymous"]}.get(status, ())
    ban = {"until_date": 0} if status == "kicked" else {}
    return {"status": status, "user": user(id)} | dict.fromkeys(rights, False) | ban


def entities_in(text):
    """Those that Telegram finds by itself."""
    return [
        {
            "type": "mention" if found[0][0] == "@" else "bot_command",
            "offset": units(text[: found.start()]),
            "length": units(found[0]),
        }
        for found in re.finditer(r"(?<![\w/])(?:@[A-Za-z]\w{3,31}|/\w+(?:@\w+)?)", text)
    ]


@dataclass
class Chat:
    raw: dict
    members: dict
    messages: dict = field(default_factory=dict)
    shown: list = field(default_factory=list)  # The bot's messages, ephemeral ones included.
    reactions: dict = field(default_factory=dict)  # The bot's.
    numbers: itertools.count = field(default_factory=lambda: itertools.count(1))
    moved_to: int | None = None

    @property
    def bot_is_admin(self):
        return self.members.get(BOT) == "administrator"


class World:
    def __init__(self):
        self.me = user(BOT)
        self.chats, self.files = {}, {}
        self.queries = {}  # Clicks, with their answers.
        self.updates, self.arrived = [], asyncio.Event()
        self.update_ids = itertools.count(500)
        self.allowed = None
        self.privacy, self.webhook, self.menu = True, "", []
        self.violations = []
        self._ids = itertools.count(1)

    def add_chat(self, type="supergroup", bot="administrator", person=ALICE, **fields):
        number = next(self._ids)
        if type == "private":
            raw = {"id": person, "type": type, "first_name": user(person)["first_name"]}
            return self.chats.setdefault(person, Chat(raw, {BOT: "member"})).raw["id"]
        id = -(4 * 10**9 if type == "group" else 10**12 + 2 * 10**9) - number
        members = {ALICE: "member", BOB: "member", ADMIN: "creator", BOT: bot}
        self.chats[id] = Chat({"id": id, "type": type, "title": f"Team {number}"} | fields, members)
        return id

    def emit(self, kind, payload):
        update = {"update_id": next(self.update_ids), kind: copy.deepcopy(payload)}
        self.violations += spec.faults("Update", update)
        if kind in self.allowed if self.allowed else kind not in _OPT_IN:
            self.push(update)

    def push(self, update):
        """Queue any update, unchecked."""
        self.updates.append(update)
        self.arrived.set()

    def compose(self, chat, sender, reply_to=None, topic=None, **fields):
        here = self.chats[chat]
        number = 0 if "receiver_user" in fields else next(here.numbers)
        message = {"message_id": number, "from": user(sender), "chat": here.raw}
        message["date"] = int(time.time())
        if parent := here.messages.get(reply_to or topic):
            message["reply_to_message"] = {
                name: value for name, value in parent.items() if name != "reply_to_message"
            }
            topic = topic or (parent.get("is_topic_message") and parent["message_thread_id"])
            if here.raw["type"] == "supergroup" and not here.raw.get("is_forum"):
                message["message_thread_id"] = parent.get("message_thread_id", reply_to)
        if topic:
            message |= {"message_thread_id": topic, "is_topic_message": True}
        message |= fields
        if number:
            here.messages[number] = message
        return message

    def add_file(self, name, content):
        id = f"file{next(self._ids)}"
        self.files[id] = content
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        ids = {"file_id": id, "file_unique_id": id}
        return ids | {"file_name": name, "mime_type": kind, "file_size": len(content)}

    def say(self, chat, sender, text="", files=None, **fields):
        """Several files make an album, with the text on the first. Returns that one's number."""
        documents = [{"document": self.add_file(*file)} for file in dict(files or {}).items()]
        if len(documents) > 1:
            fields["media_group_id"] = f"album{next(self._ids)}"
        parts = documents or [{}]
        parts[0] |= _words(text, bool(documents or "photo" in fields))
        messages = [self.compose(chat, sender, **part | fields) for part in parts]
        for message in messages:
            self._announce("message", message)
        return messages[0]["message_id"]

    def edit(self, chat, number, text):
        message = self.chats[chat].messages[number]
        for name in ("entities", "caption_entities"):
            message.pop(name, None)
        message |= _words(text, "document" in message) | {"edit_date": int(time.time())}
        self._announce("edited_message", message)

    def _announce(self, kind, message):
        here = self.chats[message["chat"]["id"]]
        to_bot = message.get("reply_to_message", {}).get("from", {}).get("id") == BOT
        to_bot |= message.get("text", "").startswith("/") or here.raw["type"] == "private"
        present = here.members[BOT] not in ("left", "kicked")
        if present and (to_bot or here.bot_is_admin or not self.privacy):
            self.emit(kind, message)

    def service(self, chat, **fields):
        message = self.compose(chat, ADMIN, **fields)
        self.emit("message", message)
        return message["message_id"]

    def add_topic(self, chat, name):
        return self.service(chat, forum_topic_created={"name": name, "icon_color": 7322096})

    def set_status(self, chat, id, status):
        here = self.chats[chat]
        before, here.members[id] = here.members.get(id, "left"), status
        change = {"chat": here.raw, "from": user(ADMIN), "date": int(time.time())}
        change |= {"old_chat_member": member(id, before), "new_chat_member": member(id, status)}
        if id == BOT or here.bot_is_admin:
            self.emit("my_chat_member" if id == BOT else "chat_member", change)
        if before in ("left", "kicked") and status not in ("left", "kicked"):
            self.service(chat, new_chat_members=[user(id)])

    def migrate(self, chat):
        """Make a group a supergroup, which has a new id and counts its messages from 1."""
        old = self.chats[chat]
        old.moved_to = new = self.add_chat(bot="left", title=old.raw["title"])
        self.chats[new].members = dict(old.members)
        self.set_status(new, BOT, old.members[BOT])
        self.service(new, migrate_from_chat_id=chat)
        self.service(chat, migrate_to_chat_id=new)
        return new

    def click(self, sender, message, label):
        """Returns the click, whose "answer" is set once the bot gives one."""
        reader = message.get("receiver_user", user(sender))
        assert reader["id"] == sender, "Only its reader sees an ephemeral message."
        [data] = [key["callback_data"] for key in keys_of(message) if key["text"] == label]
        query = {"id": f"q{next(self._ids)}", "from": user(sender), "chat_instance": "1"}
        self.emit("callback_query", query | {"message": message, "data": data})
        held = {"chat": message["chat"]["id"], "user": sender, "at": time.monotonic()}
        return self.queries.setdefault(query["id"], held)

    def react(self, chat, number, sender, new, old=()):
        change = {"chat": self.chats[chat].raw, "message_id": number, "user": user(sender)}
        for side, emoji in (("old_reaction", old), ("new_reaction", new)):
            change[side] = [{"type": "emoji", "emoji": one} for one in emoji]
        if self.chats[chat].bot_is_admin:
            self.emit("message_reaction", change | {"date": int(time.time())})

    def replies(self, chat):
        return [message for message in self.chats[chat].shown if message["message_id"]]


def keys_of(message):
    rows = message.get("reply_markup", {}).get("inline_keyboard", [])
    return [key for row in rows for key in row]


def _words(text, caption):
    names = ("caption", "caption_entities") if caption else ("text", "entities")
    return {name: v for name, v in zip(names, (text, entities_in(text)), strict=True) if v}
