"""What a stored message is to the teammate: a request, a follow-up, a stop, or nothing."""

import re
from contextlib import suppress
from dataclasses import replace

from tagmate.core.chat import (
    MENTION,
    Message,
    Person,
)
from tagmate.core.errors import ConfigError
from tagmate.core.platform import Post
from tagmate.delivery.parcels import Address
from tagmate.governance import audit
from tagmate.runtime import controls, endings, replies
from tagmate.runtime.services import Services
from tagmate.store import channels
from tagmate.store.database import Tx
from tagmate.store.runs import (
    Run,
    add_run,
    has_unfinished,
    unfinished_in,
)

_STOP = re.compile(r"(please,? )?(stop|cancel)( now)?(,? please)?[.!]*", re.IGNORECASE)
_TAGS = re.compile(rf"^{MENTION.pattern}[\s,:]*|(?<=\s){MENTION.pattern}$")


class Judge:
    def __init__(self, services: Services) -> None:
        self._services = services
        platforms = services.registry.platforms
        self.threadless = {name for name, p in platforms.items() if not p.limits.threads}

    def judge(self, tx: Tx, channel_id: int, message_id: int, message: Message) -> None:
        """Code decides first whether this is for the teammate at all."""
        services, place = self._services, message.place
        awaiting = self._awaiting(tx, channel_id, message)
        if not (message.addressed or awaiting or self._is_follow_up(tx, channel_id, message)):
            return None
        if refusal := services.refusal(place.channel, message.author):
            if message.addressed:
                self.refuse(tx, channel_id, message, refusal)
            return None
        words = bare_words(message.text)
        if _STOP.fullmatch(words):
            return self._stop_by_word(tx, channel_id, message)
        kind, lane, instruction = "mention" if message.addressed else "follow_up", "", ""
        if message.addressed and not message.files and services.registry.find_command(words):
            kind, lane, instruction = "command", "command", words
        conversation_id = channels.open_conversation(tx, channel_id, place.thread, lane)
        if awaiting and not lane:
            conversation_id = awaiting.conversation_id
            endings.resume(tx, services, awaiting)
        elif kind == "mention" and place.thread != message.id:
            self._interrupt_waiting(tx, conversation_id)
        add_run(
            tx,
            channel_id,
            conversation_id,
            kind,
            self._localised(message),
            message_id=message_id,
            instruction=instruction,
            owner=services.owner,
            asked_at=message.at,
        )
        tx.then(services.engine.wake, channel_id, conversation_id, None, kind == "command")
        if kind == "mention":
            tx.then(services.outbox.react, place.channel, message.id, "eyes")
        return None

    def _localised(self, message: Message) -> Person:
        author = message.author
        if not author.timezone:
            with suppress(ConfigError):  # Its run says which file is broken.
                return self._services.files.of(message.place.channel).localised(author)
        return author

    def _awaiting(self, tx: Tx, channel_id: int, message: Message) -> Run | None:
        thread = message.place.thread
        for_us = message.addressed or (thread and not MENTION.match(message.text))
        hooks = self._services.registry.awaiting if for_us and thread != message.id else ()
        return next(filter(None, (hook(tx, channel_id, thread) for hook in hooks)), None)

    def _is_follow_up(self, tx: Tx, channel_id: int, message: Message) -> bool:
        thread = message.place.thread
        if MENTION.match(message.text):
            return False
        to = replies.answered(tx, channel_id, message)
        threaded = message.place.channel.platform not in self.threadless
        if not (to and to.ours) and (not threaded or thread in ("", message.id)):
            return False
        conversation = channels.find_conversation(tx, channel_id, thread)
        if conversation and conversation.muted:
            return bool(_STOP.fullmatch(message.text.strip()))
        if conversation is None or (to and to.ours):
            return bool(to and to.ours)
        hours = self._services.settings.tagmate_follow_up_hours
        return message.at < conversation.replied_at + hours * 3600 or has_unfinished(
            tx, conversation.id
        )

    def _interrupt_waiting(self, tx: Tx, conversation_id: int) -> None:
        """A mention must not wait a day behind an approval: the model reads it and decides."""
        for run in unfinished_in(tx, conversation_id)[:1]:
            if run.state == "waiting":
                endings.withdraw_approvals(tx, self._services, run)
                endings.resume(tx, self._services, run)

    def _stop_by_word(self, tx: Tx, channel_id: int, message: Message) -> None:
        services, place, by = self._services, message.place, message.author
        if place.thread == message.id:
            stopped = controls.stop_own(tx, services, channel_id, by, message.at)
        else:
            stopped = controls.stop_thread(tx, services, channel_id, place.thread, by, message.at)
        if message.addressed and (not stopped or place.thread == message.id):
            post = Post("Stopped your requests here." if stopped else "Nothing is running here.")
            services.outbox.put(tx, Address(f"{channel_id}-{message.id}", channel_id, place), post)

    def refuse(self, tx: Tx, channel_id: int, message: Message, why: str) -> None:
        audit.record(tx, "refusal", message.author.id, channel_id, reason=why)
        place = message.place
        if place.thread == message.id:  # A private note shows only in a thread that exists.
            place = replace(place, thread="")
        tx.then(self._services.outbox.whisper, place, message.author.id, Post(why))


def bare_words(text: str) -> str:
    """A request without its tag, as commands are matched."""
    return _TAGS.sub("", text.strip(), count=1).strip()
