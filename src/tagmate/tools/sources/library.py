"""Keeping each channel's index fresh, and holding every hit against the source as it is now."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from itertools import chain, zip_longest
from pathlib import Path

import structlog

from tagmate.core.chat import Channel, Role
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.search import Hit
from tagmate.runtime.context import Scope
from tagmate.runtime.services import Services
from tagmate.store.channels import all_channels, load_channel
from tagmate.tools.sources import git, indexing
from tagmate.tools.sources.definitions import Source, SourceError, defined, given
from tagmate.tools.sources.indexing import KIND, Pass, Report
from tagmate.tools.sources.mfs import Mfs
from tagmate.tools.sources.survey import definitions, open_tree
from tagmate.tools.sources.tree import Tree

log = structlog.get_logger()

_LOOK_EVERY = 15
_FETCH_REUSE = 50  # Seconds for which one fetch serves every channel with that repository.


class Library:
    def __init__(self, services: Services) -> None:
        self._services, self._registry = services, services.registry
        self._locks = services.settings.data_dir / "sources"
        self._syncing: dict[tuple[int, str], asyncio.Task[None]] = {}
        self._synced: dict[tuple[int, str], tuple[Source | None, float]] = {}
        self._fetched: dict[Path, tuple[float, list[str]]] = {}
        self._fetching: dict[Path, asyncio.Lock] = {}
        self._turn = asyncio.Semaphore(2)
        self.problems: dict[tuple[int, str], list[str]] = {}  # Of each one's last pass.

    async def keep_fresh(self) -> None:
        while True:
            with contextlib.suppress(TagmateError, OSError):  # The next look tries again.
                await self.look()
            await asyncio.sleep(_LOOK_EVERY)

    async def look(self) -> None:
        """Start what is due. The default's sources wait until a channel is in use."""
        db = self._services.db
        channels, indexed = await db.read(all_channels), await db.read(indexing.indexed_channels)
        wanted = await asyncio.to_thread(self._in_use, channels, indexed)
        for channel_id, sources in wanted.items():
            stored = await db.read(indexing.counts, channel_id) if channel_id in indexed else {}
            self.want(channel_id, dict.fromkeys(stored) | sources)
        await self.tidy()

    async def tidy(self) -> None:
        """Delete the clones that no file names any more, unless some file can't be read."""
        if any(self._locks.glob("*.git")):
            with contextlib.suppress(TagmateError):
                found = await asyncio.to_thread(definitions, self._registry, strict=True)
                kept = {git.clone_folder(s, self._registry) for _, s in found if s.git}
                await git.remove_clones(self._registry, kept)

    def want(
        self, channel_id: int, sources: Mapping[str, Source | None], now: bool = False
    ) -> None:
        """Sync, in the background, those that are due. None stands for a source that has gone."""
        for name, source in sources.items():
            key = channel_id, name
            before, at = self._synced.get(key, (None, 0.0))
            due = now or not source or source != before
            if source and time.monotonic() - at > source.refresh_minutes * 60:
                due = True
            if due and key not in self._syncing:
                work = self._refresh(channel_id, name, source)
                self._syncing[key] = self._services.tasks.start(work, f"sync {name}")

    async def sync(self, channel_id: int, channel: Channel) -> dict[str, Report]:
        """Bring all of a channel's sources up to date now."""
        sources = given(self._services.files.of(channel), channel)
        stored = await self._services.db.read(indexing.counts, channel_id)
        wanted = dict.fromkeys(stored) | sources
        return {name: await self._sync(channel_id, name, wanted[name]) for name in wanted}

    async def screen(self, channel_id: int, query: str, hits: list[Hit]) -> list[Hit]:
        """Drop the hits that the channel could not read at this moment, and add those of MFS."""
        db = self._services.db
        channel = await db.read(load_channel, channel_id)
        try:
            sources = given(self._services.files.of(channel), channel)
        except ConfigError:
            return [hit for hit in hits if hit.kind != KIND]
        if places := {indexing.locate(hit.key) for hit in hits if hit.kind == KIND}:
            stamps = await db.read(indexing.stamps, channel_id, places)
            hits, stale = await asyncio.to_thread(self._current, hits, sources, stamps)
            self.want(channel_id, {name: sources.get(name) for name in stale}, now=True)
        remote = (self._ask(s, query) for s in sources.values() if s.mfs and query.strip())
        return [hit for hit in chain(*zip_longest(hits, *await asyncio.gather(*remote))) if hit]

    def refresh(self, scope: Scope) -> None:
        """Start on all of a channel's sources now."""
        scope.require(Role.ADMIN, "refresh sources")
        self.want(scope.channel_id, given(scope.config, scope.channel), now=True)

    def is_syncing(self, channel_id: int, name: str) -> bool:
        return (channel_id, name) in self._syncing

    def unready(self, channel_id: int) -> list[str]:
        """The sources whose first pass since the start is under way."""
        first = self._syncing.keys() - self._synced.keys()
        return sorted(name for owner, name in first if owner == channel_id)

    def _in_use(
        self, channels: dict[int, Channel], indexed: set[int]
    ) -> dict[int, dict[str, Source]]:
        wanted = {}
        active = indexed | {channel_id for channel_id, _ in list(self._synced)}
        for channel_id, channel in channels.items():
            with contextlib.suppress(ConfigError):  # Its runs say so, and its hits are dropped.
                config = self._services.files.of(channel)
                if channel_id in active or (defined(config.own) and not channel.parent):
                    wanted[channel_id] = given(config, channel)
        return wanted

    async def _refresh(self, channel_id: int, name: str, source: Source | None) -> None:
        try:
            report = await self._sync(channel_id, name, source)
            self.problems[channel_id, name] = report.problems
            for problem in report.problems:
                log.warning("a source has a problem", source=name, cause=problem)
        finally:
            self._synced[channel_id, name] = source, time.monotonic()
            del self._syncing[channel_id, name]

    async def _sync(self, channel_id: int, name: str, source: Source | None) -> Report:
        report, tree = Report(), None
        try:
            if source and source.git:
                report.problems += await self._fetch(source)
            if source and not source.mfs:
                tree = await asyncio.to_thread(open_tree, source, self._registry)
        except SourceError as error:
            report.problems.append(str(error))
        async with self._turn, git.locked(self._locks / f"{channel_id}-{name}.lock"):
            gently = self._services.serving
            await Pass(channel_id, name, report).run(self._services.db, tree, gently=gently)
        return report

    async def _fetch(self, source: Source) -> list[str]:
        """What went wrong. The last version fetched then stays in use."""
        folder = git.clone_folder(source, self._registry)
        async with self._fetching.setdefault(folder, asyncio.Lock()):
            at, problems = self._fetched.get(folder, (0.0, []))
            if not at or time.monotonic() - at > _FETCH_REUSE or not folder.exists():
                try:
                    await git.fetch(source, self._registry)
                    problems = []
                except SourceError as error:
                    problems = [str(error)]
                self._fetched[folder] = time.monotonic(), problems
        return problems

    def _current(
        self, hits: list[Hit], sources: dict[str, Source], stamps: dict[tuple[str, str], str]
    ) -> tuple[list[Hit], set[str]]:
        """The hits that still hold, and the sources whose index is behind."""
        kept, stale = [], set()
        trees: dict[str, Tree] = {}
        for hit in hits:
            if hit.kind == KIND:
                name, path = place = indexing.locate(hit.key)
                try:
                    if name not in sources or sources[name].mfs:
                        raise SourceError("It has gone.")
                    if name not in trees:
                        trees[name] = open_tree(sources[name], self._registry)
                    if trees[name].stamp(path) != stamps.get(place):
                        stale.add(name)
                        if hit.text.strip() not in (trees[name].read(path).text or ""):
                            continue
                except SourceError:
                    stale.add(name)
                    continue
            kept.append(hit)
        return kept, stale

    async def _ask(self, source: Source, query: str) -> list[Hit]:
        """A server that is down must not take the search with it, nor pass for an empty one."""
        try:
            return await Mfs(source, self._registry).search(query[:2000], 10)
        except SourceError as error:
            return [Hit(KIND, source.name, f"This source was not searched. {error}", "", 0, 0)]
