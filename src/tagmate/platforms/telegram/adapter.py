"""Telegram as a Tagmate platform."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any

import structlog

from tagmate.core.chat import MENTION, Channel, Event, File, Message, Person, Place, Role
from tagmate.core.errors import MessageGone, NotPrivate, PlatformError, TagmateError
from tagmate.core.platform import Inbox, Limits, Post, Unit
from tagmate.core.tasks import Tasks
from tagmate.platforms.buttons import ButtonCodes
from tagmate.platforms.emoji import EMOJI
from tagmate.platforms.http import check_size
from tagmate.platforms.shapes import Json, record
from tagmate.platforms.telegram.api import Api, Refused
from tagmate.platforms.telegram.content import TEXT_UNITS, content, keyboard, measure
from tagmate.platforms.telegram.directory import Directory
from tagmate.platforms.telegram.events import PRIVACY, PRIVACY_FIX, TICK, Chains, Translator
from tagmate.platforms.telegram.ids import is_small_group, key_of, number_of
from tagmate.platforms.telegram.listener import Listener
from tagmate.platforms.telegram.markup import clipped, render, units

log = structlog.get_logger()

MOST_DOWNLOAD = 20 * 2**20
_MOST_ALERT = 200
_ANSWER_AFTER = 0.3  # Time for a private note to become a click's answer.
_BUILT_IN = {"ask": "Ask in your own words", "stop": "Stop the work in hand"}
_SLASHABLE = re.compile(r"[a-z][a-z0-9_]{0,31}")
_ANONYMOUS = "I can't tell who writes anonymously or as a channel. Ask again under your own name."
_NO_WHISPERS = "Telegram would not let me show you this privately. Make me an admin of this group."


class Telegram:
    name = "telegram"

    def __init__(self, token: str, api_url: str) -> None:
        self.limits = Limits(
            text=TEXT_UNITS,
            edit_every=1.5,
            file_bytes=50 * 2**20,
            per_minute={"send": 60, "edit": 1200, "react": 60},
            per_group_minute=20,
            measure=measure,
            threads=False,
            tables=False,
        )
        self._api = Api(token, api_url)
        self._commands = dict(_BUILT_IN)
        self._matches: Callable[[str], object] = lambda words: None
        self._directory, self._codes = Directory(self._api), ButtonCodes(64)
        self._chains = Chains()
        self._answered: set[str] = set()
        self._has_ephemerals = True
        self._tasks = Tasks()

    def unit(self, channel: Channel) -> Unit:
        return Unit(channel.id, channel.name)

    def offer_commands(self, commands: Mapping[str, str], matches: Callable[[str], object]) -> None:
        self._matches = matches
        for word, summary in commands.items():
            if _SLASHABLE.fullmatch(word):
                self._commands[word] = summary.replace("`", "")[:256] or word

    def _is_command(self, words: str) -> bool:
        return words.partition(" ")[0] in self._commands or bool(self._matches(words))

    async def listen(self, inbox: Inbox) -> None:
        self._tasks.start(self._introduce(), "telegram menu")
        reader = Translator(self._directory, self._codes, self._chains, self._is_command, inbox)
        await Listener(self._api, reader, inbox, self._clicked).run()

    async def _introduce(self) -> None:
        with contextlib.suppress(TagmateError):  # The listener explains what is wrong.
            if not (await self._api.identity()).hears_all:
                log.warning(PRIVACY, fix=PRIVACY_FIX)
            menu = [{"command": c, "description": d} for c, d in self._commands.items()]
            await self._api.call("setMyCommands", commands=menu[:100])

    async def catch_up(self, since: float, threads: Sequence[Place]) -> AsyncIterator[Event]:
        """There is no history. Telegram keeps updates for a day, and `listen` gets those."""
        nothing: tuple[Event, ...] = ()
        for event in nothing:
            yield event

    async def read_thread(self, place: Place) -> Sequence[Message]:
        return ()

    async def find_sent(self, place: Place, key: str, since: float) -> str | None:
        """A bot can't list or search messages, and a send takes no key."""
        return None

    async def person(self, channel: Channel, person_id: str) -> Person:
        role = None
        if person_id.isdecimal():
            role = await self._directory.role(self._chat(channel), int(person_id))
        name = self._directory.names.get(person_id, person_id)
        return Person(person_id, name, Role.OUTSIDER if role is None else role)

    async def send(self, place: Place, post: Post, key: str) -> str:
        return await self._post("sendMessage", place, await self._content(place, post))

    async def upload(self, place: Place, name: str, content: bytes, key: str) -> str:
        if not content:
            raise PlatformError("Telegram takes no empty files.")
        return await self._post("sendDocument", place, {"attach": (name, content)})

    async def _post(self, method: str, place: Place, args: Json) -> str:
        chat = self._chat(place.channel)
        where = await self._where(place)
        try:
            sent = await self._api.call(method, chat_id=chat, **where, **args)
        except Refused as error:
            if "thread not found" not in error.reason:
                raise
            # The topic was deleted. Its readers are the chat's, and the answer is still owed.
            sent = await self._api.call(method, chat_id=chat, **args)
        if not isinstance(number := record(sent).get("message_id"), int):
            raise self._api.unreadable(method)
        key = key_of(self._chat(place.channel), number)
        self._chains.sent(place, key)
        return key

    async def edit(self, place: Place, message_id: str, post: Post, key: str) -> None:
        args = await self._content(place, post)
        self._chains.sent(place, message_id)
        try:
            await self._change("editMessageText", place.channel, message_id, **args)
        except Refused as error:
            if "not modified" not in error.reason:
                raise

    async def delete(self, place: Place, message_id: str) -> None:
        with contextlib.suppress(MessageGone):
            await self._change("deleteMessage", place.channel, message_id)

    async def react(self, channel: Channel, message_id: str, emoji: str) -> None:
        if emoji not in EMOJI:
            raise PlatformError(f"Telegram has no :{emoji}: reaction.")
        reaction = [{"type": "emoji", "emoji": TICK if "check" in emoji else EMOJI[emoji][0]}]
        await self._change("setMessageReaction", channel, message_id, reaction=reaction)

    async def whisper(self, place: Place, person_id: str, post: Post, token: str = "") -> None:
        chat = self._chat(place.channel)
        words = render(post.text, self._directory.names)[0]
        if token and not post.buttons and units(words) <= _MOST_ALERT:
            with contextlib.suppress(Refused):  # The click is too old, or has had its answer.
                return await self._answer(token, words)
        if chat > 0:
            await self.send(place, post, "")
        elif not person_id.isdecimal():  # There is nobody to show it to, so it must tell nothing.
            await self.send(place, Post(_ANONYMOUS), "")
        else:
            try:
                await self._ephemeral(place, int(person_id), post, token)
            except Refused as error:
                if token:
                    await self._answer(token, _NO_WHISPERS)
                raise NotPrivate(str(error)) from None
        return None

    async def _ephemeral(self, place: Place, reader: int, post: Post, token: str) -> None:
        chat = self._chat(place.channel)
        unknown = Refused("sendMessage", 400, "this Bot API server has no ephemeral messages")
        if not self._has_ephemerals:
            raise unknown
        to = {"receiver_user_id": reader} | ({"callback_query_id": token} if token else {})
        args = await self._content(place, post)
        args["ephemeral_message_parameters"] = to
        args["message_thread_id"] = (await self._where(place)).get("message_thread_id")
        sent = record(await self._api.call("sendMessage", chat_id=chat, **args))
        if "ephemeral_message_id" not in sent:  # An older server ignores what it does not know.
            self._has_ephemerals = False
            await self._api.call("deleteMessage", chat_id=chat, message_id=sent.get("message_id"))
            raise unknown

    def _clicked(self, query: str) -> None:
        """A button spins until its click is answered."""

        async def answer() -> None:
            await asyncio.sleep(_ANSWER_AFTER)
            if query not in self._answered:
                with contextlib.suppress(PlatformError):
                    await self._api.call("answerCallbackQuery", callback_query_id=query)
            self._answered.discard(query)

        self._tasks.start(answer(), "telegram click")

    async def _answer(self, query: str, words: str) -> None:
        self._answered.add(query)
        text = clipped(words, _MOST_ALERT)
        await self._api.call(
            "answerCallbackQuery", callback_query_id=query, text=text, show_alert=True
        )

    async def download(self, channel: Channel, file: File, limit: int) -> bytes:
        limit = min(limit, MOST_DOWNLOAD)
        if not file.id:
            raise PlatformError("It came from an export, which holds no address for it.")
        check_size(file, file.size, limit)
        return await self._api.download(file, limit)

    def thread_of(self, place: Place, message_id: str) -> str:
        flowing = self._directory.is_known_forum(self._chat(place.channel))
        return place.thread or ("" if flowing or place.channel.kind == "dm" else message_id)

    def link(self, place: Place, message_id: str) -> str | None:
        """Only the messages of supergroups and channels have addresses."""
        chat = place.channel.id
        if not (chat.startswith("-") and message_id.isdecimal()) or is_small_group(int(chat)):
            return None
        return f"https://t.me/c/{-int(chat) - 10**12}/{message_id}"

    async def close(self) -> None:
        await self._tasks.drain(0)
        self._directory.cancel()
        await self._api.close()

    def _chat(self, channel: Channel) -> int:
        if not channel.id.removeprefix("-").isdecimal():
            raise PlatformError("This chat came from an export, and the bot is not in it.")
        return self._api.moved.get(int(channel.id), int(channel.id))

    async def _where(self, place: Place) -> Json:
        chat = self._chat(place.channel)
        topics = await self._directory.has_topics(chat)
        key = place.thread if topics else self._chains.to_answer(place)
        if (number := number_of(chat, key)) is None:
            return {}
        if topics:
            return {"message_thread_id": number}
        return {"reply_parameters": {"message_id": number, "allow_sending_without_reply": True}}

    async def _change(self, method: str, channel: Channel, message_id: str, **args: Any) -> None:
        chat = self._chat(channel)
        if (number := number_of(chat, message_id)) is None:
            raise MessageGone("That message is from before the group became a supergroup.")
        await self._api.call(method, chat_id=chat, message_id=number, **args)

    async def _content(self, place: Place, post: Post) -> Json:
        for person_id, _ in MENTION.findall(post.text):
            if person_id not in self._directory.names:
                with contextlib.suppress(PlatformError):  # The id will do for a name.
                    await self.person(place.channel, person_id)
        return content(post, self._directory.names) | {"reply_markup": keyboard(post, self._codes)}
