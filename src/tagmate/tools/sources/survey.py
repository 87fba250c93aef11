"""Every source in the installation, and whether it can be reached."""

import asyncio
import os
from pathlib import Path

from tagmate.core.checks import Check
from tagmate.runtime.plugins import Registry
from tagmate.tools.entries import layers
from tagmate.tools.sources import git
from tagmate.tools.sources.definitions import Source, SourceError, Unset, defined, fill
from tagmate.tools.sources.indexing import MAX_FILES
from tagmate.tools.sources.mfs import Mfs
from tagmate.tools.sources.tree import MAX_FILE_BYTES, Tree


def open_tree(source: Source, registry: Registry) -> Tree:
    """It reads the disk, so call it in a thread, and anew for each use."""
    settings = registry.settings
    if source.git:
        root = git.clone_folder(source, registry)
    else:
        root = Path(os.path.expanduser(fill(source.path, settings.env)))  # noqa: PTH111
        if not root.is_absolute():
            raise SourceError("Its path is not absolute.")
    return Tree(root, source.ignore, settings, registry.clean, clone=bool(source.git))


def definitions(registry: Registry, *, strict: bool = False) -> list[tuple[str, Source]]:
    """Each source, with the folder that defines it."""
    found = layers(registry, strict=strict)
    return [(folder, source) for folder, layer in found for source in defined(layer).values()]


async def check_all(registry: Registry) -> list[Check]:
    places = asyncio.Semaphore(8)

    async def check(home: str, source: Source) -> Check:
        name = f"Source {source.name} ({home})"
        fix = f"Check the source, and its entry in channels/{home}/tools.toml."
        try:
            async with places:
                if source.path:
                    return await asyncio.to_thread(_count, name, source, registry)
                await (git.probe(source, registry) if source.git else Mfs(source, registry).check())
        except SourceError as error:
            # The error is also shown to models, so only here is the path added.
            where = f" Its path is {source.path}." * bool(source.path)
            return Check(name, "fail", f"{error}{where}", fix_for(error, registry, fix))
        return Check(name, "ok", "It answers.")

    found = await asyncio.to_thread(definitions, registry)
    return await asyncio.gather(*(check(home, source) for home, source in found))


def fix_for(error: Exception, registry: Registry, otherwise: str) -> str:
    if isinstance(error, Unset):
        return f"Set it in {registry.settings.env_file} or the environment, and restart Tagmate."
    return otherwise


def _count(name: str, source: Source, registry: Registry) -> Check:
    count = 0
    for entry in open_tree(source, registry).walk():
        if (count := count + (entry.size <= MAX_FILE_BYTES)) > MAX_FILES:
            detail = f"It has over {MAX_FILES:,} files, and the rest are not indexed."
            return Check(name, "warn", detail, "Narrow its path, or add to its ignore list.")
    if not count:
        return Check(name, "warn", "It has no files to show.", "Check its path and ignore rules.")
    return Check(name, "ok", f"{count:,} file{'s' * (count != 1)}.")
