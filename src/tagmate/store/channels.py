"""Channels and their conversations."""

import time
from dataclasses import replace

from sqlalchemy import bindparam, case, exists, select, update

from tagmate.core.chat import Channel
from tagmate.core.errors import TagmateError
from tagmate.store.database import Row, Tx, upsert
from tagmate.store.schema import channels, conversations

_PARENT = "parent", "paid_by"
_NEW = upsert(channels)
_SAVE = _NEW.on_conflict_do_update(
    index_elements=["platform", "workspace", "key"],
    set_={name: _NEW.excluded[name] for name in ("name", "kind", "shared", "joined", *_PARENT)}
    | {
        "heard_since": case(
            (channels.c.joined, channels.c.heard_since), else_=_NEW.excluded.heard_since
        )
    },
).returning(channels.c.id)
_OTHER = channels.alias()
# An import may not know the workspace. Its channel becomes the one that the platform reports.
_ADOPT = (
    update(channels)
    .where(
        channels.c.platform == bindparam("on"),
        channels.c.workspace == "",
        channels.c.key == bindparam("called"),
        ~channels.c.joined,
        ~exists().where(
            _OTHER.c.platform == bindparam("on"),
            _OTHER.c.workspace == bindparam("home"),
            _OTHER.c.key == bindparam("called"),
        ),
    )
    .values(workspace=bindparam("home"))
)
_BY_ID = select(channels).where(channels.c.id == bindparam("id"))
_CONVERSATION = select(conversations).where(
    conversations.c.channel_id == bindparam("channel_id"),
    conversations.c.thread == bindparam("thread"),
    conversations.c.lane == bindparam("lane"),
)
_OPEN = (
    upsert(conversations)
    .on_conflict_do_update(
        index_elements=["channel_id", "thread", "lane"], set_={"lane": conversations.c.lane}
    )
    .returning(conversations.c.id)
)
_CHANGE = update(conversations).where(conversations.c.id == bindparam("conversation"))


def to_channel(row: Row) -> Channel:
    shared = row.shared if row.apart is None else row.apart
    where = row.platform, row.workspace, row.key
    return Channel(*where, row.name, row.kind, shared, row.joined, row.parent)


def as_reported(tx: Tx, channel_id: int) -> tuple[Channel, bool | None]:
    """The channel as its platform describes it, and what `set_apart` has overridden that with."""
    row = tx.one(select(channels).where(channels.c.id == channel_id))
    return replace(to_channel(row), shared=row.shared), row.apart


def set_apart(tx: Tx, channel_id: int, apart: bool | None) -> None:
    tx.run(update(channels).where(channels.c.id == channel_id).values(apart=apart, told_apart=None))


def tell_apart(tx: Tx, channel_id: int) -> bool:
    """True only the first time."""
    untold = update(channels).where(channels.c.id == channel_id, channels.c.told_apart.is_(None))
    return bool(tx.run(untold.values(told_apart=True)))


def save_channel(tx: Tx, channel: Channel) -> int:
    if channel.workspace:
        tx.run(_ADOPT, {"on": channel.platform, "home": channel.workspace, "called": channel.id})
    values = {n: getattr(channel, n) for n in ("platform", "workspace", "name", "kind")}
    values |= {"key": channel.id, "shared": channel.shared, "joined": channel.joined}
    values |= {"parent": channel.parent, "paid_by": _parent_id(tx, channel)}
    return int(tx.one(_SAVE, values | {"heard_since": time.time()}).id)


def _parent_id(tx: Tx, channel: Channel) -> int | None:
    """Nobody may have spoken there yet."""
    if not channel.parent:
        return None
    same = channels.c.platform == channel.platform, channels.c.key == channel.parent
    if known := tx.one(select(channels.c.id).where(*same)):
        return int(known.id)
    parent = Channel(channel.platform, channel.workspace, channel.parent, joined=False)
    return save_channel(tx, parent)


def paid_by(tx: Tx, channel_id: int) -> int | None:
    row = tx.one(_BY_ID, {"id": channel_id})
    return row.paid_by if row else None


def is_known(tx: Tx, channel: Channel) -> bool:
    same = channels.c.platform == channel.platform, channels.c.key == channel.id
    return tx.one(select(channels.c.id).where(*same)) is not None


def load_channel(tx: Tx, channel_id: int) -> Channel:
    return to_channel(tx.one(_BY_ID, {"id": channel_id}))


def heard_since(tx: Tx, channel_id: int) -> float:
    return float(tx.one(_BY_ID, {"id": channel_id}).heard_since)


def all_channels(tx: Tx) -> dict[int, Channel]:
    return {row.id: to_channel(row) for row in tx.all(select(channels))}


def find_channel(tx: Tx, name: str) -> tuple[int, Channel]:
    """The channel that a person means by a folder name, an id or `#name`."""
    known, wanted = all_channels(tx).items(), name.strip().lower()
    found = [(n, c) for n, c in known if c.folder.lower() == wanted] or [
        (n, c) for n, c in known if wanted in (c.id.lower(), c.name.lower(), f"#{c.name.lower()}")
    ]
    if not (found and wanted.removeprefix("#")):
        some = ", ".join(f"{c.folder} (#{c.name})" for _, c in list(known)[:20] if c.name)
        raise TagmateError(
            f"No channel is called {name[:80]!r}. Give its folder name, id or '#name'. "
            "A channel is known once Tagmate has heard from it, or imported it. "
            f"Known: {some or 'none yet'}{', …' * (len(known) > 20)}."
        )
    if len(found) > 1:
        folders = ", ".join(channel.folder for _, channel in found)
        raise TagmateError(f"Several channels are called {name}. Choose one of: {folders}.")
    return found[0]


def rekey_channel(tx: Tx, channel: Channel, old_id: str) -> None:
    """The platform gave the channel a new id. Its history goes with it."""
    same = (channels.c.platform == channel.platform) & channels.c.workspace.in_(
        (channel.workspace, "")
    )
    if not tx.one(select(channels.c.id).where(same, channels.c.key == channel.id)):
        tx.run(update(channels).where(same, channels.c.key == old_id).values(key=channel.id))


def find_conversation(tx: Tx, channel_id: int, thread: str) -> Row:
    return tx.one(_CONVERSATION, {"channel_id": channel_id, "thread": thread, "lane": ""})


def open_conversation(tx: Tx, channel_id: int, thread: str, lane: str = "") -> int:
    return int(tx.one(_OPEN, {"channel_id": channel_id, "thread": thread, "lane": lane}).id)


def change_conversation(tx: Tx, conversation_id: int, **values: object) -> None:
    tx.run(_CHANGE, {"conversation": conversation_id, **values})
