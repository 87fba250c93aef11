"""Coding agents as a channel's engine. The machinery is imported only once a channel names one."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from tagmate.coding import failing, fast, handing, keeping
from tagmate.coding.extras import Extras
from tagmate.config.channels import ChannelConfig
from tagmate.config.settings import Settings
from tagmate.core.model import Response
from tagmate.models.catalog import AGENTS, split_name
from tagmate.runtime.plugins import Registry
from tagmate.runtime.services import Services
from tagmate.runtime.turn import RunTurn
from tagmate.store.database import Tx
from tagmate.store.runs import Run

if TYPE_CHECKING:
    from tagmate.coding.confining import Confinement
    from tagmate.coding.running import Runner
    from tagmate.coding.site import Furnisher


class Coding:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.furnishers: list[Furnisher] = []
        self._runner: Runner | None = None
        self._complaints: dict[int, str] = {}  # For each unfinished run that an agent has had.

    async def runner(self) -> "Runner":
        if not self._runner:
            running = await asyncio.to_thread(importlib.import_module, f"{__name__}.running")
            self._runner = self._runner or running.Runner(self._settings, self.furnishers)
        return self._runner

    async def confinement(self) -> "Confinement":
        return (await self.runner()).confinement

    async def run(self, turn: RunTurn, model: str) -> Response:
        def complain(text: str) -> None:
            if turn.ctx.run.id in self._complaints:  # Else it was stopped.
                self._complaints[turn.ctx.run.id] = text

        self._complaints[turn.ctx.run.id] = ""
        return await (await self.runner()).run(turn, model, complain)

    async def check(self, config: ChannelConfig, model: str) -> None:
        await (await self.runner()).check(config, model)

    def helper(self, config: ChannelConfig) -> str:
        from tagmate.coding.connections import connect

        return connect(self._settings, config, *split_name(config.llm.model or "")).helper

    def after_run(self, tx: Tx, services: Services, run: Run) -> None:
        complaints = self._complaints.pop(run.id, None)
        if complaints is not None and run.state == "failed":
            failing.tell(tx, services, run, complaints)

    async def close(self) -> None:
        if self._runner:
            await self._runner.close()


def register(registry: Registry) -> None:
    coding = Coding(registry.settings)
    registry.coders |= dict.fromkeys(AGENTS, coding)
    registry.actions[failing.ACTION] = failing.on_click
    registry.after_run(coding.after_run)
    registry.eraser(keeping.erase)
    registry.sweeper(keeping.sweep)
    registry.job(keeping.TIDY)(keeping.tidy_idle)
    registry.on_stop(coding.close)
    coding.furnishers.append(Extras(registry, coding.confinement).furnish)
    handing.register(registry)
    fast.register(registry)
