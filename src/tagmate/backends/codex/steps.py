"""What Codex does by itself, on its way through the gate."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from tagmate.backends.codex import actions, launch
from tagmate.backends.codex.rpc import AppServer, Json
from tagmate.core.coding import Job
from tagmate.core.errors import NotAllowed
from tagmate.core.model import Said

T = TypeVar("T")

SETTLED = "tagmate/settled"
_APPROVALS = ("item/commandExecution/requestApproval", "item/fileChange/requestApproval")
# There is nobody at a terminal. The model can ask its question in its answer.
_DECLINED: dict[str, Json] = {
    "item/permissions/requestApproval": {"permissions": {}, "scope": "turn"},
    "item/tool/requestUserInput": {"answers": {}},
    "mcpServer/elicitation/request": {"action": "decline"},
}
_OWN_FOLDER = "Codex's own settings can't be changed here."


class Steps:
    """Each waits in a task of its own, since the gate may be waiting for a person."""

    def __init__(
        self, job: Job, server: AppServer, steer: Callable[[str, Said | None], Awaitable[None]]
    ) -> None:
        self._job, self._server, self._steer = job, server, steer
        self._items: dict[str, Json] = {}
        self._verdicts: dict[str, asyncio.Task[str | None]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    @property
    def under_way(self) -> bool:
        return bool(self._verdicts) and not self.busy

    def started(self, item: Json) -> None:
        if item["id"] not in self._items and actions.action_of(item):
            self._items[item["id"]] = item
            self._verdicts[item["id"]] = self.spawn(self._begin(item))

    def completed(self, item: Json) -> None:
        self.started(item)
        if verdict := self._verdicts.pop(item["id"], None):
            self.spawn(self._end(item, verdict))

    def asked(self, request: Json) -> None:
        method, params = request["method"], request["params"]
        if method in _APPROVALS:
            self.spawn(self._decide(request["id"], params, self._verdicts.get(params["itemId"])))
        elif method in _DECLINED:
            self._server.send(id=request["id"], result=_DECLINED[method])
        else:
            self._server.send(id=request["id"], error={"code": -32601, "message": "Not offered."})

    def reviewed(self, params: Json) -> None:
        if params["review"]["status"] == "denied" and params.get("targetItemId") in self._items:
            self.spawn(self._offer_retry(params))

    async def end_the_rest(self) -> None:
        for id_ in self._verdicts:
            await self._job.end(id_, "It was still running at the answer, and was ended.", False)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _begin(self, item: Json) -> str | None:
        if actions.writes_in(item, launch.own_folder(self._job.brief)):
            return _OWN_FOLDER
        action = actions.action_of(item)
        assert action
        return await self._job.begin(action)

    async def _decide(
        self, number: int, params: Json, verdict: Awaitable[str | None] | None
    ) -> None:
        refusal = await verdict if verdict else "That was not announced, so it was not made."
        # A decision can't carry its reason. News that goes in now is read with the step's result.
        await self._steer(params["threadId"], Said(refusal) if refusal else None)
        self._server.send(id=number, result={"decision": "decline" if refusal else "accept"})

    async def _end(self, item: Json, verdict: Awaitable[str | None]) -> None:
        if await verdict and item.get("status") not in ("declined", "failed"):
            raise NotAllowed("I stopped, because Codex went ahead with a step that was refused.")
        await self._job.end(item["id"], *actions.outcome_of(item))

    async def _offer_retry(self, params: Json) -> None:
        action = actions.action_of(self._items[params["targetItemId"]])
        assert action
        why = f"Codex's own review denied this. {params['review'].get('rationale') or ''}".strip()
        retry = replace(action, id=params["reviewId"], boundary=f"{why} Let it try again?")
        if await self._job.begin(retry):
            return
        event = {"id": params["reviewId"], "status": "denied", "action": _stored(params["action"])}
        thread = params["threadId"]
        await self._server.ask("thread/approveGuardianDeniedAction", threadId=thread, event=event)
        await self._job.end(retry.id, "Codex may try it again.", False)
        await self._steer(thread, Said("A person approved the action that was denied. Retry it."))

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        def settled(task: asyncio.Task[T]) -> None:
            self._tasks.discard(task)
            if not task.cancelled():
                self._server.tell(task.exception() or {"method": SETTLED, "params": {}})

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(settled)
        return task


def _stored(action: Json) -> Json:
    """A reviewed action is reported in camel case, but taken back only in snake case."""

    def snake(name: str) -> str:
        return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)

    return {snake(k): snake(v) if k in ("type", "source") else v for k, v in action.items()}
