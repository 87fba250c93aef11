"""Measuring a whole app in this process, between the tests' fake Slack and model."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

import structlog

from bench.report import Row
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.harness import Team


def measured(measure: Callable[[Team, int], Awaitable[list[Row]]], turns: int) -> list[Row]:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))

    async def main(home: Path) -> list[Row]:
        async with FakeSlack() as slack, FakeModel() as model:
            team = Team(slack, model, home)
            try:
                return await measure(await team.start(limits={}), turns)
            finally:
                await team.stop()

    with tempfile.TemporaryDirectory() as home:
        return asyncio.run(main(Path(home)))
