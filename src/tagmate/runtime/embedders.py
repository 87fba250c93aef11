"""Which model embeds each channel's text. A provider's goes through the meter."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from tagmate.config.budget import Budget
from tagmate.config.channels import ChannelConfig, ChannelFiles
from tagmate.config.policy import Llm, Schemas
from tagmate.config.settings import Settings
from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.search import Embedder
from tagmate.governance.meter import Meter
from tagmate.models.catalog import PROVIDERS, provider_of
from tagmate.models.embeddings import RemoteEmbeddings
from tagmate.recall.embedding.local import DEFAULT, LocalEmbedder, Progress, prefixes
from tagmate.runtime.asking import in_full
from tagmate.store.channels import load_channel
from tagmate.store.database import Database

if TYPE_CHECKING:
    from tagmate.recall.index import Array

log = structlog.get_logger()

OFF, LOCAL = "off", "local"


def is_off(choice: str) -> bool:
    return choice.strip().lower() in (OFF, "false", "no", "none", "0")


def is_remote(choice: str) -> bool:
    return choice.partition("/")[0].lower() in PROVIDERS


def chosen(settings: Settings, config: ChannelConfig) -> str:
    """The installation's provider gets only the channels that already talk to it."""
    llm = config.llm
    choice = (llm.embedding_model or settings.tagmate_embeddings).strip()
    if is_off(choice) or is_off(settings.tagmate_embeddings):
        return OFF
    own, listed = config.own.sections.get("llm"), config.access.models
    providers = {in_full(name).partition("/")[0] for name in listed or ()}
    unlisted = listed and is_remote(choice) and provider_of(choice) not in providers
    if unlisted and not (isinstance(own, Llm) and own.embedding_model):
        return LOCAL  # A channel that lists its models inherits no other provider.
    inherited = not llm.embedding_model and is_remote(choice)
    return LOCAL if inherited and provider_of(choice) != provider_of(llm.model or "") else choice


def local_source(choice: str) -> str | Path:
    if choice.lower() in (LOCAL, "on", "true"):
        return DEFAULT
    if choice.lower().startswith("hf:"):
        return choice[3:]
    if (folder := Path(choice).expanduser()).is_absolute():
        return folder
    raise ConfigError(
        f"{choice[:80]!r} names no embedding model. TAGMATE_EMBEDDINGS and `embedding_model` take "
        "local, off, a folder's full path, hf:OWNER/NAME or provider/model."
    )


class ChannelEmbedders:
    def __init__(
        self, settings: Settings, db: Database, files: ChannelFiles, meter: Meter | None
    ) -> None:
        """Without a meter no provider is asked, and its channels are searched by words."""
        self._settings, self._db, self._files, self._meter = settings, db, files, meter
        self._local: dict[str | Path, LocalEmbedder] = {}
        self._remote: dict[str, RemoteEmbeddings] = {}
        self.progress: Progress | None = None

    async def of(self, channel_id: int) -> Embedder | None:
        config = self._files.of(await self._db.read(load_channel, channel_id))
        if (choice := chosen(self._settings, config)) == OFF:
            return None
        if is_remote(choice):
            if not self._meter:
                return None
            if choice not in self._remote:
                self._remote[choice] = RemoteEmbeddings(choice, self._settings.env)
            return _Metered(self._remote[choice], self._meter, channel_id, config.budget)
        if (source := local_source(choice)) not in self._local:
            self._local[source] = LocalEmbedder(self._settings, source)
            self._local[source].progress = self._downloading
        return self._local[source]

    async def close(self) -> None:
        for local in self._local.values():
            await local.close()
        for remote in self._remote.values():
            await remote.close()

    def _downloading(self, stage: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(stage, done, total)
        elif done == total:  # At its start and its end.
            log.info(stage, bytes=done)


@dataclass(frozen=True, slots=True)
class _Metered:
    model: RemoteEmbeddings
    meter: Meter
    channel_id: int
    budget: Budget
    floor = 0.0
    instant = False  # A reply does not wait for a provider.

    @property
    def name(self) -> str:
        return self.model.name

    def wake(self) -> bool:
        return True

    async def passages(self, texts: Sequence[str]) -> "Array":
        return await self._embed([prefixes(self.name)[1] + text for text in texts])

    async def query(self, text: str) -> "Array":
        return (await self._embed([prefixes(self.name)[0] + text])).reshape(-1)

    async def _embed(self, texts: Sequence[str]) -> "Array":
        request = partial(self.model.embed, texts)
        rows: Array = await self.meter.embed(
            self.channel_id, self.budget, self.model, texts, request
        )
        return rows


async def check(settings: Settings, schemas: Schemas) -> list[Check]:
    """For `doctor`. It downloads nothing and asks no provider."""
    try:
        choice = chosen(settings, ChannelFiles(settings, schemas).load("default"))
        if choice == OFF:
            return [Check("Search", "ok", "By words alone: embeddings are off.")]
        if is_remote(choice):
            name = RemoteEmbeddings(choice, settings.env).name
            return [Check("Search", "ok", f"By words, and by meaning with {name} (not tried).")]
        embedder = LocalEmbedder(settings, local_source(choice))
        embedder.may_download = False
        try:
            await embedder.passages(["A test."])
        finally:
            await embedder.close()
    except TagmateError as error:
        fix = (
            "The server, or an import, fetches a hub model when there is text to index. With no "
            "way to huggingface.co, set TAGMATE_EMBEDDINGS to a model's folder, or to off."
        )
        return [Check("Search", "warn", f"By words alone. {error}", fix)]
    detail = f"By words, and by meaning with {embedder.source}."
    if choice == LOCAL and is_remote(wanted := settings.tagmate_embeddings):
        fix = "To allow it, set `embedding_model` under [llm] in channels/default/tools.toml."
        return [Check("Search", "warn", f"{detail} {wanted} is not the channels' provider.", fix)]
    return [Check("Search", "ok", detail)]
