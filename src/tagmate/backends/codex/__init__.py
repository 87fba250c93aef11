"""Codex, through its App Server."""

import asyncio

from tagmate.backends.codex import catalog, launch
from tagmate.backends.codex.conversation import Conversation
from tagmate.backends.codex.rpc import connected
from tagmate.core.coding import Answer, Job


class Codex:
    async def run(self, job: Job) -> Answer:
        known = await asyncio.to_thread(catalog.bundled)
        plan = launch.plan(job, known)
        process = await job.start(plan.command, plan.env, plan.needs)
        async with connected(process) as server:
            return await Conversation(job, server, plan).hold()
