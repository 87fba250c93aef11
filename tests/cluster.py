"""A team's Tagmate as separate processes, each with a role."""

import asyncio
import contextlib
import itertools
import signal


class Cluster:
    def __init__(self, team, database_url, temporal):
        self.team, self.processes, self._numbers = team, {}, itertools.count(1)
        queue = database_url.rpartition("/")[2]
        team.env |= {"DATABASE_URL": database_url, "TEMPORAL_ADDRESS": temporal.address}
        team.env |= {"TEMPORAL_TASK_QUEUE": queue}

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for name in list(self.processes):
            await self.kill(name)

    async def start(self, role, *, until="serving", **env):
        """Returns the process's name, once its log has that word or it has ended."""
        name = f"{role}-{next(self._numbers)}"
        with (self.team.home / f"{name}.log").open("ab") as log:
            started = self.team.child("serve", "--role", role, env=env, stdout=log, stderr=log)
            process = self.processes[name] = await started
        await self.team.until(lambda: until in self.log(name) or process.returncode, 90)
        return name

    async def kill(self, name, how=signal.SIGKILL):
        process = self.processes.pop(name)
        with contextlib.suppress(ProcessLookupError):
            process.send_signal(how)
        return await asyncio.wait_for(process.wait(), 60)

    @contextlib.contextmanager
    def frozen(self, name):
        process = self.processes[name]
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)

    def log(self, name):
        return (self.team.home / f"{name}.log").read_text()
