"""Reads settings, loads plugins and wires everything together. The only place that does."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import structlog

from tagmate.app.loading import Plugin, add_platforms, load_registry, require_a_platform
from tagmate.app.wiring import HOOK_SECONDS, Role, cluster, wire
from tagmate.config.settings import Settings, prepare_data_dir
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.observing import NOBODY, Observer
from tagmate.core.secrets import Redactor
from tagmate.core.tasks import Tasks
from tagmate.platforms.local.platform import Local
from tagmate.runtime import recovery, timers
from tagmate.runtime.board import Board
from tagmate.runtime.catchup import PlatformInbox
from tagmate.runtime.intake import Intake
from tagmate.runtime.services import Services
from tagmate.store.migrate import migrate

if TYPE_CHECKING:
    from tagmate.store.postgres.sessions import Lead

__all__ = ["App", "Plugin", "Role", "cluster", "load_registry", "running"]

log = structlog.get_logger()


_RECOVER_EVERY = 30


@dataclass(frozen=True, slots=True)
class App:
    services: Services
    intake: Intake
    local: Local
    board: Board
    listeners: list[asyncio.Task[None]]
    inboxes: list[PlatformInbox] = field(default_factory=list)
    vital: list[asyncio.Task[None]] = field(default_factory=list)  # It can't go on without them.

    async def connected(self) -> None:
        """Returns once every chat platform has connected."""
        for inbox in self.inboxes:
            await inbox.has_connected.wait()

    @property
    def unheard(self) -> dict[str, str]:
        """By name, the chat platforms that need a setting mended, and why."""
        given_up = {inbox.name: inbox.problem for inbox in self.inboxes if inbox.problem}
        found = self.services.registry.left_out | given_up
        return {name: self.services.clean(why) for name, why in found.items()}

    async def wait(self, *, mendable: bool = False) -> None:
        """Returns never; raises once it can't go on. If `mendable`, it can with no platform."""
        unheard = asyncio.create_task(
            asyncio.Event().wait() if mendable else self._while_any_listens()
        )
        try:
            done, _ = await asyncio.wait([unheard, *self.vital], return_when="FIRST_COMPLETED")
            done.pop().result()
        finally:
            unheard.cancel()

    async def _while_any_listens(self) -> None:
        if not self.listeners:
            require_a_platform(self.services.registry)
            await asyncio.Event().wait()
        await asyncio.wait(self.listeners)
        for listener in self.listeners:
            listener.result()


@contextlib.asynccontextmanager
async def running(
    settings: Settings,
    *,
    serving: bool,
    redact: Redactor | None = None,
    plugins: Iterable[Plugin] = (),
    role: Role | None = None,
    observer: Observer = NOBODY,
    mendable: bool = False,
    only: Collection[str] | None = None,
) -> AsyncIterator[App]:
    """A live Tagmate. Without `serving`, it has local channels only and can run beside a server.

    In a cluster it has one `role`, or else all of them. A gateway first waits for its turn.
    If `mendable`, it starts even if none of its chat platforms can be opened.
    With `only` some plugins, it is for looking: it takes up no run and no timer.
    """
    if role and not settings.temporal_address:
        raise ConfigError("Roles need TEMPORAL_ADDRESS and DATABASE_URL: see docs/cluster.md.")
    prepare_data_dir(settings)
    redact = redact or Redactor(settings.env)
    async with contextlib.AsyncExitStack() as stack:
        if serving and settings.temporal_address and not role:
            as_worker = running(
                settings,
                serving=True,
                redact=redact,
                plugins=plugins,
                role="worker",
                observer=observer,
            )
            await stack.enter_async_context(as_worker)
            role = "gateway"
        owner = recovery.CLUSTER
        if not role:
            owner = stack.enter_context(recovery.ownership(settings.data_dir, serving=serving))
        migrate(settings.store)
        registry = load_registry(settings, redact, plugins, only)
        local = add_platforms(registry, serving)
        if not mendable:
            require_a_platform(registry)
        leads, vital = serving and role in (None, "gateway"), Tasks()
        lead = await _take_lead(stack, settings, role) if leads else None
        stack.push_async_callback(vital.drain, 0)
        services, member = await wire(stack, registry, owner, serving, leads, role, observer)
        app = App(services, Intake(services), local, Board(services), [])
        local.attach(app.intake.receive, app.board)
        if lead:
            services.outbox.ready = lead.sure
            app.vital.append(vital.start(lead.keep(), "lead"))
        for start in registry.on_start:
            await registry.attempt(start, services, seconds=HOOK_SECONDS)
        if member:
            await stack.enter_async_context(member.joined(services, app.board))
            app.vital.extend(member.vital)
        if (leads or not serving) and only is None:
            await services.db.write(recovery.recover, services)
            stack.callback(services.tasks.start(timers.keep_time(services), "timers").cancel)
        if leads:
            await _listen(stack, app)
        if serving and role in (None, "worker"):
            services.tasks.start(_load_model(services), "load model")
        yield app


async def _take_lead(
    stack: contextlib.AsyncExitStack, settings: Settings, role: Role | None
) -> "Lead | None":
    """A file lock can't tell of a server on another machine."""
    if not settings.database_url:
        return None
    from tagmate.store.postgres.sessions import Lead

    lead = Lead(settings.database_url)
    await stack.enter_async_context(lead.taken(wait=bool(role)))
    return lead


async def _listen(stack: contextlib.AsyncExitStack, app: App) -> None:
    services = app.services
    await services.outbox.resume()
    services.search.start()
    services.tasks.start(_keep_recovering(services), "recover")
    listening = Tasks()
    stack.push_async_callback(listening.drain, 0)
    for platform in services.registry.platforms.values():
        inbox = PlatformInbox(services, app.intake, platform)
        if platform is app.local:
            listening.start(app.local.listen(inbox), "local")
        else:
            app.inboxes.append(inbox)
            app.listeners.append(listening.start(inbox.listen(), platform.name))


async def _load_model(services: Services) -> None:
    """Its SDK takes a second to import, which the first mention should not wait for."""
    registry, settings, name = services.registry, services.settings, None
    try:
        config = services.files.load("default")
        name = config.llm.model or ""
        coder = registry.coder(name)
        await (coder.check(config, name) if coder else services.models.get(name))
    except TagmateError as error:
        # With no model chosen and no chat platform, it is new, and the console asks for a model.
        unchosen = name == settings.llm_model and "LLM_MODEL" not in settings.env
        has_platform = registry.switched_on or set(registry.platforms) - {"local"}
        if has_platform or not (unchosen and settings.tagmate_console):
            log.warning("the default model can't be used", cause=str(error))


async def _keep_recovering(services: Services) -> None:
    """Terminals come and go while the server runs."""
    while True:
        await asyncio.sleep(_RECOVER_EVERY)
        with contextlib.suppress(TagmateError):
            await services.db.write(recovery.recover, services)
