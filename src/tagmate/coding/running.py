"""Taking a run to its answer with a coding agent."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager

import aiohttp
import structlog
from yarl import URL

from tagmate.coding import keeping, telling
from tagmate.coding.agents import PRODUCTS
from tagmate.coding.calls import Calls
from tagmate.coding.confining import Child, Confinement
from tagmate.coding.connections import Connection, connect
from tagmate.coding.job import Outdated, RunJob, Setting
from tagmate.coding.keeping import Kept, State
from tagmate.coding.site import Furnisher, Mount, Site
from tagmate.coding.toolbox import Toolbox
from tagmate.coding.wires import WIRES
from tagmate.config.channels import ChannelConfig
from tagmate.config.settings import Settings
from tagmate.core.coding import Agent, Answer, ConversationGone
from tagmate.core.errors import ConfigError
from tagmate.core.model import Response, Said, level_used
from tagmate.governance import ledger
from tagmate.models.catalog import split_name
from tagmate.runtime import asking, endings, hearing
from tagmate.runtime.transcript import response_body
from tagmate.runtime.turn import RunTurn
from tagmate.store import journal
from tagmate.store.database import Tx
from tagmate.store.runs import move_run
from tagmate.tools.workspace.received import AREAS, ATTACHMENTS
from tagmate.tools.workspace.space import MOUNT, Workspace

log = structlog.get_logger()


class Runner:
    def __init__(self, settings: Settings, furnishers: Sequence[Furnisher]) -> None:
        self._settings, self._furnishers = settings, furnishers
        self.confinement = Confinement(settings)
        self._agents: dict[str, Agent] = {}
        self._loading = asyncio.Lock()
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    async def check(self, config: ChannelConfig, model: str) -> Connection:
        """Raises ConfigError, saying what to do, if the agent can't be used."""
        name, chosen = split_name(model)
        if name not in PRODUCTS:
            raise ConfigError(f"This version has no back end for {name}.")
        connection, product = connect(self._settings, config, name, chosen), PRODUCTS[name]
        if name not in map(str.lower, self._settings.tagmate_unconfined_agents):
            opt_in = f"The operator can accept that with TAGMATE_UNCONFINED_AGENTS={name}."
            if problem := await self.confinement.problem():
                raise ConfigError(
                    f"{product.title} can't be confined here, since {problem}. It could read "
                    f"Tagmate's secrets and every channel's data. {opt_in}"
                )
            if not connection.upstream:
                raise ConfigError(f"{product.title}'s commands could read its sign-in. {opt_in}")
        product.require()
        return connection

    async def _agent(self, name: str) -> Agent:
        async with self._loading:
            if name not in self._agents:
                self._agents[name] = await asyncio.to_thread(PRODUCTS[name].load)
        return self._agents[name]

    async def run(self, turn: RunTurn, model: str, complain: Callable[[str], None]) -> Response:
        ctx = turn.ctx
        if turn.response and not turn.response.calls:
            return turn.response  # It had answered when we were restarted.
        asking.check_model(ctx.config, model)
        connection = await self.check(ctx.config, model)
        agent = await self._agent(split_name(model)[0])
        await ctx.db.write(_begin, turn)
        async with self._setting(turn, asking.in_full(model), connection) as setting:
            while True:
                state = await _state(setting)
                resumed, said = state.conversation, _opening(setting, state)
                child = Child(self.confinement, setting.site, setting.kept.folder)
                job = RunJob(setting, child, state, said)
                try:
                    return await _keep(setting, job, state, await job.run(agent))
                except Outdated:
                    await ctx.db.write(_begin, turn)
                    turn.show()
                except ConversationGone:
                    if not resumed:
                        raise
                    log.info("a coding agent's conversation is gone", run=ctx.run.id)
                    setting.kept.give_up()
                finally:
                    complain(child.complaints)

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    @asynccontextmanager
    async def _setting(
        self, turn: RunTurn, model: str, connection: Connection
    ) -> AsyncIterator[Setting]:
        ctx = turn.ctx
        space = Workspace(ctx.folder, ctx.place.thread, self.confinement.limits)
        kept = Kept.of(self._settings, ctx.channel_id, ctx.run.conversation_id)
        workspace = Mount(space.root, MOUNT, writable=True)
        site = Site(not await self.confinement.problem(), workspace, workspace)
        received = {a: Mount(space.received.folder / a, f"{MOUNT}/{a}") for a in AREAS}
        site.mounts += received.values()
        connection.furnish(site)
        if connection.upstream:  # The key may have come from tools.toml.
            ctx.services.registry.redact.add(connection.upstream.route.key)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(asyncio.to_thread, kept.tidy)
            using = stack.enter_context(ExitStack())
            await asyncio.to_thread(space.prepare)
            await asyncio.to_thread(using.enter_context, kept.in_use())
            if connection.sign_in:
                await stack.enter_async_context(connection.sign_in.open())
            for furnish in self._furnishers:
                await stack.enter_async_context(furnish(ctx, site))
            toolbox = Toolbox(turn, site, space)
            if any(exchange.open for exchange in ctx.transcript.own):
                await Calls(turn, model).finish_served(await toolbox.tools())
            await turn.listen()
            text = await telling.instructions(ctx, site, site.seen(received[ATTACHMENTS]))
            wire, session = WIRES[PRODUCTS[split_name(model)[0]].wire], self._session(connection)
            yield Setting(turn, model, connection, wire, session, site, space, toolbox, kept, text)

    def _session(self, connection: Connection) -> aiohttp.ClientSession | None:
        if not connection.upstream:
            return None
        # HTTP_PROXY must not carry a local model's prompts off this machine.
        host = URL(connection.upstream.url).host or ""
        remote = host not in ("localhost", "::1") and not host.startswith("127.")
        if remote not in self._sessions:
            self._sessions[remote] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(sock_connect=10),  # The run limits the rest.
                cookie_jar=aiohttp.DummyCookieJar(),
                trust_env=remote,
            )
        return self._sessions[remote]


def _begin(tx: Tx, turn: RunTurn) -> None:
    ctx = turn.ctx
    endings.withdraw_approvals(tx, ctx.services, ctx.run)  # No process waits for one any more.
    move_run(tx, ctx.run.id, "running", wake_at=None)
    keeping.tidy_later(tx, ctx.services, ctx.channel_id, ctx.run.conversation_id)


async def _state(setting: Setting) -> State:
    transcript, agent = setting.turn.ctx.transcript, split_name(setting.model)[0]
    state = setting.kept.load()
    if not state or not telling.can_resume(state, agent, transcript):
        run, last = transcript.run, transcript.entries[-1]
        state = State(agent, run.place.thread, run.epoch, last.id, last.at)
        await asyncio.to_thread(setting.kept.begin, state)
    return state


def _opening(setting: Setting, state: State) -> Said:
    window = setting.turn.window or ()
    said = telling.opening(setting.turn.ctx.transcript, window, state)
    state.window = sorted({*state.window, *(line.id for line in window)})
    setting.kept.save(state)
    return said


async def _keep(setting: Setting, job: RunJob, state: State, answer: Answer) -> Response:
    ctx = setting.turn.ctx
    name = f"{state.agent}/{answer.model}".rstrip("/")
    level = level_used(job.brief.thinking, answer.thinking)
    response = Response(answer.text, (), name, thinking=level, truncated=answer.truncated)
    body = response_body(response, ctx.services.clean)

    def keep(tx: Tx) -> journal.Entry:
        run = ctx.run
        endings.withdraw_approvals(tx, ctx.services, run)  # For a command that gave up waiting.
        if not job.read <= telling.contents(hearing.load(tx, run)):
            setting.kept.give_up()
        ledger.note_thinking(tx, run.id, run.kind, level)
        return journal.append(tx, run.conversation_id, run.id, "response", body)

    ctx.transcript.add(entry := await ctx.db.write(keep))
    state.told = entry.id
    setting.kept.save(state)
    return ctx.transcript.exchanges[entry.id].response
