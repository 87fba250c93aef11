"""Live progress: a native stream where there is one, else a post that is edited."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

import structlog

from tagmate.core.errors import PlatformError, RateLimited, StreamEnded
from tagmate.core.platform import Call, Post, Step, Streams
from tagmate.delivery.sender import Sender
from tagmate.delivery.split import split_measured

log = structlog.get_logger()


class Draft:
    """Everything here is optional, so nothing waits and nothing is retried."""

    def __init__(self, sender: Sender, reader_id: str) -> None:
        self._sender, self._reader_id = sender, reader_id
        self._platform, self._place = sender.platform, sender.address.place
        self._limits = sender.platform.limits
        native = sender.platform if isinstance(sender.platform, Streams) else None
        self._native = native if native and native.can_stream(self._place) else None
        self._streaming_until = 0.0  # Zero while no stream is open.
        self._shown: Post | None = None
        self._steps: dict[str, Step] = {}
        self._streamed = ""  # All that went into the stream.
        self._take, self._of_take = 0, ""
        self._quiet_until = 0.0

    @property
    def interval(self) -> float:
        if self._streaming_until:
            return self._limits.append_every
        return self._limits.edit_every if self._shown else min(self._limits.edit_every, 1)

    async def show(self, post: Post, take: int) -> None:
        pace = self._sender.pace
        if time.monotonic() < self._quiet_until or not pace.has_room(self._place.channel):
            return
        try:
            await self._sender.look()
            if self._streaming_until:
                await self._append(post, take)
            elif not self._sender.sent:
                await self._open(post, take)
            elif (post := self._fitted(post)) != self._shown:
                key, message = self._sender.key(0), self._sender.sent[0]
                if await self._try(
                    "edit", lambda: self._platform.edit(self._place, message, post, key)
                ):
                    self._shown = post
        except StreamEnded:
            self._native, self._streaming_until = None, 0
        except PlatformError as error:
            log.info("progress was not shown", cause=str(error))
            wait = error.retry_after if isinstance(error, RateLimited) else 5
            self._native, self._streaming_until = None, 0  # An append may have landed unseen.
            self._quiet_until = time.monotonic() + wait

    async def finish(self, post: Post) -> bool:
        """End any stream. True if the message now reads exactly as `post`."""
        if not (self._native and self._streaming_until):
            return False
        self._streaming_until = 0
        fits = post.state == "done" and post.text.startswith(self._streamed)
        open_steps = [
            replace(s, status="done") for s in self._steps.values() if s.status == "running"
        ]
        text = post.text[len(self._streamed) :] if fits else ""
        rest = replace(post, text=text, steps=tuple(open_steps))
        try:
            await self._sender.look()  # Another gateway may be sending by now.
            await self._native.stop_stream(
                self._place, self._sender.sent[0], rest, self._sender.key(0)
            )
        except PlatformError:  # An edit repairs it.
            return False
        return fits

    async def _open(self, post: Post, take: int) -> None:
        sender, native, post = self._sender, self._native, self._fitted(post)
        if native and sender.pace.spare("stream_start"):
            place, reader = self._place, self._reader_id
            await sender.add(lambda _: native.start_stream(place, reader, post.text, post.steps))
            self._streaming_until = time.monotonic() + self._limits.stream_seconds
            self._appended(post, take, post.text)
        elif sender.pace.spare_draft(self._place.channel.id):
            sender.pace.used(self._place.channel)
            await sender.add(lambda key: self._platform.send(self._place, post, key))
            self._shown = post

    async def _append(self, post: Post, take: int) -> None:
        if take != self._take and post.text:
            new = ("\n\n" if self._streamed else "") + post.text
        else:
            new = post.text[len(self._of_take) :] if post.text.startswith(self._of_take) else ""
        full = len(self._streamed) + len(new) > self._limits.text
        if not self._native or full or time.monotonic() > self._streaming_until:
            # The same message goes on by edits, so that the answer stays in one place.
            await self.finish(Post(state="working"))
            return
        native, message = self._native, self._sender.sent[0]
        steps = [step for step in post.steps if self._steps.get(step.id) != step]
        if (new or steps) and await self._try(
            "stream_append", lambda: native.append_stream(self._place, message, new, steps)
        ):
            self._appended(post, take, new)

    def _appended(self, post: Post, take: int, new: str) -> None:
        self._steps |= {step.id: step for step in post.steps}
        if new:
            self._streamed += new
            self._take, self._of_take = take, post.text

    def _fitted(self, post: Post) -> Post:
        limit, measure = self._limits.text, self._limits.measure
        if measure(post.text) <= limit:
            return post
        return replace(post, text=split_measured(post.text[: limit * 2], limit, measure)[0])

    async def _try(self, call: Call, make: Callable[[], Awaitable[None]]) -> bool:
        if not self._sender.pace.spare(call):
            return False
        self._sender.pace.used(self._place.channel)
        try:
            await make()
        except RateLimited as error:
            self._sender.pace.pause(call, error.retry_after, self._place.channel)
            return False
        return True
