"""What a channel costs with ambient mode on."""

import contextlib
import json
import random
from operator import attrgetter
from pathlib import Path

from tagmate.core.chat import Message, Role
from tagmate.core.report import Report
from tagmate.importers import slack
from tagmate.importers.archive import Archive
from tagmate.store.messages import Line
from tests.fakes.model import text_of
from tests.proactive.ambient.clock import DAY, HOUR
from tests.proactive.ambient.threads import START
from tests.proactive.ambient.world import simulated

REAL_CHAT = Path(__file__).parents[4] / "shared/platform-data/slack-export/export-2016.zip"


def interleaved(threads, per_hour, seed=1):
    """The threads, side by side in one channel's working days, at about this many messages."""
    rng, lines, worked = random.Random(seed), [], 0.0
    for n, thread in enumerate(rng.sample(threads, len(threads))):
        worked += rng.expovariate(per_hour / HOUR / len(thread.lines))
        shift = worked // (8 * HOUR) * DAY + worked % (8 * HOUR)
        for line in thread.lines:
            who = f"{line.author_id}{n % 6}"
            text = line.text.replace("|", f"{n % 6}|")  # Its mentions name the same people.
            names = {"key": f"{n}.{line.key}", "thread": f"{n}.{line.thread}", "author_id": who}
            lines.append(line._replace(at=line.at + shift, text=text, **names))
    return sorted(lines, key=attrgetter("at"))


def exported(path, per_hour):
    """A Slack export's messages in order, as one channel's working days at this pace."""
    with contextlib.closing(Archive(path, Report())) as archive:
        said = [found for found in slack.read(archive, {}) if isinstance(found, Message)]
    said.sort(key=lambda message: (message.place.channel.id, message.at))
    lines = []
    for n, message in enumerate(said):
        days, rest = divmod(n * HOUR / per_hour, 8 * HOUR)
        who, at = message.author, START + days * DAY + rest
        names = message.id, message.place.thread, who.id, who.name, who.role
        lines.append(Line(n, *names, message.text, None, at, False, None))
    return lines


async def calls_for_ten_messages(home, lines, curate=False):
    """With a model that never speaks: no post limit ever spares it a call."""
    lines = [line for line in lines if line.author_role >= Role.MEMBER]
    quiet = json.dumps({"choices": [{"n": n, "action": "quiet"} for n in range(1, 21)]})
    async with simulated(home, START) as world:
        world.model.respond = lambda body: quiet if '"choices"' in text_of(body) else "{}"
        world.set_up("busy", curate=curate)
        keys = {}
        for line in lines:
            await world.go_to(line.at)
            keys[line.key] = await world.say(
                "busy", line.author_id, line.text, keys.get(line.thread)
            )
        await world.go_to(lines[-1].at + 40 * DAY)
        return 10 * len(world.model.requests) / len(lines)
