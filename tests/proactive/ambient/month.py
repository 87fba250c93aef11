"""A month of 200 channels, and what the teammate did in it."""

import asyncio
import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from tagmate.proactive.ambient.policy import Policy
from tests.proactive.ambient.clock import DAY, HOUR, MINUTE
from tests.proactive.ambient.threads import START
from tests.proactive.ambient.world import simulated

CHANNELS = {"idle": 80, "off": 20, "dry": 10, "settled": 40, "calm": 46, "frantic": 4}
DAYS = 31  # Clocks change on both sides of the Atlantic, and the last week has no messages.
_ZONES = ("UTC", "Europe/Berlin", "America/New_York")
_LIMITS = Policy(posts_per_hour=2, posts_per_day=3)
_RUN_TWICE = """SELECT 1 FROM runs WHERE kind = 'heartbeat'
GROUP BY channel_id, CAST(asked_at / 3600 AS INTEGER) HAVING count(*) > 1"""
_DROPPED = (
    "Who can approve {}?",
    "I'll send {} tomorrow",
    "Reminder: {} is due tomorrow",
    "We are blocked on {}",
    "Kann jemand {} prüfen?",
)


@dataclass
class Month:
    messages: int
    calls: int
    kills: int
    posts: int
    dropped: int  # Matters that calm channels let drop.
    faults: dict[str, int]


def _script(rng, busy_days):
    """{time: [(channel, who, text, matter, in its thread)]}. A matter is named by two words."""
    script, count = defaultdict(list), 0
    weekdays = [day for day in range(DAYS - 10) if day % 7 < 4]
    for kind, number in CHANNELS.items():
        for channel in (f"{kind}{n}" for n in range(number if kind != "idle" else 0)):
            # A calm channel's matters are a week apart, so that no limit is in their way.
            days = range(rng.randrange(4), DAYS - 10, 7) if kind == "calm" else weekdays
            for day in rng.sample(days, min(len(days), busy_days)):
                for _ in range(8 if kind == "frantic" else 1):
                    at, count = START + day * DAY + rng.choice((5, 6)) * HOUR, count + 1
                    matter = f"case{count}a case{count}b"
                    text = rng.choice(_DROPPED).format(matter)
                    script[at].append((channel, "ann", text, matter, False))
                    if kind == "settled":
                        script[at + 4 * MINUTE].append((channel, "ann", "Done.", matter, True))
                    elif rng.random() < 0.4:  # Its author says it again, there or at top level.
                        again = channel, "ann", text, matter, rng.random() < 0.5
                        script[at + 2 * HOUR].append(again)
    return script


async def live_through(home, *, busy_days, kill_rate, seed=1):
    rng, threads, policies = random.Random(seed), defaultdict(list), {}
    script = _script(rng, busy_days)
    async with simulated(home, START) as world:
        world.kill_after = lambda: rng.uniform(0, 0.06) if rng.random() < kill_rate else None
        for kind, number in CHANNELS.items():
            for n in range(number):
                mode = {"off": "off", "dry": "dry-run"}.get(kind, "on")
                chosen = {"mode": mode, "timezone": _ZONES[n % 3]}
                policy = policies[f"{kind}{n}"] = _LIMITS.model_copy(update=chosen)
                table = policy.model_dump(exclude_unset=True).items()
                world.set_up(f"{kind}{n}", "\n".join(f"{key} = {value!r}" for key, value in table))
        await asyncio.gather(*(world.say(name, "ann", "Welcome, all.") for name in policies))

        async def say(channel, who, text, matter, threaded):
            key = await world.say(channel, who, text, threads[matter][0] if threaded else None)
            threads[matter].append(key)

        for at in sorted(script):
            await world.go_to(at)
            await asyncio.gather(*(say(*line) for line in script[at]))
        await world.go_to(START + (DAYS - 7) * DAY)
        before_the_silence = len(world.model.requests)
        await world.go_to(START + DAYS * DAY)
        return _judge(world, script, threads, policies, before_the_silence)


def _judge(world, script, threads, policies, before_the_silence):
    def matter(text):
        return re.search(r"case\d+a case\d+b", text)[0]

    posts, homes = world.sent, {line[3]: line[0] for lines in script.values() for line in lines}
    raised = Counter(matter(post.text) for post in posts)
    calm = [name for name, channel in homes.items() if channel.startswith("calm")]
    asked = (re.findall(r"case\d+a case\d+b", str(request)) for request in world.model.requests)
    needless = sum(
        not any(homes[name].startswith(("dry", "calm", "frantic")) for name in names)
        for names in asked
    )
    over = sum(
        sum(p.channel == post.channel and post.at - span < p.at <= post.at for p in posts) > most
        for post in posts
        for span, most in ((HOUR, _LIMITS.posts_per_hour), (DAY, _LIMITS.posts_per_day))
    )
    astray = sum(
        policies[post.channel].mode != "on"
        or policies[post.channel].is_quiet(post.at)
        or post.thread not in threads[matter(post.text)]
        for post in posts
    )
    calls, said = len(world.model.requests), sum(map(len, script.values())) + len(policies)
    faults = {
        "calls with no candidate": needless,
        "calls in the silent week": calls - before_the_silence,
        "slots run twice": len(world.rows(_RUN_TWICE)),
        "things raised twice": len(posts) - len(raised),
        "posts over a limit": over,
        "posts at the wrong time or place": astray,
        "dropped matters never raised": sum(name not in raised for name in calm),
    }
    return Month(said, calls, world.kills, len(posts), len(calm), faults)
