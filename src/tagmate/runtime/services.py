"""The parts of a running Tagmate, as `app` wires them together."""

from dataclasses import dataclass, field

from tagmate.config.channels import ChannelConfig, ChannelFiles
from tagmate.config.settings import Settings
from tagmate.core.backend import Backend
from tagmate.core.chat import Channel, Person
from tagmate.core.engine import Engine
from tagmate.core.errors import ConfigError
from tagmate.core.model import Models
from tagmate.core.news import News
from tagmate.core.observing import NOBODY, Observer
from tagmate.core.platform import Platform
from tagmate.core.tasks import Tasks
from tagmate.delivery.outbox import Outbox
from tagmate.governance.access import refused_because, unlisted_because
from tagmate.governance.meter import Meter
from tagmate.recall import Search
from tagmate.runtime.plugins import Registry
from tagmate.runtime.window import Windows
from tagmate.store.database import Database
from tagmate.store.runs import Run


@dataclass(frozen=True, slots=True)
class Services:
    settings: Settings
    registry: Registry
    db: Database
    files: ChannelFiles
    models: Models
    backend: Backend
    meter: Meter
    outbox: Outbox
    search: Search
    engine: Engine
    windows: Windows
    tasks: Tasks  # Cancelled at shutdown.
    owner: str  # Marks this process's runs.
    serving: bool  # False in a terminal that runs the teammate only for its own conversation.
    leads: bool  # The one server that listens, sends and does upkeep: in a cluster, the gateway.
    news: News = field(default_factory=News)
    observer: Observer = NOBODY

    def platform(self, channel: Channel) -> Platform:
        return self.registry.platforms[channel.platform]

    def refusal(
        self, channel: Channel, person: Person, config: ChannelConfig | None = None
    ) -> str | None:
        """Why this person can't start, steer or stop work here, if that is so."""
        if refusal := refused_because(self.settings, channel, person):
            return refusal
        try:
            return unlisted_because((config or self.files.of(channel)).access, channel, person)
        except ConfigError:  # Every run here is refused, naming the file and line.
            return None

    def wake(self, run: Run) -> None:
        kind = self.registry.kinds.get(run.kind)
        self.engine.wake(run.channel_id, run.conversation_id, urgent=bool(kind and kind.urgent))

    def clean(self, text: str) -> str:
        return self.registry.clean(text)
