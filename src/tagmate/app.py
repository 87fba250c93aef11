"""Reads settings, loads plugins and wires everything together. The only place that does."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType
from typing import TYPE_CHECKING, Literal

import structlog

from tagmate.backends.native import Native
from tagmate.config.channels import ChannelFiles
from tagmate.config.settings import Settings, prepare_data_dir
from tagmate.core.engine import Engine
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.observing import NOBODY, Observer
from tagmate.core.platform import Menus, Post
from tagmate.core.secrets import Redactor
from tagmate.core.tasks import Tasks
from tagmate.delivery.outbox import Outbox
from tagmate.delivery.parcels import Address
from tagmate.governance.meter import Meter
from tagmate.models import Providers
from tagmate.platforms.local.platform import Local
from tagmate.recall import Search
from tagmate.runtime import controls, recovery, timers
from tagmate.runtime.advance import advance
from tagmate.runtime.board import Board, erase_posts
from tagmate.runtime.catchup import PlatformInbox
from tagmate.runtime.embedded import Embedded
from tagmate.runtime.embedders import ChannelEmbedders, is_off
from tagmate.runtime.intake import Intake
from tagmate.runtime.plugins import Registry
from tagmate.runtime.services import Services
from tagmate.runtime.window import Windows
from tagmate.store.database import Database, StoreError, Tx
from tagmate.store.migrate import migrate
from tagmate.store.runs import Run

if TYPE_CHECKING:
    from tagmate.runtime.cluster.member import Member
    from tagmate.store.postgres.sessions import Lead

log = structlog.get_logger()

Role = Literal["gateway", "worker", "web"]
Plugin = Callable[[Registry], object]

_RECOVER_EVERY = 30
_HOOK_SECONDS = 10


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
            _require_a_platform(self.services.registry)
            await asyncio.Event().wait()
        await asyncio.wait(self.listeners)
        for listener in self.listeners:
            listener.result()


def load_registry(
    settings: Settings,
    redact: Redactor,
    extra: Iterable[Plugin] = (),
    only: Collection[str] | None = None,
) -> Registry:
    """Built-in plugins load first, so that no other can take their names."""
    registry = Registry(settings, redact)
    controls.register(registry)
    registry.eraser(erase_posts)
    points = entry_points()
    for group, load in (("tagmate.platforms", _adopt), ("tagmate.plugins", _register)):
        ours_first = sorted(
            points.select(group=group), key=lambda p: (not p.module.startswith("tagmate."), p.name)
        )
        for point in ours_first:
            if only is None or point.name in only:
                registry.load(point.name, partial(load, point))
    for plugin in extra:
        registry.load(plugin.__name__, plugin)
    return registry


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
        local = _add_platforms(registry, serving)
        if not mendable:
            _require_a_platform(registry)
        leads, vital = serving and role in (None, "gateway"), Tasks()
        lead = await _take_lead(stack, settings, role) if leads else None
        stack.push_async_callback(vital.drain, 0)
        services, member = await _wire(stack, registry, owner, serving, leads, role, observer)
        app = App(services, Intake(services), local, Board(services), [])
        local.attach(app.intake.receive, app.board)
        if lead:
            services.outbox.ready = lead.sure
            app.vital.append(vital.start(lead.keep(), "lead"))
        for start in registry.on_start:
            await registry.attempt(start, services, seconds=_HOOK_SECONDS)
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


def _register(point: EntryPoint, registry: Registry) -> None:
    point.load()(registry)


def _adopt(point: EntryPoint, registry: Registry) -> None:
    registry.add_adapter(point.name, point.load())


def _add_platforms(registry: Registry, serving: bool) -> Local:
    if serving:
        _open_platforms(registry)
    else:
        registry.platforms.clear()
    local = Local(registry.settings.data_dir)
    registry.add_platform(local)
    return local


def _open_platforms(registry: Registry) -> None:
    """One that can't be opened is left out."""
    settings, problems = registry.settings, registry.left_out
    for name, adapter in registry.switched_on.items():
        try:
            registry.add_platform(adapter.open(settings.env, settings.data_dir))
        except ConfigError as error:
            problems[name] = str(error)
        except Exception as error:
            registry.report(name, error)
            problems[name] = f"{adapter.title} could not be started: {registry.failures[name]}"
    for problem in problems.values():
        log.error("a chat platform is left out", cause=problem)
    for platform in registry.platforms.values():
        if isinstance(platform, Menus):
            platform.offer_commands(registry.menu, registry.find_command)


def _require_a_platform(registry: Registry) -> None:
    if registry.left_out and set(registry.platforms) == {"local"}:
        raise ConfigError(" ".join(registry.left_out.values()))


async def _wire(
    stack: contextlib.AsyncExitStack,
    registry: Registry,
    owner: str,
    serving: bool,
    leads: bool,
    role: Role | None,
    observer: Observer,
) -> tuple[Services, "Member | None"]:
    settings = registry.settings
    db = Database(settings.store, observer)
    stack.push_async_callback(db.close)
    member = await cluster().Member.of(settings, db, role) if role else None
    sending = db, registry.platforms, registry.redact, settings.data_dir
    outbox = member.relay(*sending) if member and not leads else Outbox(*sending)
    outbox.observer = observer

    def alert(tx: Tx, run: Run, text: str) -> None:
        outbox.put(tx, Address(secrets.token_hex(8), run.channel_id, run.place), Post(f"⚠️ {text}"))

    engine: Engine = (
        member.engine
        if member
        else Embedded(lambda found: advance(services, found), settings.tagmate_max_runs)
    )
    files = ChannelFiles(settings, registry.schemas)
    meter = Meter(db, files.installation, owner, alert, observer)
    off = is_off(settings.tagmate_embeddings)
    services = Services(
        settings=settings,
        registry=registry,
        db=db,
        files=files,
        models=Providers(settings.env),
        backend=Native(),
        meter=meter,
        outbox=outbox,
        search=Search(db, None if off else ChannelEmbedders(settings, db, files, meter)),
        engine=engine,
        windows=Windows(settings.context_window_messages),
        tasks=Tasks(),
        owner=owner,
        serving=serving,
        leads=leads,
        observer=observer,
    )
    stack.push_async_callback(_close, services)
    return services, member


def cluster() -> ModuleType:
    try:
        return import_module("tagmate.runtime.cluster.member")
    except ImportError as error:
        raise ConfigError(
            f"TEMPORAL_ADDRESS needs {error.name}. Install it: pip install 'tagmate[temporal]'."
        ) from None


async def _load_model(services: Services) -> None:
    """Its SDK takes a second to import, which the first mention should not wait for."""
    try:
        config = services.files.load("default")
        name = config.llm.model or ""
        coder = services.registry.coder(name)
        await (coder.check(config, name) if coder else services.models.get(name))
    except TagmateError as error:
        log.warning("the default model can't be used", cause=str(error))


async def _keep_recovering(services: Services) -> None:
    """Terminals come and go while the server runs."""
    while True:
        await asyncio.sleep(_RECOVER_EVERY)
        with contextlib.suppress(TagmateError):
            await services.db.write(recovery.recover, services)


async def _close(services: Services) -> None:
    seconds = services.settings.tagmate_drain_seconds if services.serving else 0
    services.db.give_up_in(seconds)
    await services.engine.drain(seconds)
    with contextlib.suppress(StoreError):
        await services.db.write(lambda _: None)  # What was committed has now reached the outbox.
    await services.outbox.drain(min(seconds, 4) or 1)
    await services.tasks.drain(0)
    for stop in services.registry.on_stop:
        await services.registry.attempt(stop, seconds=_HOOK_SECONDS)
    for platform in services.registry.platforms.values():
        await services.registry.attempt(platform.close)
    await services.search.close()
    await services.models.close()
