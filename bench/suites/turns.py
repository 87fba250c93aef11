"""Heavier turns beside the empty one, and the work that turns leave for later."""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from bench.report import Row, Target
from bench.suites import recall
from bench.suites.scale import cpu_ms, family, peak_mib
from tagmate.memory.curation import INSTRUCTIONS
from tests.fakes.model import Reply, text_of
from tests.fakes.providers import FakeProviders
from tests.fakes.slack import ALICE, BOB, FakeSlack
from tests.harness import Team

WARM_UP, TURNS, THREAD, FACTS, SKILLS = 3, 20, 200, 200, 50
CALLS = [("search_channel_history", {"query": "release"}), ("list_files", {}), ("list_files", {})]
VENDORS = "anthropic/claude-sonnet-4-6", "gemini/gemini-2.5-flash"  # Through their own SDKs.
_UNCURATED = "[memory]\ncurate = false"
_TALK = "The release of service {} moves to Thursday, since the migration needs another review."
_UNEMBEDDED = (
    "SELECT 1 FROM recall_pending UNION SELECT 1 FROM recall_shelves WHERE newest > embedded"
)


def prepare(options: argparse.Namespace) -> None:
    asyncio.run(recall.embed([["Fetch the model."]]))


def run(options: argparse.Namespace) -> list[Row]:
    async def main(home: Path) -> list[Row]:
        async with FakeSlack(time_scale=0.002) as slack, FakeProviders() as model:
            team = Team(slack, model, home)
            del team.env["TAGMATE_EMBEDDINGS"]
            team.env |= {k: v for k, v in model.env.items() if k.startswith(("ANTH", "GEMINI"))}
            try:
                turns = Turns(await team.spawn(HF_HOME=recall.MODELS, HF_HUB_OFFLINE=1))
                return [*await turns.compare(), *await turns.deferred()]
            finally:
                await team.stop()

    with tempfile.TemporaryDirectory() as home:
        return asyncio.run(main(Path(home)))


class Turns:
    def __init__(self, team: Team) -> None:
        self.team, self.slack, self.pid = team, team.slack, team.process.pid
        team.model.respond = self._respond

    def _respond(self, body: dict) -> Reply | str:
        if "gpt" not in str(body.get("model")):
            return "Done."
        if INSTRUCTIONS in text_of(body):
            return "{}"
        made = sum(message["role"] == "tool" for message in body["messages"])
        if "#tools" in text_of(body) and made < len(CALLS):
            return Reply(calls=[CALLS[made]])
        return "Done."

    async def compare(self) -> list[Row]:
        """The cases take turns, so that a drifting machine affects them alike."""
        empty, long, learned, tools = map(self.slack.add_channel, ("a", "b", "c", "tools"))
        thread = await self.slack.say(long, BOB, _TALK.format(0))
        for n in range(1, THREAD):
            await self.slack.say(long, (ALICE, BOB)[n % 2], _TALK.format(n), thread=thread)
        facts = "".join(f"- Service {n} is owned by squad {n % 9}.\n" for n in range(FACTS))
        self.team.write(learned, "MEMORY.md", facts)
        for n in range(SKILLS):
            skill = f"---\ndescription: Roll back service {n}.\n---\n{'A step. ' * 200}"
            self.team.write(learned, f"skills/roll-back-{n}.md", skill)
        cases = {
            "empty": (empty, None),
            f"in a thread of {THREAD}": (long, thread),
            f"{FACTS} facts and {SKILLS} skills": (learned, None),
            f"{len(CALLS)} tool calls": (tools, None),
        }
        for name in VENDORS:
            cases[name] = self.slack.add_channel(name.partition("/")[0]), None
            self.team.write(cases[name][0], "tools.toml", f'[llm]\nmodel = "{name}"\n{_UNCURATED}')
        for _ in range(WARM_UP):
            for place in cases.values():
                await self._turn(*place)
        await self._flush_vectors()
        rounds = [[await self._turn(*place) for place in cases.values()] for _ in range(TURNS)]
        medians = [
            [*map(statistics.median, zip(*c, strict=True))] for c in zip(*rounds, strict=True)
        ]
        rows = []
        for name, figures in zip(cases, medians, strict=True):
            for n, (label, unit) in enumerate((("CPU", "ms"), ("answer", "ms"), ("prompt", "kB"))):
                target = Target(2, times="empty") if "thread" in name and unit == "ms" else None
                peers = {"empty": medians[0][n]}
                rows.append(Row(f"{name}: {label}", figures[n], unit, target, peers))
        return rows

    async def _turn(self, channel: str, thread: str | None) -> tuple[float, float, float]:
        await self.team.idle()
        posts, cpu, began = (
            self.slack.messages[channel].values(),
            cpu_ms(self.pid),
            time.perf_counter(),
        )
        await self.slack.mention(channel, ALICE, "How do I roll back service 7?", thread=thread)
        while "Done." not in next(reversed(posts))["text"]:
            await asyncio.sleep(0.001)
        waited = time.perf_counter() - began
        await asyncio.sleep(0.1)
        size = len(str(self.team.model.requests[-1]))
        return cpu_ms(self.pid) - cpu, waited * 1000, size / 1000

    async def deferred(self) -> list[Row]:
        """Of 300 more messages and 100 more turns, each kind of work made due by itself."""
        await self._flush_vectors()
        await self._flush_curation()
        channel = self.slack.add_channel("later")
        for n in range(100):
            for k in range(3):
                await self.slack.say(channel, BOB, _TALK.format(n * 3 + k))
            await self.slack.mention(channel, ALICE, f"When is service {n} released?")
        await self.team.idle()
        with_tools = WARM_UP + TURNS
        return [
            *await self._cost("embedding", "message", 500, self._flush_vectors),
            *await self._cost("curation", "message", 400, self._flush_curation),
            *await self._cost("summaries", "run with tools", with_tools, self._flush_summaries),
            Row(
                "embedding: memory of its process, while it is loaded",
                sum(peak_mib(pid) for pid in family(self.pid) if pid != self.pid),
                "MiB",
            ),
        ]

    async def _cost(
        self, name: str, each: str, count: int, flush: Callable[[], Awaitable[None]]
    ) -> list[Row]:
        cpu, calls = cpu_ms(self.pid), len(self.team.model.requests)
        await flush()
        made = self.team.model.requests[calls:]
        return [
            Row(f"{name}: CPU per {each}", (cpu_ms(self.pid) - cpu) / count, "ms"),
            Row(f"{name}: model requests per 100", 100 * len(made) / count),
            Row(
                f"{name}: prompt per {each}", sum(len(str(body)) for body in made) / count, "bytes"
            ),
        ]

    async def _flush_vectors(self) -> None:
        await self._until_none(_UNEMBEDDED)

    async def _flush_curation(self) -> None:
        self.team.rows("UPDATE memory_unread SET due = 0")
        self.team.rows("UPDATE timers SET at = 0 WHERE job = 'curation'")
        await self._until_none("SELECT 1 FROM memory_unread")

    async def _flush_summaries(self) -> None:
        """They are written once somebody looks at the runs."""
        await self.team.cli("logs", "--channel", "#tools", "--limit", "100")
        await asyncio.sleep(1)
        await self.team.idle()

    async def _until_none(self, query: str) -> None:
        async with asyncio.timeout(300):
            while self.team.rows(query):
                await asyncio.sleep(0.5)
