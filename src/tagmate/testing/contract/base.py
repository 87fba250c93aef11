"""The running Tagmate that each part of the contract gets."""

from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from tagmate.core.chat import Reaction
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.plugins import Registry
from tagmate.testing.driver import Driver, Lack
from tagmate.testing.rig import Rig, rigged

REPORT = "region,total\nZürich,12\n".encode()


class Probe:
    """A plugin with the tools that the contract calls, and a record of what reached it."""

    __name__ = "probe"

    def __init__(self) -> None:
        self.paid: list[int] = []
        self.reactions: list[Reaction] = []

    def __call__(self, registry: Registry) -> None:
        @registry.tool(rule="ask")
        async def pay(ctx: Context, amount: int) -> str:
            """Pays."""
            self.paid.append(amount)
            return "paid"

        @registry.tool(step="Writing the report")
        async def report(ctx: Context) -> str:
            """Shares a file."""
            return await ctx.share_file("report.csv", REPORT)

        @registry.on_reaction
        async def note(scope: Scope, reaction: Reaction) -> None:
            self.reactions.append(reaction)


def needs(driver: Driver, *features: Lack) -> None:
    if lacking := sorted(driver.lacks.intersection(features)):
        pytest.skip(f"{driver.name} lacks {', '.join(lacking)}")


class Base:
    @pytest.fixture
    def probe(self) -> Probe:
        return Probe()

    @pytest.fixture
    async def rig(self, driver: Driver, probe: Probe, tmp_path: Path) -> AsyncIterator[Rig]:
        async with rigged(driver, tmp_path) as rig:
            await rig.start([probe])
            yield rig
        assert not driver.violations

    @pytest.fixture
    async def group(self, rig: Rig) -> str:
        return await rig.chat()
