"""Building the services, and closing them in order."""

import contextlib
import secrets
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Literal

from tagmate.backends.native import Native
from tagmate.config.channels import ChannelFiles
from tagmate.core.engine import Engine
from tagmate.core.errors import ConfigError
from tagmate.core.observing import Observer
from tagmate.core.platform import Post
from tagmate.core.tasks import Tasks
from tagmate.delivery.outbox import Outbox
from tagmate.delivery.parcels import Address
from tagmate.governance.meter import Meter
from tagmate.models import Providers
from tagmate.recall import Search
from tagmate.runtime.advance import advance
from tagmate.runtime.embedded import Embedded
from tagmate.runtime.embedders import ChannelEmbedders, is_off
from tagmate.runtime.plugins import Registry
from tagmate.runtime.services import Services
from tagmate.runtime.window import Windows
from tagmate.store.database import Database, StoreError, Tx
from tagmate.store.runs import Run

if TYPE_CHECKING:
    from tagmate.runtime.cluster.member import Member


Role = Literal["gateway", "worker", "web"]

HOOK_SECONDS = 10


async def wire(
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


async def _close(services: Services) -> None:
    seconds = services.settings.tagmate_drain_seconds if services.serving else 0
    services.db.give_up_in(seconds)
    await services.engine.drain(seconds)
    with contextlib.suppress(StoreError):
        await services.db.write(lambda _: None)  # What was committed has now reached the outbox.
    await services.outbox.drain(min(seconds, 4) or 1)
    await services.tasks.drain(0)
    for stop in services.registry.on_stop:
        await services.registry.attempt(stop, seconds=HOOK_SECONDS)
    for platform in services.registry.platforms.values():
        await services.registry.attempt(platform.close)
    await services.search.close()
    await services.models.close()
