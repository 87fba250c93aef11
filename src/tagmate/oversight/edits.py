"""Putting edits of settings on the audit record, however they were made.

A file is compared with how the record last saw it when it is read for use, and once a minute.
"""

import asyncio
import contextlib
import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from sqlalchemy import delete, insert, select

from tagmate.config import channels, installation
from tagmate.config.settings import Settings
from tagmate.config.text import find_files, read_text, stamp
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.governance import audit
from tagmate.governance.filters import iso
from tagmate.runtime.services import Services
from tagmate.store.channels import all_channels
from tagmate.store.database import Tx
from tagmate.store.owed import owe
from tagmate.store.schema import seen_files

_LOOK_EVERY = 60
_MOST_DIFF = 8000  # Characters.
_MOST_COMPARED = 2000  # Lines. Comparing takes up to their square.
_SETTINGS = "environment"
# Where a secret may have been written out. That such a value changed is all that is recorded.
_SECRET = re.compile(r"env|headers|args|command|key|secret|password|auth|token$", re.IGNORECASE)
_AFTER_HOST = re.compile(r"(?<=://)(?:[^/@\s]*@)?([^/?#\s]*)\S*")

_c = seen_files.c


class Watch:
    def __init__(self) -> None:
        self._services: Services | None = None
        self._stamps: dict[str, object] = {}

    async def start(self, services: Services) -> None:
        loop, self._services = asyncio.get_running_loop(), services
        services.files.watchers.append(lambda where: loop.call_soon_threadsafe(self._look, where))
        if services.leads:
            await services.db.write(_compare_settings, services)
            services.tasks.start(self._keep_looking(services), "watch files")

    async def stop(self) -> None:
        self._services = None

    def _look(self, where: str) -> None:
        if services := self._services:
            owe(services.db, compare, services, where)

    async def _keep_looking(self, services: Services) -> None:
        while True:
            with contextlib.suppress(TagmateError):  # What was not recorded is at the next look.
                seen = await services.db.read(_folders_seen)
                now = await asyncio.to_thread(_stamps, services.settings.data_dir, seen)
                for where in (w for w in now if now[w] != self._stamps.get(w)):
                    await services.db.write(compare, services, where)
                self._stamps = now
            await asyncio.sleep(_LOOK_EVERY)


def compare(tx: Tx, services: Services, where: str) -> None:
    """The files are read in the transaction, so that processes can't record them out of order."""
    try:
        found = _find(services.settings.data_dir, where)
    except ConfigError:
        return  # Nothing in that folder is in use until this is put right.
    seen = {row.name: row for row in tx.all(select(seen_files).where(_c.folder == where))}
    for name in sorted({*found, *seen} - {_SETTINGS}):
        entry, old = found.get(name), seen.get(name)
        try:
            text = entry and read_text(Path(entry.path), name)
            about = _origin(entry) if entry else {}
        except (ConfigError, OSError):
            text, about = "(It can't be read.)", {}
        digest = None if text is None else sha256(text.encode()).hexdigest()
        if digest != (old and old.digest):
            shown = services.clean(_shown(name, text or ""))
            change = "removed" if not entry else "edited" if old else "found"
            path = f"{where}/{name}".lstrip("/")
            detail = {"file": path, "change": change, "diff": _diff(old.text if old else "", shown)}
            audit.record(tx, "file_edit", "file", _channel_of(tx, where), None, **detail, **about)
            _keep(tx, where, name, digest, shown)


def _compare_settings(tx: Tx, services: Services) -> None:
    text = services.clean("\n".join(_settings(services.settings)))
    old = tx.one(select(_c.text).where(_c.folder == "", _c.name == _SETTINGS))
    if old and old.text != text:
        detail = {"file": _SETTINGS, "change": "edited", "diff": _diff(old.text, text)}
        audit.record(tx, "file_edit", "file", None, None, **detail)
    if not old or old.text != text:
        _keep(tx, "", _SETTINGS, sha256(text.encode()).hexdigest(), text)


def _settings(settings: Settings) -> Iterator[str]:
    """Those that are not at their default. One that is kept out of logs is kept out of this."""
    for name, field in Settings.model_fields.items():
        value = getattr(settings, name)
        if field.repr and not field.is_required() and value != field.default:
            shown = ",".join(sorted(value)) if isinstance(value, frozenset) else value
            yield f"{name.upper()} = {shown}"


def _shown(name: str, text: str) -> str:
    if not name.endswith(".toml"):
        return text
    try:
        return "\n".join(_flat("", tomllib.loads(text)))
    except (ValueError, RecursionError):
        return "(It is not valid TOML.)"


def _flat(path: str, value: Any, hidden: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            # The keys of [tools] and of prices are names, whatever words are in them.
            secret = bool(path and path.lower() != "tools" and _SECRET.search(key))
            yield from _flat(f"{path}.{key}".lstrip("."), inner, hidden or secret)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for number, item in enumerate(value, 1):
            yield from _flat(f"{path}[{number}]", item, hidden)
    else:
        yield f"{path} = " + ("(hidden)" if hidden else _AFTER_HOST.sub(r"\1/…", str(value)))


def _diff(old: str, new: str) -> str:
    before, after = old.splitlines(), new.splitlines()
    if len(before) + len(after) > _MOST_COMPARED:
        kept = set(before) & set(after)
        before, after = ([line for line in lines if line not in kept] for lines in (before, after))
    lines = list(difflib.unified_diff(before, after, n=0, lineterm=""))[2:]
    text = "\n".join(line for line in lines if not line.startswith("@@"))
    return text if len(text) <= _MOST_DIFF else f"{text[:_MOST_DIFF]}\n(and more)"


def _origin(entry: os.DirEntry[str]) -> dict[str, str]:
    """A file doesn't say who edited it. Its owner and time are the nearest there is."""
    stat = entry.stat()
    try:
        owner = Path(entry.path).owner()
    except (KeyError, NotImplementedError):
        owner = str(stat.st_uid)
    return {"owner": owner, "modified": iso(stat.st_mtime)}


def _keep(tx: Tx, where: str, name: str, digest: str | None, text: str) -> None:
    tx.run(delete(seen_files).where(_c.folder == where, _c.name == name))
    if digest:
        tx.run(insert(seen_files), {"folder": where, "name": name, "digest": digest, "text": text})


def _channel_of(tx: Tx, where: str) -> int | None:
    return next((n for n, c in all_channels(tx).items() if f"channels/{c.folder}" == where), None)


def _find(data_dir: Path, where: str) -> Mapping[str, os.DirEntry[str]]:
    return find_files(data_dir / where, where, channels.FILES if where else installation.FILES)


def _folders_seen(tx: Tx) -> set[str]:
    return {row.folder for row in tx.all(select(_c.folder).distinct())}


def _stamps(data_dir: Path, seen: set[str]) -> dict[str, object]:
    """Of every folder that has such files, or had."""
    inside = (data_dir.glob(f"{parent}/[!.]*/") for parent in ("channels", "bundles"))
    folders = {
        "",
        *seen,
        *(f"{path.parent.name}/{path.name}" for paths in inside for path in paths),
    }
    stamps: dict[str, object] = {}
    for where in sorted(folders):
        with contextlib.suppress(ConfigError):
            if (found := _find(data_dir, where)) or where in seen:
                stamps[where] = [stamp(entry) for entry in found.values()]
    return stamps
