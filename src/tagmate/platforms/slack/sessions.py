"""What the Agents feature adds: native streams, and each thread's session status."""

import contextlib
from collections.abc import Sequence
from typing import Any

from tagmate.core.chat import Place
from tagmate.core.errors import PlatformError, StreamEnded
from tagmate.core.platform import Post, Step
from tagmate.platforms.recent import Recent
from tagmate.platforms.shapes import first
from tagmate.platforms.slack import blocks
from tagmate.platforms.slack.api import Api, Refused

_STATUS = {"working": "processing", "waiting": "suspended"}  # Any other state is "active".
_UNAVAILABLE = ("feature_disabled", "feature_not_enabled", "missing_scope", "unknown_method")


def _key(place: Place) -> tuple[str, str]:
    return place.channel.id, place.thread


class Sessions:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._available = True
        self._status: Recent[tuple[str, str], str] = Recent()
        self._streams: Recent[tuple[str, str], str] = Recent()

    def can_stream(self, place: Place) -> bool:
        me = self._api.known
        return bool(self._available and me and me.agents and place.thread)

    def open_stream(self, place: Place) -> str | None:
        """The message that this process is streaming in a thread."""
        return self._streams.get(_key(place))

    async def start(self, place: Place, reader_id: str, text: str, steps: Sequence[Step]) -> str:
        me = await self._api.identity()
        try:
            answer = await self._call(
                "chat.startStream",
                channel=place.channel.id,
                thread_ts=place.thread,
                recipient_user_id=reader_id,
                recipient_team_id=me.team,
                chunks=blocks.chunks(text, steps) or None,
                **blocks.no_previews(),
            )
        except Refused as error:  # An ordinary post may still work.
            raise StreamEnded(str(error)) from None
        if not (ts := first(answer, "ts")):
            raise self._api.unreadable("chat.startStream")
        self._streams[_key(place)] = ts
        self._status[_key(place)] = "processing"
        return ts

    async def append(self, place: Place, ts: str, text: str, steps: Sequence[Step]) -> None:
        if chunks := blocks.chunks(text, steps):
            where = {"channel": place.channel.id, "ts": ts}
            await self._call("chat.appendStream", **where, chunks=chunks, **blocks.no_previews())

    async def stop(self, place: Place, ts: str, rest: Post, key: str) -> None:
        status = _STATUS.get(rest.state, "active")
        await self._call(
            "chat.stopStream",
            channel=place.channel.id,
            ts=ts,
            chunks=blocks.chunks(rest.text, rest.steps) or None,
            blocks=blocks.ending(rest) or None,
            metadata=blocks.metadata(key),
            session_status=status,
            **blocks.no_previews(),
        )
        self.ended(place, ts)
        self._status[_key(place)] = status

    def ended(self, place: Place, ts: str) -> None:
        if self.open_stream(place) == ts:
            del self._streams[_key(place)]

    async def show(self, place: Place, state: str) -> None:
        """Make the thread's status follow a post. A notice beside a stream does not end it."""
        if state == "waiting" or not self.open_stream(place):
            await self._set(place, _STATUS.get(state, "active"))

    async def stopped(self, place: Place) -> None:
        """Slack's Stop button ends the streams, but leaves the status to the app."""
        self._status.pop(_key(place), None)
        await self._set(place, "active")

    async def _set(self, place: Place, status: str) -> None:
        if self.can_stream(place) and self._status.get(_key(place)) != status:
            with contextlib.suppress(PlatformError):  # The post stands, so it must not be retried.
                where = {"channel_id": place.channel.id, "thread_ts": place.thread}
                await self._call("agents.sessions.setStatus", **where, status=status)
                self._status[_key(place)] = status

    async def _call(self, method: str, **args: Any) -> dict[str, Any]:
        try:
            return await self._api.call(method, **args)
        except Refused as error:
            if error.code not in _UNAVAILABLE:
                raise
            self._available = False
            raise StreamEnded(str(error)) from None
