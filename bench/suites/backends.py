"""What Tagmate adds to a coding agent's turn, beyond its SDK alone, on one scripted model."""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from unittest import mock

import structlog

from bench.report import Row, Target
from tests.coding.conftest import Crew
from tests.coding.engines import AGENTS, KEY
from tests.fakes.providers import FakeProviders
from tests.fakes.slack import ALICE, GENERAL, FakeSlack

# Takes one turn in a conversation that goes on, and gives the milliseconds until its answer.
Turn = Callable[[], Awaitable[float]]


def bare_claude(crew: Crew) -> Turn:
    """As a program would use the SDK: a process for each turn, with no sandbox, hook or server."""
    from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

    from tagmate.backends.claude.actions import TOOLS
    from tagmate.backends.claude.program import SWITCHED_OFF

    (home := crew.home / "bare").mkdir()
    env = dict.fromkeys(SWITCHED_OFF, "1") | {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    env |= {"ANTHROPIC_BASE_URL": crew.env["ANTHROPIC_BASE_URL"], "ANTHROPIC_API_KEY": KEY}
    options = ClaudeAgentOptions(
        system_prompt={"type": "preset", "preset": "claude_code"},
        model=crew.engine.reports,
        tools=list(TOOLS),
        allowed_tools=["Bash"],
        setting_sources=[],
        include_partial_messages=True,
        cwd=home,
    )

    async def turn() -> float:
        began = time.perf_counter()
        with mock.patch.dict(os.environ, env, clear=True):  # The SDK passes on all of it.
            async with ClaudeSDKClient(options) as client:
                await client.query("go")
                result = [message async for message in client.receive_response()][-1]
                took = time.perf_counter() - began
        assert result.result == "Done.", result
        options.resume = result.session_id
        return took * 1000

    return turn


def bare_codex(crew: Crew) -> Turn:
    """The same with Codex's SDK, and with the features off that Tagmate has off."""
    from openai_codex.client import CodexClient, CodexConfig

    from tagmate.backends.codex import launch

    (home := crew.home / "bare").mkdir()
    env = {"HOME": str(home), "CODEX_HOME": str(home), "PATH": "/usr/bin:/bin", "KEY": KEY}
    provider = {"name": "own", "base_url": crew.model.url.replace("/v1", "/own"), "env_key": "KEY"}
    settings = launch.QUIET | {"model_provider": "own", "model_providers": {"own": provider}}
    settings |= {"allow_login_shell": False, "skills": {"bundled": {"enabled": False}}}
    config = CodexConfig(config_overrides=tuple(launch.overrides(settings))[1::2], cwd=str(home))
    how = {"model": crew.engine.reports, "sandbox": "danger-full-access", "approvalPolicy": "never"}
    threads: list[str] = []

    def take() -> float:
        began = time.perf_counter()
        with mock.patch.dict(os.environ, env, clear=True), CodexClient(config) as client:
            client.initialize()
            opened = client.thread_resume(threads[0], how) if threads else client.thread_start(how)
            threads.append(opened.thread.id)
            ended = client.wait_for_turn_completed(client.turn_start(threads[0], "go").turn.id)
            took = time.perf_counter() - began
        assert "Done." in str(ended.turn.items), ended
        return took * 1000

    return lambda: asyncio.to_thread(take)


BARE = {"claude-code": bare_claude, "codex": bare_codex}


def through_tagmate(crew: Crew) -> Turn:
    """From a mention until the fake Slack shows the answer."""
    threads: list[str] = []

    def answers() -> int:
        return sum(reply.text == "Done." for reply in crew.slack.replies(GENERAL))

    async def turn() -> float:
        before, began = answers(), time.perf_counter()
        threads.append(await crew.slack.mention(GENERAL, ALICE, "go", next(iter(threads), None)))
        calls = 0
        while calls == (calls := len(crew.slack.calls)) or answers() == before:
            await asyncio.sleep(0.002)
        took = time.perf_counter() - began
        await crew.idle()
        await crew.until(lambda: not crew.processes("no such word"))
        return took * 1000

    return turn


async def measure(crew: Crew, turns: int) -> list[Row]:
    engine, rows = crew.engine, []
    bare, ours = BARE[engine.name](crew), through_tagmate(crew)
    for label, calls in (("an answer", 0), ("a command and an answer", 1)):
        pairs = []
        for _ in range(turns + 1):  # In turns, so that a busy spell falls on both.
            times = []
            for turn in (bare, ours):
                crew.model.script = [engine.shell("true")] * calls
                times.append(await turn())
            pairs.append(times)
        del pairs[0]
        name = f"{engine.name}, {label}"
        added = statistics.median(ours_took - bare_took for bare_took, ours_took in pairs)
        rows.append(Row(f"{name}: bare SDK", statistics.median(p[0] for p in pairs), "ms"))
        rows.append(Row(f"{name}: added by Tagmate", added, "ms", Target(100)))
    return rows


def run(options: argparse.Namespace) -> list[Row]:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))

    async def main(home: Path, engine: object) -> list[Row]:
        async with FakeSlack() as slack, FakeProviders() as model:
            crew = Crew(slack, model, home, engine)
            try:
                return await measure(await crew.start(limits={}), 15 * options.repeats)
            finally:
                await crew.stop()

    rows = []
    for engine in (engine for engine in AGENTS if engine.name in BARE):
        if not engine.installed():
            rows.append(Row(f"{engine.name}: not installed", None))
            continue
        with tempfile.TemporaryDirectory() as home:
            rows += asyncio.run(main(Path(home), engine))
    return rows
