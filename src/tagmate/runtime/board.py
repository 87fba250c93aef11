"""What a chat platform keeps by itself and local channels need from us: people, and posts.

The text of a post that stands is in `messages`, like any other. Drafts and private notes last only
as long as this process.
"""

import asyncio
import time
from dataclasses import replace

import orjson
from sqlalchemy import delete, select

from tagmate.core.chat import Person, Place, Role
from tagmate.core.news import chat_in
from tagmate.delivery.parcels import post_from
from tagmate.platforms.local.names import shell_user
from tagmate.platforms.local.platform import Shown
from tagmate.platforms.recent import Recent
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.services import Services
from tagmate.store.channels import load_channel
from tagmate.store.database import Tx, dumps, upsert
from tagmate.store.local_people import find_account
from tagmate.store.schema import channels, local_posts

_HANDOVER_SECONDS = 3  # From a post's last edit until delivery has stored its text.

_c = local_posts.c
_NEW = upsert(local_posts)
_SAVE = _NEW.on_conflict_do_update(index_elements=["key"], set_={"body": _NEW.excluded.body})


class Board:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._fresh: dict[str, tuple[tuple[str, str], Shown]] = {}
        self._notes: Recent[tuple[str, str, str], Shown] = Recent()

    async def person(self, person_id: str) -> Person:
        if account := await self._services.db.read(find_account, person_id):
            return account.person
        ours = shell_user()
        return ours if ours.id == person_id else Person(person_id, person_id, Role.OUTSIDER)

    async def keep(self, place: Place, shown: Shown) -> None:
        folder, thread = place.channel.folder, place.thread or shown.id
        if shown.private:
            self._notes[folder, place.thread, shown.reader_id] = shown
        else:
            self._fresh[shown.id] = (folder, thread), shown
        self._services.news.publish(chat_in(folder))
        if not (shown.private or (shown.post and shown.post.state == "working")):
            await self._services.db.write(_save, replace(place, thread=thread), shown)
            asyncio.get_running_loop().call_later(_HANDOVER_SECONDS, self._let_go, folder, shown)

    def fresh(self, place: Place) -> list[Shown]:
        """A thread's drafts, and posts too new to be sure of finding in the store."""
        here = place.channel.folder, place.thread
        return [shown for where, shown in self._fresh.values() if where == here]

    def note(self, place: Place, reader_id: str) -> Shown | None:
        """The last thing that this person alone was shown in a thread."""
        return self._notes.get((place.channel.folder, place.thread, reader_id))

    def dismiss(self, place: Place, reader_id: str) -> None:
        self._notes.pop((place.channel.folder, place.thread, reader_id), None)

    def _let_go(self, folder: str, shown: Shown) -> None:
        if self._fresh.get(shown.id, (None, None))[1] is shown:
            del self._fresh[shown.id]
            self._services.news.publish(chat_in(folder))


def stored_posts(tx: Tx, channel_id: int, thread: str, since: float) -> list[tuple[float, Shown]]:
    """With the time that each was first posted. Only one that waits has its text."""
    here = _c.channel_id == channel_id, _c.thread == thread, _c.at >= since
    found = []
    for row in tx.all(select(local_posts).where(*here)):
        body = orjson.loads(row.body)
        found.append((row.at, Shown(row.key, post_from(body["post"]), file=body["file"])))
    return found


def erase_posts(tx: Tx, services: Services, gone: Erasure) -> None:
    channel = load_channel(tx, gone.channel_id)
    if channel.platform != "local":
        return
    here = delete(local_posts).where(_c.channel_id == gone.channel_id)
    tx.run(here if gone.whole else here.where(_c.key.in_([row.key for row in gone.messages])))
    for run in gone.runs:
        tx.run(here.where(_c.thread == run.place.thread, _c.key.startswith(f"{run.key}-")))
    tx.then(services.news.publish, chat_in(channel.folder))


def _save(tx: Tx, place: Place, shown: Shown) -> None:
    if (post := shown.post) is None:
        tx.run(delete(local_posts).where(_c.key == shown.id))
        return
    kept = post if post.state == "waiting" else replace(post, text="", steps=())
    c, channel = channels.c, place.channel
    same = c.platform == "local", c.workspace == channel.workspace, c.key == channel.id
    row = {"key": shown.id, "thread": place.thread, "at": time.time()}
    row["body"] = dumps({"post": kept, "file": shown.file})
    tx.run(_SAVE, row | {"channel_id": tx.one(select(channels.c.id).where(*same)).id})
