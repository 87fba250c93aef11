"""Everything that goes wrong, apart from the kills."""

import asyncio
import contextlib
import os
import random
import resource
import signal
from collections import Counter

from bench.chaos.model import TROUBLES
from bench.chaos.stage import Stage
from tests.fakes.discord.rules import limited

WEIGHTS = {
    "model": 30,
    "429": 15,
    "500": 15,
    "drop": 15,
    "hang": 2,
    "socket": 8,
    "mcp": 4,
    "disk": 4,
}
# For each platform: the call that posts, and others that a reply or a catch-up makes.
_CALLS = {
    "slack": ("chat.postMessage", "chat.update", "conversations.history", "conversations.replies"),
    "discord": ("POST /messages", "PATCH /{message_id}", "POST /threads", "GET /messages"),
    "telegram": ("sendMessage", "editMessageText", "getUpdates"),
    "teams": ("send", "edit", "history", "replies"),
}


class Faults:
    def __init__(self, stage: Stage, rng: random.Random, kinds: list[str]) -> None:
        self._stage, self._rng, self._kinds = stage, rng, kinds
        self._fakes = {driver.name: getattr(driver, driver.name) for driver in stage.drivers}
        self._emptying: asyncio.TimerHandle | None = None
        self.struck: Counter[str] = Counter()

    async def strike(self) -> None:
        """Each kind comes once before any comes by its weight."""
        kinds = [kind for kind in self._kinds if not self.struck[kind]] or self._kinds
        if not kinds:
            return
        [kind] = self._rng.choices(kinds, [WEIGHTS[kind] for kind in kinds])
        self.struck[kind] += 1
        if kind == "model":
            self._stage.model.troubles += self._rng.choices(TROUBLES, k=self._rng.randint(1, 3))
        elif kind == "socket":
            await self._drop_socket()
        elif kind == "mcp":
            self._kill_desk()
        elif kind == "disk":
            self._fill_disk()
        else:
            self._fail_call(int(kind) if kind.isdigit() else kind)

    def _fail_call(self, how: int | str) -> None:
        """Apart from a 429, the call may have taken effect."""
        name = self._rng.choice(list(_CALLS))
        call = self._rng.choice(_CALLS[name][:1] * 3 + _CALLS[name])
        after = how != 429 and self._rng.random() < 0.6 and call != "getUpdates"
        if name == "teams":
            self._fakes[name].fail(call, how)
            return
        spelt = {("discord", 429): limited(0.05), ("telegram", 500): 502}
        self._fakes[name].fail(call, spelt.get((name, how), how), after=after)

    async def _drop_socket(self) -> None:
        name, resumable = self._rng.choice(("slack", "discord", "telegram")), self._rng.random()
        if name == "slack":
            await self._fakes[name].drop_socket()
        elif name == "discord":
            await self._fakes[name].gateway.close(resumable=resumable < 0.7)
        else:
            self._fakes[name].fail("getUpdates", "drop")

    def _kill_desk(self) -> None:
        alive = set(map(int, self._stage.desk_lines("pids"))) & set(self._stage.server.pids())
        for pid in alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _fill_disk(self) -> None:
        """A limit on file size refuses every write, the log's too, and needs no privileges."""
        self.free_disk()
        self._limit(self._stage.server.pids()[:1], 0)
        seconds = self._rng.uniform(0.1, 1.5)
        self._emptying = asyncio.get_running_loop().call_later(seconds, self.free_disk)

    def free_disk(self) -> None:
        if self._emptying:
            self._emptying.cancel()
            self._emptying = None
            self._limit(self._stage.server.pids(), resource.RLIM_INFINITY)  # Children inherit it.

    @staticmethod
    def _limit(pids: list[int], size: int) -> None:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
