"""One process's work on a run: all that a back end can call."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
from aiohttp import web

from tagmate.coding import telling, toolbox
from tagmate.coding.answering import Draft, unmarked
from tagmate.coding.calls import Calls, Result
from tagmate.coding.confining import Child
from tagmate.coding.connections import Connection
from tagmate.coding.egress import Egress
from tagmate.coding.keeping import Kept, State
from tagmate.coding.proxy import Proxy, check_count, quote
from tagmate.coding.serving import TOOLS_PATH, Endpoints
from tagmate.coding.site import Site
from tagmate.coding.supervising import Supervisor
from tagmate.coding.toolbox import Toolbox
from tagmate.coding.vouching import Voucher
from tagmate.coding.wires import Wire
from tagmate.core.coding import Action, Agent, Answer, Brief, ConversationGone
from tagmate.core.errors import LimitReached, ModelError
from tagmate.core.model import Said, Usage
from tagmate.models.catalog import AGENTS, Route, split_name
from tagmate.runtime import asking, wording
from tagmate.runtime.tool import Output
from tagmate.runtime.turn import RunTurn
from tagmate.tools.workspace.files import share
from tagmate.tools.workspace.space import Workspace

T = TypeVar("T")

_KEPT_OF_OUTPUT = 10_000  # Characters. The agent has had it all; ours is for the record.
_WATCH_EVERY = 0.5
_LEAST_REQUEST = 20_000  # Tokens: an agent's own instructions and tools.


class Outdated(Exception):
    """Something that the agent has read was edited or erased."""


@dataclass(frozen=True, slots=True)
class Setting:
    """What stays the same when an agent has to start again."""

    turn: RunTurn
    model: str  # As "agent" or "agent/model".
    connection: Connection
    wire: Wire
    session: aiohttp.ClientSession | None
    site: Site
    space: Workspace
    toolbox: Toolbox
    kept: Kept
    instructions: str


class RunJob:
    def __init__(self, setting: Setting, child: Child, state: State, said: Said) -> None:
        self._setting, self._child, self._state = setting, child, state
        turn, site, connection = setting.turn, setting.site, setting.connection
        self._turn, self._ctx, settings = turn, turn.ctx, turn.ctx.services.settings
        self._calls = Calls(turn, setting.model)
        self._proxy: Proxy | None = None
        if setting.session:
            self._proxy = Proxy(turn, setting.model, connection, setting.wire, setting.session)
        self._tasks = Supervisor()
        to_model = self._proxy.handle if self._proxy else None
        self._endpoints = Endpoints(self._tasks, self._tools, to_model)
        self._actions: dict[str, tuple[asyncio.Future[Output], asyncio.Task[Any]]] = {}
        self._listening, self._answered = asyncio.Lock(), False
        self._draft = Draft()
        self._requests = 0  # Those of a signed-in agent. The proxy counts any other's.
        self._before_results: list[Callable[[], Awaitable[None]]] = []
        self._told = turn.ctx.transcript.entries[-1].id
        self.read = telling.contents(turn.ctx.transcript)
        self.brief = Brief(
            model=connection.model,
            thinking=turn.ctx.config.llm.thinking,
            instructions=setting.instructions,
            said=said,
            resume=state.conversation,
            folder=site.seen(site.folder),
            home=child.home,
            model_url=child.url if self._proxy else "",
            tools_url=f"{child.url}{TOOLS_PATH}",
            token=self._endpoints.token,
            attempts=settings.tagmate_model_attempts,
            patience=settings.tagmate_idle_seconds,
            options=connection.options_at(site, unasked=turn.ctx.run.unasked),
        )

    async def run(self, agent: Agent) -> Answer:
        """However this ends, no process, task or listener of it is left."""
        try:
            await self._check_room()
            answer = await self._tasks.run(agent.run(self))
            served = self._proxy.served if self._proxy else {}
            self._answered = True
            model = served.get(answer.model, answer.model)
            return replace(answer, text=unmarked(answer.text), model=model)
        except ModelError as error:
            # The proxy knows the provider's reason, and the setting that would mend it.
            known = self._proxy and not isinstance(error, ConversationGone) and self._proxy.problem
            raise known or error from None
        finally:
            ending = asyncio.ensure_future(self._end())
            try:
                await asyncio.shield(ending)
            finally:
                await asyncio.wait([ending])

    def give(self, name: str, content: str) -> str:
        return self._child.give(name, content)

    async def start(
        self, command: Sequence[str], env: Mapping[str, str], needs: Sequence[Path]
    ) -> asyncio.subprocess.Process:
        child = self._child
        site, voucher, ours = self._setting.site, None, self._ctx.services.settings.env
        if site.credentials or "SSL_CERT_FILE" in ours:  # It trusts whom the operator does.
            voucher = await asyncio.to_thread(Voucher, ours)
            env = {**env, **voucher.trust(child.give("trusted.pem", voucher.bundle))}
        process = await child.start(command, env, needs)
        self._tasks.spawn(child.hear_complaints())
        self._tasks.spawn(self._watch())
        await self._endpoints.serve_http(child.listeners[0])
        for listener in child.listeners[1:]:
            egress = Egress(self._ctx, self._calls, site, voucher)
            await self._endpoints.serve_way_out(listener, egress)
        return process

    def opened(self, conversation: str) -> None:
        if conversation != self._state.conversation:
            self._state.conversation = conversation
            self._setting.kept.save(self._state)

    def write(self, text: str, *, sure: bool = True) -> None:
        self._turn.on_text(self._draft.take(text, sure=sure))

    def end_text(self) -> None:
        self._draft = Draft()
        self._turn.on_attempt_over()

    async def begin(self, action: Action) -> str | None:
        loop = asyncio.get_running_loop()
        allowed = loop.create_future()
        output: asyncio.Future[Output] = loop.create_future()

        async def work() -> Output:
            with ExitStack() as marking:
                marks, sources = await asyncio.to_thread(self._origin, action, marking)
                allowed.set_result(None)
                return replace(await output, marks=marks, sources=sources)

        async def admit() -> Result:
            await self._check_room()
            # With no sandbox, every change is at the boundary.
            ask = not (self._setting.site.confined or action.read_only)
            return await self._calls.admit(action, work, ask=ask)

        passing = self._tasks.spawn(admit())
        await asyncio.wait([allowed, passing], return_when=asyncio.FIRST_COMPLETED)
        if not allowed.done():
            return str(passing.result()["text"])
        self._actions[action.id] = output, passing
        return None

    async def end(self, action_id: str, output: str, failed: bool) -> None:
        if action_id in self._actions:
            result, passing = self._actions.pop(action_id)
            text = wording.clip(self._ctx.services.clean(output), _KEPT_OF_OUTPUT)
            result.set_result(Output(text, failed=failed))
            await asyncio.wait([passing])

    async def news(self) -> Said | None:
        return await asyncio.shield(self._tasks.spawn(self._listen()))

    def before_results(self, hook: Callable[[], Awaitable[None]]) -> None:
        self._before_results.append(hook)

    async def share(self, name: str, content: bytes) -> None:
        async def work() -> Output:
            return Output(await share(self._ctx, name, content))

        action = Action(name, "share_file", {"path": name}, "Sharing a file", name)
        await asyncio.shield(self._tasks.spawn(self._calls.admit(action, work)))

    async def used(self, model: str, usage: Usage, *, estimated: bool = False) -> None:
        ctx = self._ctx
        self._requests += 1
        ask, _ = quote(ctx, self._route(model), (usage.input, usage.input, usage.output))
        await ctx.services.meter.charge(ctx.run, ask, usage, estimated)

    async def _listen(self) -> Said | None:
        async with self._listening:
            await self._turn.listen()
            transcript = self._ctx.transcript
            read, self.read = self.read, telling.contents(transcript)
            if not read <= self.read:
                self._setting.kept.give_up()
                raise Outdated
            await self._check_room()
            told, self._told = self._told, transcript.entries[-1].id
            return telling.since(transcript, told)

    def _route(self, model: str) -> Route:
        """Only for its price."""
        return Route(AGENTS[split_name(self._setting.model)[0]], model, "", "", "", official=True)

    async def _check_room(self) -> None:
        """A signed-in agent's requests can't be held back, so its steps are."""
        if self._proxy:
            return
        ctx = self._ctx
        check_count(ctx, self._requests)
        allowance = asking.allowance(ctx.services, ctx.run, ctx.config)
        await ctx.services.meter.check(ctx.run, ctx.config.budget, _LEAST_REQUEST, allowance)

    def _origin(self, action: Action, marking: ExitStack) -> tuple[set[str], set[int]]:
        """As for code in the native sandbox: it may have read, or may copy, whatever it can see."""
        space = self._setting.space
        origins = space.received.origins().values()
        marks = space.marks().union(self._setting.site.marks, *(origin.marks for origin in origins))
        if not action.read_only:
            marking.enter_context(space.changing(marks | self._ctx.transcript.marks))
        return marks, {source for origin in origins for source in origin.sources}

    async def _tools(self, request: web.BaseRequest) -> web.StreamResponse:
        return await toolbox.answer(request, self._setting.toolbox, self._calls, self._serve)

    def _serve(self, call: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        async def served() -> T:
            await self._check_room()
            result = await call
            for hook in self._before_results:
                await hook()
            return result

        task = self._tasks.spawn(served())
        task.add_done_callback(lambda _: call.close())
        return task

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_EVERY)
            if reason := await asyncio.to_thread(self._child.excess):
                raise LimitReached(f"I stopped the coding agent, because {reason}.")

    async def _end(self) -> None:
        self._tasks.cancel()
        self._child.kill()
        await self._endpoints.close()
        await self._tasks.drain()
        gone = self._ctx.services.tasks.start(self._child.end(), "agent's end")
        # A killed sandbox does nothing more, so an answer need not wait for its memory to be freed.
        if not (self._answered and self._setting.site.confined):
            await asyncio.wait([gone])
