"""What a chat platform keeps by itself and local channels need from us: people, and posts.

The text of a post that stands is in `messages`, like any other. Drafts are in memory only.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

import orjson
from sqlalchemy import delete, select

from tagmate.core.chat import Person, Place, Role
from tagmate.core.news import chat_in
from tagmate.delivery.parcels import post_from
from tagmate.platforms.local.names import shell_user
from tagmate.platforms.local.platform import Shown
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.services import Services
from tagmate.store.channels import load_channel
from tagmate.store.database import Row, Tx, dumps, upsert
from tagmate.store.local_people import find_account
from tagmate.store.schema import channels, local_posts

_HANDOVER_SECONDS = 3  # From a post's last edit until delivery has stored its text.
_NO_THREAD = ""  # Where private notes are kept, so that no thread lists them.

_c = local_posts.c
_NEW = upsert(local_posts)
_SAVE = _NEW.on_conflict_do_update(index_elements=["key"], set_={"body": _NEW.excluded.body})


class Board:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._fresh: dict[str, tuple[tuple[str, str], Shown]] = {}
        # In a cluster, hands `show`'s arguments to the processes that serve the console.
        self.pass_on: Callable[[tuple[str, str, Shown]], None] | None = None

    async def person(self, person_id: str) -> Person:
        if account := await self._services.db.read(find_account, person_id):
            return account.person
        ours = shell_user()
        return ours if ours.id == person_id else Person(person_id, person_id, Role.OUTSIDER)

    async def keep(self, place: Place, shown: Shown) -> None:
        folder, thread = place.channel.folder, place.thread or shown.id
        if shown.private:
            await self._services.db.write(_save_note, place, shown)
            return self._services.news.publish(chat_in(folder))
        if not _is_draft(shown):
            await self._services.db.write(_save, replace(place, thread=thread), shown)
        if self.pass_on:
            self.pass_on((folder, thread, shown))
        return self.show(folder, thread, shown)

    def show(self, folder: str, thread: str, shown: Shown) -> None:
        if not _is_draft(shown):
            asyncio.get_running_loop().call_later(_HANDOVER_SECONDS, self._let_go, folder, shown)
        self._fresh[shown.id] = (folder, thread), shown
        self._services.news.publish(chat_in(folder))

    def fresh(self, place: Place) -> list[Shown]:
        """A thread's drafts, and posts too new to be sure of finding in the store."""
        here = place.channel.folder, place.thread
        return [shown for where, shown in self._fresh.values() if where == here]

    def _let_go(self, folder: str, shown: Shown) -> None:
        if self._fresh.get(shown.id, (None, None))[1] is shown:
            del self._fresh[shown.id]
            self._services.news.publish(chat_in(folder))


def _is_draft(shown: Shown) -> bool:
    return shown.post is not None and shown.post.state == "working"


def stored_posts(tx: Tx, channel_id: int, thread: str, since: float) -> list[tuple[float, Shown]]:
    """With the time that each was first posted. Only one that waits has its text."""
    here = _c.channel_id == channel_id, _c.thread == thread, _c.at >= since
    return [(row.at, _shown(row)) for row in tx.all(select(local_posts).where(*here))]


def stored_post(tx: Tx, channel_id: int, key: str) -> Shown | None:
    row = tx.one(select(local_posts).where(_c.channel_id == channel_id, _c.key == key))
    return _shown(row) if row else None


def note_key(thread: str, reader_id: str) -> str:
    """Of the last thing that this person alone was shown in a thread."""
    return f"note {thread} {reader_id}"


def remove_post(tx: Tx, key: str) -> None:
    tx.run(delete(local_posts).where(_c.key == key))


def erase_posts(tx: Tx, services: Services, gone: Erasure) -> None:
    channel = load_channel(tx, gone.channel_id)
    if channel.platform != "local":
        return
    here = delete(local_posts).where(_c.channel_id == gone.channel_id)
    tx.run(here if gone.whole else here.where(_c.key.in_([row.key for row in gone.messages])))
    tx.run(here.where(_c.thread == _NO_THREAD))  # A note may quote anything.
    for run in gone.runs:
        tx.run(here.where(_c.thread == run.place.thread, _c.key.startswith(f"{run.key}-")))
    tx.then(services.news.publish, chat_in(channel.folder))


def _shown(row: Row) -> Shown:
    body = orjson.loads(row.body)
    return Shown(row.key, post_from(body["post"]), file=body["file"])


def _save(tx: Tx, place: Place, shown: Shown) -> None:
    if (post := shown.post) is None:
        return remove_post(tx, shown.id)
    kept = post if post.state == "waiting" else replace(post, text="", steps=())
    return _write(tx, place, replace(shown, post=kept))


def _save_note(tx: Tx, place: Place, shown: Shown) -> None:
    key = note_key(place.thread, shown.reader_id)
    _write(tx, replace(place, thread=_NO_THREAD), replace(shown, id=key))


def _write(tx: Tx, place: Place, shown: Shown) -> None:
    c, channel = channels.c, place.channel
    same = c.platform == "local", c.workspace == channel.workspace, c.key == channel.id
    row = {"key": shown.id, "thread": place.thread, "at": time.time()}
    row["body"] = dumps({"post": shown.post, "file": shown.file})
    tx.run(_SAVE, row | {"channel_id": tx.one(select(c.id).where(*same)).id})
