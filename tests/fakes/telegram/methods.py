"""The Bot API's methods, named as Telegram names them."""

import asyncio
import contextlib
import re
import time

from tests.fakes.telegram import rules
from tests.fakes.telegram.rules import Refusal, need
from tests.fakes.telegram.world import BOT, member, user

CLICK_SECONDS = 15
RESULTS = {
    "getMe": "User",
    "getChat": "ChatFullInfo",
    "getChatMember": "ChatMember",
    "getFile": "File",
    "getWebhookInfo": "WebhookInfo",
    "sendMessage": "Message",
    "sendDocument": "Message",
    "editMessageText": "Message",
}
_CONTENT = ("text", "entities", "reply_markup")
_GIFTS = "unlimited_gifts limited_gifts unique_gifts premium_subscription gifts_from_channels"


class Methods:
    def __init__(self, world, rates):
        self._world, self._rates = world, rates
        self.poller = None

    async def getMe(self):
        hears = not self._world.privacy
        return self._world.me | {"can_join_groups": True, "can_read_all_group_messages": hears}

    async def getWebhookInfo(self):
        waiting = {"pending_update_count": len(self._world.updates)}
        return {"url": self._world.webhook, "has_custom_certificate": False} | waiting

    async def getUpdates(self, offset=0, limit=100, timeout=0, allowed_updates=None):
        world = self._world
        need(1 <= limit <= 100, "wrong limit")
        if world.webhook:
            raise Refusal("Conflict: can't use getUpdates method while webhook is active", 409)
        world.allowed = allowed_updates or world.allowed
        world.updates = [update for update in world.updates if update["update_id"] >= offset]
        self.poller = mine = object()
        world.arrived.set()  # It ends any earlier poll.
        world.arrived = asyncio.Event()
        try:
            if timeout and not world.updates:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(world.arrived.wait(), timeout)
            if self.poller is not mine:
                raise Refusal("Conflict: terminated by other getUpdates request", 409)
            return world.updates[:limit]
        finally:
            if self.poller is mine:
                self.poller = None

    async def setMyCommands(self, commands):
        need(len(commands) <= 100, "BOT_COMMANDS_TOO_MUCH")
        for entry in commands:
            need(re.fullmatch("[a-z0-9_]{1,32}", entry["command"]), "BOT_COMMAND_INVALID")
            need(1 <= len(entry["description"]) <= 256, "BOT_COMMAND_DESCRIPTION_INVALID")
        self._world.menu = commands
        return True

    async def getChat(self, chat_id):
        looks = {"accent_color_id": 0, "max_reaction_count": 11}
        gifts = {"accepted_gift_types": dict.fromkeys(_GIFTS.split(), False)}
        return self._chat(chat_id).raw | looks | gifts

    async def getChatMember(self, chat_id, user_id):
        return member(user_id, self._chat(chat_id).members.get(user_id, "left"))

    async def sendMessage(self, chat_id, ephemeral_message_parameters=None, **args):
        fields = self._content(args)
        if to := ephemeral_message_parameters:
            self._may_whisper(chat_id, to)
            fields["receiver_user"] = user(to["receiver_user_id"])
            fields["ephemeral_message_id"] = len(self._chat(chat_id).shown) + 1
        return self._post(chat_id, args, fields)

    async def sendDocument(self, chat_id, document, **args):
        need(document[1], "file must be non-empty")
        need(len(document[1]) <= 50 * 2**20, "file is too big")
        return self._post(chat_id, args, {"document": self._world.add_file(*document)})

    async def editMessageText(self, chat_id, message_id, **args):
        content, message = self._content(args), self._message(chat_id, message_id, "edit")
        need(message["from"]["id"] == BOT, "message can't be edited")
        self._rates.take(chat_id)
        if content == {name: message[name] for name in _CONTENT if name in message}:
            raise Refusal("Bad Request: message is not modified")
        for name in _CONTENT:
            message.pop(name, None)
        message |= content | {"edit_date": int(time.time())}
        return message

    async def deleteMessage(self, chat_id, message_id):
        message = self._message(chat_id, message_id, "delete")
        need(message["from"]["id"] == BOT, "message can't be deleted")
        self._chat(chat_id).shown.remove(self._chat(chat_id).messages.pop(message_id))
        return True

    async def setMessageReaction(self, chat_id, message_id, reaction):
        self._message(chat_id, message_id, "react")
        need(len(reaction) == 1 and reaction[0]["emoji"] in rules.REACTIONS, "REACTION_INVALID")
        self._chat(chat_id).reactions[message_id] = reaction[0]["emoji"]
        return True

    async def answerCallbackQuery(self, callback_query_id, text="", show_alert=False):
        need(rules.units(text) <= 200, "MESSAGE_TOO_LONG")
        query = self._click(callback_query_id)
        if not query or "answer" in query:
            raise Refusal("Bad Request: query is too old and response timeout expired")
        query["answer"] = text
        return True

    async def getFile(self, file_id):
        if file_id not in self._world.files:
            raise Refusal("Bad Request: invalid file_id")
        if len(self._world.files[file_id]) > 20 * 2**20:
            raise Refusal("Bad Request: file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"documents/{file_id}"}

    def _chat(self, id):
        chat = self._world.chats.get(id)
        if chat is None:
            raise Refusal("Bad Request: chat not found")
        if chat.moved_to:
            moved = "Bad Request: group chat was upgraded to a supergroup chat"
            raise Refusal(moved, migrate_to_chat_id=chat.moved_to)
        if chat.members[BOT] in ("left", "kicked"):
            raise Refusal("Forbidden: bot was kicked from the chat", 403)
        return chat

    def _message(self, chat_id, number, verb):
        if number not in self._chat(chat_id).messages:
            raise Refusal(f"Bad Request: message to {verb} not found")
        return self._chat(chat_id).messages[number]

    def _click(self, id):
        query = self._world.queries.get(id)
        return query if query and time.monotonic() - query["at"] < CLICK_SECONDS else None

    def _may_whisper(self, chat_id, to):
        need(chat_id < 0, "ephemeral messages are for groups")
        click = self._click(to.get("callback_query_id"))
        invited = click and (click["chat"], click["user"]) == (chat_id, to["receiver_user_id"])
        if not (invited or self._chat(chat_id).bot_is_admin):
            raise Refusal("Bad Request: not enough rights to send ephemeral messages")

    def _content(self, args):
        rules.check_text(args["text"], args.get("entities", []))
        if "reply_markup" in args:
            rules.check_keyboard(args["reply_markup"])
        return {name: args[name] for name in _CONTENT if name in args}

    def _post(self, chat_id, args, fields):
        chat, topic = self._chat(chat_id), args.get("message_thread_id")
        if topic and "forum_topic_created" not in chat.messages.get(topic, {}):
            raise Refusal("Bad Request: message thread not found")
        reply = args.get("reply_parameters", {})
        if reply and not reply.get("allow_sending_without_reply"):
            self._message(chat_id, reply["message_id"], "be replied")
        self._rates.take(chat_id)
        message = self._world.compose(chat_id, BOT, reply.get("message_id"), topic, **fields)
        chat.shown.append(message)
        return message
