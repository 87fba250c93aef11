"""How much it may say and spend unprompted."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from sqlalchemy import bindparam, func, select

from tagmate.config.channels import ChannelConfig
from tagmate.proactive.ambient import record
from tagmate.proactive.ambient.policy import Policy, policy_of
from tagmate.proactive.ambient.record import DAY
from tagmate.proactive.ambient.tables import KINDS
from tagmate.store.database import Row, Tx
from tagmate.store.runs import Run
from tagmate.store.schema import runs, usage

_JUDGED_POSTS, _JUDGED_FOR, _IGNORED_AFTER = 10, 14 * DAY, 4 * 3600
_LONGEST_REST = 3300  # After an hour it is too late for a reply.
_STRIKES = 3  # One 👎, or this many ignored posts, halves the limits.

_u = usage.c
_SPENT = (
    select(func.sum(func.coalesce(_u.held, _u.input + _u.output)))
    .join_from(usage, runs)
    .where(_u.channel_id == bindparam("channel"), _u.at >= bindparam("since"))
    .where(runs.c.kind.in_(KINDS))
)


@dataclass(frozen=True, slots=True)
class Pace:
    per_hour: int
    per_day: int
    last_hour: int
    last_day: int
    lowered: bool  # Because of how the team took its latest posts.


def pace(tx: Tx, policy: Policy, spoken: Sequence[Row]) -> Pace:
    now, strikes = time.time(), 0
    posts = [post for post in spoken if record.posted(post) and post.at > now - _JUDGED_FOR]
    for post in reversed(posts[:_JUDGED_POSTS]):
        if post.disliked:
            strikes += _STRIKES
        elif post.noticed or record.was_answered(tx, post):
            strikes = max(0, strikes - 1)
        elif post.at < now - _IGNORED_AFTER:
            strikes += 1
    # One post a day is always left, so that it can win the room back.
    per_hour, per_day = (
        max(most >> strikes // _STRIKES, min(most, 1))
        for most in (policy.posts_per_hour, policy.posts_per_day)
    )
    last_hour, last_day = (sum(act.at > now - span for act in spoken) for span in (3600, DAY))
    return Pace(per_hour, per_day, last_hour, last_day, strikes >= _STRIKES)


def held_because(tx: Tx, policy: Policy, spoken: Sequence[Row]) -> str | None:
    """Why nothing may be said just now, if that is so."""
    if policy.is_quiet(time.time()):
        return "It is quiet hours."
    now = pace(tx, policy, spoken)
    if now.last_day >= now.per_day:
        return f"The limit of {now.per_day} a day is reached."
    if now.last_hour >= now.per_hour:
        return f"The limit of {now.per_hour} an hour is reached."
    return None


def rests_until(tx: Tx, channel_id: int, policy: Policy) -> float:
    """Fresh messages are put to the model in batches, and less often where it finds nothing."""
    if not (looks := record.looks(tx, channel_id, time.time() - 4 * _LONGEST_REST)):
        return 0
    in_vain = len(list(takewhile(lambda look: not look.spoke, looks)))
    rest = policy.wait_minutes * 60 * 2 ** max(0, in_vain - 1)
    return float(looks[0].at + min(rest, _LONGEST_REST))


def share(config: ChannelConfig, policy: Policy) -> int:
    return int(config.budget.max_tokens_per_day * policy.budget_percent / 100)


def spent_today(tx: Tx, channel_id: int) -> int:
    return int(tx.one(_SPENT, {"channel": channel_id, "since": time.time() // DAY * DAY})[0] or 0)


def allowance(tx: Tx, run: Run, config: ChannelConfig) -> int:
    return share(config, policy_of(config, run.place.channel)) - spent_today(tx, run.channel_id)
