"""Store, acknowledge, then work: a message and the run that it starts are one transaction."""

import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from tagmate.core.chat import (
    Channel,
    ChannelUpdate,
    Click,
    Deletion,
    Event,
    Listing,
    Message,
    Reaction,
    Role,
    Stop,
)
from tagmate.governance.access import closed_because, with_role
from tagmate.runtime import controls, endings, erasing, replies
from tagmate.runtime.context import Scope
from tagmate.runtime.judging import Judge
from tagmate.runtime.services import Services
from tagmate.runtime.strangers import Doorkeeper
from tagmate.store import channels, messages, tombstones
from tagmate.store.database import Tx
from tagmate.store.runs import (
    IN_CHAT,
    UNFINISHED,
    find_runs,
)
from tagmate.store.schema import runs
from tagmate.store.timers import Timer, set_timer

MAX_MESSAGE = 200_000  # Characters; five times what any platform allows.
_EDITED = "The request above was edited, so the work on its old wording was dropped."


class Intake:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._known: dict[tuple[str, str, str], tuple[Channel, int]] = {}
        self._door = Doorkeeper(services, self._known.clear)  # Unpairing changed their rows.
        self._judge = Judge(services)

    async def receive(
        self, event: Event, not_before: float = 0, *, overlapping: bool = False
    ) -> None:
        """Messages from before `not_before` are stored but start nothing.

        With `overlapping`, the caller's next event does not wait for this one.
        """
        services = self._services
        overheard = overlapping and isinstance(event, Message) and not event.addressed
        write = services.db.write_unhurried if overheard else services.db.write
        channel_id = await write(self._take, event, not_before)
        if channel_id and isinstance(event, Click):
            scope = Scope(services, channel_id, event.place.channel, event.person)
            await controls.on_click(scope, event)
        elif channel_id and isinstance(event, Reaction):
            person = with_role(services.settings, event.channel, event.person)
            scope = Scope(services, channel_id, event.channel, person)
            for hook in services.registry.on_reaction:
                await services.registry.attempt(hook, scope, event)

    async def welcomes(self, channel: Channel) -> bool:
        return await self._services.db.read(self._door.paired_at, channel) is not None

    def _take(self, tx: Tx, event: Event, not_before: float) -> int | None:
        """Returns the channel's id if the event is yet to be acted on."""
        paired_at = self._door.admit(tx, event)
        if paired_at is None:
            return None
        match event:
            case Message():  # A catch-up must not answer what was asked before the pairing.
                self._message(tx, event, not_before and max(not_before, paired_at))
            case Deletion() | Listing():
                self._delete(tx, event)
            case Stop():
                self._stop(tx, event)
            case ChannelUpdate():
                self._update(tx, event)
            case Click():
                return self._channel_id(tx, event.place.channel)
            case Reaction():
                settings, channel = self._services.settings, event.channel
                person = with_role(settings, channel, event.person)
                if not self._services.refusal(channel, person):
                    return self._channel_id(tx, channel)
        return None

    def _channel_id(self, tx: Tx, channel: Channel) -> int:
        key = channel.platform, channel.workspace, channel.id
        known = self._known.get(key)
        if known and known[0] == channel:
            return known[1]
        channel_id = channels.save_channel(tx, channel)
        tx.then(self._known.__setitem__, key, (channel, channel_id))
        return channel_id

    def _message(self, tx: Tx, message: Message, not_before: float) -> None:
        services, channel = self._services, message.place.channel
        message = _cleaned(services, message)
        oldest = max(not_before, time.time() - services.settings.tagmate_catch_up_hours * 3600)
        answerable = message.at >= oldest and message.author.role > Role.BOT
        if refusal := closed_because(services.settings, channel):
            if message.addressed and answerable:  # Only a marker is kept, so it is refused once.
                channel_id = self._channel_id(tx, channel)
                if not messages.find_message(tx, channel_id, message.id):
                    messages.erase_message(tx, channel_id, message.id)
                    self._judge.refuse(tx, channel_id, message, refusal)
            return
        channel_id = self._channel_id(tx, channel)
        found = tombstones.in_channel(tx, channel_id, channel.platform, message.author.id)
        if causes := tombstones.causes(found, message.author.id, message.at):
            if causes != {"opt_out"} or not (message.addressed and answerable):
                return
            # Whoever has opted out can still ask. Their request is kept only in passing.
            due = time.time() + tombstones.PASSING_SECONDS
            set_timer(tx, Timer(tombstones.PASSING, channel_id, message.id, due), replace=False)
        if message.by_reply and replies.answers_relayed(tx, channel_id, message):
            message = replace(message, addressed=False)
        if message.reply_to and channel.platform in self._judge.threadless:
            message = replies.chained(message, replies.answered(tx, channel_id, message))
        message_id = messages.add_message(tx, channel_id, message) or self._again(
            tx, channel_id, message
        )
        if message_id is None:
            return
        scope = Scope(services, channel_id, channel, message.author)
        if answerable:
            self._judge.judge(tx, channel_id, message_id, message)
        elif message.at >= oldest and message.author.role == Role.BOT:
            for hook in services.registry.on_bot_message:
                services.registry.attempt_now(hook, tx, scope, message, message_id)
        for stored in services.registry.on_stored:
            services.registry.attempt_now(stored, tx, scope, message, message_id)
        for told in services.registry.on_message:
            tx.then(self._start_hook, told, scope, message, message_id)

    def _again(self, tx: Tx, channel_id: int, message: Message) -> int | None:
        """A redelivery or an edit. Returns the message's id if it must still be judged."""
        stored = messages.find_message(tx, channel_id, message.id)
        if stored.deleted:
            return None
        if message.edited_at > stored.edited_at:
            if message.more_files:
                message = replace(message, files=tuple(messages.files_in(stored.files)))
            messages.rewrite_message(tx, stored.id, message, unjudged=False)
            if messages.differs(stored, message):
                erasing.after_edit(tx, self._services, stored)
                if self._withdraw(tx, stored.id):
                    self._judge.judge(tx, channel_id, stored.id, message)
                    return None
            tagged_late = message.addressed and not stored.addressed
            if tagged_late and not find_runs(tx, runs.c.message_id == stored.id):
                return int(stored.id)
        elif stored.unjudged:
            messages.mark_judged(tx, stored.id)
        return int(stored.id) if stored.unjudged else None

    def _withdraw(self, tx: Tx, message_id: int) -> bool:
        """Stop the work on an edited request, if it is yet to be answered."""
        talk = runs.c.kind.in_(("mention", "follow_up"))
        found = find_runs(tx, runs.c.message_id == message_id, talk, UNFINISHED)
        for run in found:
            endings.release_mentions(tx, run)
        endings.stop(tx, self._services, found, None, note=_EDITED)
        return bool(found)

    def _stop(self, tx: Tx, event: Stop) -> None:
        settings, channel = self._services.settings, event.place.channel
        person = with_role(settings, channel, event.person)
        if not self._services.refusal(channel, person):
            channel_id, thread = self._channel_id(tx, channel), event.place.thread
            controls.stop_thread(tx, self._services, channel_id, thread, person, float("inf"))

    def _delete(self, tx: Tx, event: Deletion | Listing) -> None:
        channel = event.channel if isinstance(event, Deletion) else event.place.channel
        # A channel that was switched off may still have messages from before.
        closed = closed_because(self._services.settings, channel)
        if closed and not channels.is_known(tx, channel):
            return
        channel_id = self._channel_id(tx, channel)
        keys = (
            [event.id]
            if isinstance(event, Deletion)
            else messages.missing_from(tx, channel_id, event)
        )
        erasing.delete_messages(tx, self._services, channel_id, keys)

    def _update(self, tx: Tx, event: ChannelUpdate) -> None:
        services, channel = self._services, event.channel
        if event.old_id:
            channels.rekey_channel(tx, channel, event.old_id)
            services.files.move(replace(channel, id=event.old_id).folder, channel.folder)
        self._known.clear()
        channel_id = self._channel_id(tx, channel)
        if not closed_because(services.settings, channel):
            for hook in services.registry.on_join:
                tx.then(self._start_hook, hook, services, channel_id, channel)
        elif not channel.joined:  # Whoever removes the teammate expects its work there to end.
            here = find_runs(tx, runs.c.channel_id == channel_id, IN_CHAT, UNFINISHED)
            endings.stop(tx, services, here, None)

    def _start_hook(self, hook: Callable[..., Awaitable[None]], *args: object) -> None:
        self._services.tasks.start(self._services.registry.attempt(hook, *args), "hook")


def store_history(tx: Tx, services: Services, channel_id: int, found: Iterable[Message]) -> None:
    """Keep messages read from history. One that intake then hears of can still start a run."""
    for message in found:
        author = message.author.id
        erased = tombstones.in_channel(tx, channel_id, message.place.channel.platform, author)
        if not tombstones.causes(erased, author, message.at):
            messages.add_message(tx, channel_id, _cleaned(services, message), unjudged=True)


def _cleaned(services: Services, message: Message) -> Message:
    clean, author = services.clean, message.author
    author = with_role(services.settings, message.place.channel, author)
    if not author.name.isascii():
        author = replace(author, name=clean(author.name))
    text = clean(message.text[:MAX_MESSAGE])
    if text == message.text and author is message.author and not message.files:
        return message
    files = tuple(replace(file, name=clean(file.name)) for file in message.files)
    return replace(message, text=text, author=author, files=files)
