"""Retention: a channel keeps its chat for so many days."""

from collections.abc import Mapping

from pydantic import Field
from sqlalchemy import insert, select, update

from tagmate.config.channels import ChannelConfig
from tagmate.config.editing import setting
from tagmate.config.policy import Section
from tagmate.core.chat import Role
from tagmate.core.errors import ConfigError
from tagmate.erasure.applying import Count, erase_in, settle
from tagmate.governance import audit
from tagmate.platforms.local.names import is_notebook
from tagmate.runtime.context import Scope
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.services import Services
from tagmate.store.channels import all_channels
from tagmate.store.database import Row, Tx
from tagmate.store.schema import tombstones
from tagmate.store.tombstones import Selection

_c = tombstones.c


class Retention(Section):
    """`[retention]` in tools.toml."""

    days: int = Field(default=0, ge=0, le=36_500, strict=True)  # Zero keeps everything.
    keep_learned: bool = False


def retention_of(config: ChannelConfig) -> Retention:
    return config.table("retention", Retention())


async def set_retention(scope: Scope, values: Mapping[str, object]) -> None:
    """Keys of `[retention]`. None goes back to the inherited value."""
    doing = "change how long chat is kept"
    scope.require(Role.OPERATOR, doing)
    await scope.change_policy(doing, setting("retention", values), **values)


async def expire(services: Services, now: float) -> tuple[Count, list[str]]:
    """Erase what has outlived its channel's period. Also returns which files can't be read."""
    count, problems = Count(), []
    for channel_id, channel in (await services.db.read(all_channels)).items():
        if is_notebook(channel):
            continue
        try:
            policy = retention_of(services.files.of(channel))
        except ConfigError as error:  # Erasing can't be undone, so it is never done on a guess.
            problems.append(str(error))
            continue
        before = await services.db.read(_tombstone, channel_id)
        if not (policy.days or (before and before.owed)):
            continue
        until = max(now - policy.days * 86400 if policy.days else 0, before.until if before else 0)
        since = before.until if before and not before.owed else 0
        tombstone_id = await services.db.write(_move_tombstone, channel_id, until)
        how, here = Erasure(channel_id, "retention", keep_learned=policy.keep_learned), Count()
        await erase_in(services, how, Selection("", since, until), here)
        await services.db.write(_finish, tombstone_id, channel_id, until, here)
        count += here
    return count, list(dict.fromkeys(problems))


def _tombstone(tx: Tx, channel_id: int) -> Row:
    own = _c.person == "", _c.channel_id == channel_id, _c.cause == "retention"
    return tx.one(select(tombstones).where(*own))


def _move_tombstone(tx: Tx, channel_id: int, until: float) -> int:
    if row := _tombstone(tx, channel_id):
        tx.run(update(tombstones).where(_c.id == row.id).values(until=until, owed=True))
        return int(row.id)
    new = {"cause": "retention", "channel_id": channel_id, "platform": "", "person": ""}
    span = {"since": 0, "until": until, "owed": True}
    return int(tx.one(insert(tombstones).returning(_c.id), new | span).id)


def _finish(tx: Tx, tombstone_id: int, channel_id: int, until: float, count: Count) -> None:
    settle(tx, tombstone_id)
    if count.messages or count.runs:
        detail = {"until": until, "messages": count.messages, "runs": count.runs}
        audit.record(tx, "expired", "tagmate", channel_id, **detail)
