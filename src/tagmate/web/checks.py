"""What `tagmate doctor` and Health look at. One failure hides as few other checks as it can."""

import asyncio
import difflib
import os
import re
import shlex
import sqlite3
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from tagmate.app import cluster
from tagmate.config.advice import model_advice, unread_env_file
from tagmate.config.channels import DEFAULT, ChannelFiles
from tagmate.config.settings import Settings, prepare_data_dir
from tagmate.config.text import read_env_file
from tagmate.config.variables import VARIABLES
from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.secrets import Redactor
from tagmate.models import Providers
from tagmate.models.catalog import PROVIDERS, agent_of
from tagmate.runtime.plugins import Registry
from tagmate.store.backup import integrity_of
from tagmate.store.connections import postgres
from tagmate.store.database import StoreError
from tagmate.store.migrate import revisions, stored_revision
from tagmate.web.trial import try_model

_HOOK_SECONDS = 60
CORRECT_IT = "Correct it in the environment or the env file."


async def examine(settings: Settings, registry: Registry) -> AsyncIterator[Check]:
    async for check in _all(settings, registry):
        yield replace(check, detail=registry.clean(check.detail), fix=registry.clean(check.fix))


async def _all(settings: Settings, registry: Registry) -> AsyncIterator[Check]:
    store = [_data_dir(settings), await asyncio.to_thread(_database, settings)]
    for check in (_env_file(settings), *_misspelt(settings, registry), *store):
        yield check
    for check in (*_channels(settings, registry), *_stray_folders(settings, registry)):
        yield check
    if any(check.status == "fail" for check in store):
        yield Check("Model", "warn", "Not tried, since its use could not be recorded.")
    else:
        yield await _model(settings, registry)
    if settings.temporal_address and not any(check.status == "fail" for check in store):
        for check in await cluster().examine(settings):
            yield check
    async for check in _platforms(registry):
        yield check
    for hook in registry.doctor:
        for check in await registry.attempt(hook, seconds=_HOOK_SECONDS) or ():
            yield check
    for name, why in registry.failures.items():
        detail = why.removeprefix("ConfigError: ")
        fix = "Upgrade or uninstall the package it is from." if detail == why else CORRECT_IT
        yield Check(f"Plugin {name}", "fail", detail, fix)
    if not registry.failures:
        yield Check("Plugins", "ok", "All loaded.")


def _env_file(settings: Settings) -> Check:
    name, path = "Settings", settings.env_file
    if not path.exists():
        unread = " ".join(unread_env_file(settings))
        detail = f"From the environment alone: there is no {path}."
        return Check(name, "warn" if unread else "ok", detail, unread)
    saved = read_env_file(path)
    redact = Redactor(saved)
    if path.stat().st_mode & 0o077 and any(redact(value) != value for value in saved.values()):
        sheltered = path.resolve().is_relative_to(settings.data_dir)
        detail = f"{path} holds secrets, and its mode lets other users in."
        fix = f"chmod 600 {shlex.quote(str(path))}"
        return Check(name, "warn" if sheltered else "fail", detail, fix)
    return Check(name, "ok", f"From the environment and {path}.")


def _misspelt(settings: Settings, registry: Registry) -> Iterator[Check]:
    """Plugins read names of their own, so only a near miss of ours is suspect."""
    ours = {name.upper() for name in Settings.model_fields} | VARIABLES.keys()
    ours |= {name for p in PROVIDERS.values() for name in (p.key_variable, p.url_variable)}
    ours |= {name for adapter in registry.adapters.values() for name in adapter.variables}
    for name in sorted(read_env_file(settings.env_file).keys() - ours):
        for meant in difflib.get_close_matches(name, ours - settings.env.keys(), 1, 0.9):
            yield Check("Settings", "warn", f"{name} is not read.", f"Rename it to {meant}.")


def _stray_folders(settings: Settings, registry: Registry) -> Iterator[Check]:
    """A folder named as people name the channel would have its rules lapse unnoticed."""
    platforms = "|".join(("local", *registry.adapters, *registry.platforms))
    for path in sorted(settings.channels_dir.glob("[!.]*/")):
        if not re.fullmatch(rf"{DEFAULT}|[CDG][A-Z0-9]+|(?:{platforms})-.+", path.name):
            fix = "Rename it to a Slack channel's id (C01234ABC), local-<name>, or default."
            yield Check(f"Channel {path.name}", "warn", "No channel reads this folder.", fix)


def _data_dir(settings: Settings) -> Check:
    path = settings.data_dir
    was_open = os.path.isdir(path) and path.stat().st_mode & 0o077  # noqa: PTH112  Never raises.
    try:
        prepare_data_dir(settings)
    except ConfigError as error:
        detail, _, fix = str(error).rpartition(". ")
        return Check("DATA_DIR", "fail", f"{detail}.", fix)
    if was_open:
        return Check("DATA_DIR", "warn", f"{path} was open to other users. It is now private.")
    return Check("DATA_DIR", "ok", f"{path} is private.")


def _postgres(url: str) -> Check:
    try:
        with postgres().session(url) as connection:
            revision = postgres().stored_revision(connection)
    except TagmateError as error:
        return Check("Database", "fail", str(error), "Check DATABASE_URL, and the server.")
    return Check("Database", "ok", f"PostgreSQL answers, at revision {revision or 'none yet'}.")


def _database(settings: Settings) -> Check:
    if settings.database_url:
        return _postgres(settings.database_url)
    name, path = "Database", settings.database
    restore = f"Stop Tagmate. Restore {path} from a backup, or move it away to start afresh."
    try:
        revision = stored_revision(path)
        if revision is None:
            return Check(name, "ok", "New.")
        verdict = integrity_of(path)
    except StoreError as error:
        detail, _, fix = str(error).rpartition(". ")
        return Check(name, "fail", f"{detail}.", fix)
    except (sqlite3.Error, OSError) as error:
        verdict = str(error)
    if verdict != "ok":
        return Check(name, "fail", f"It is damaged or can't be read: {verdict}", restore)
    latest = revisions()[-1]
    moving = f", and is being brought to {latest}" * (revision != latest)
    return Check(name, "ok", f"It is intact, at revision {revision}{moving}.")


def _channels(settings: Settings, registry: Registry) -> Iterator[Check]:
    """Each folder by itself, so that a fault in the default's is reported once."""
    files, models = ChannelFiles(settings, registry.schemas), Providers(settings.env)
    folders = sorted(path.name for path in settings.channels_dir.glob("[!.]*") if path.is_dir())
    named = {
        "LLM_FALLBACK_MODEL": settings.llm_fallback_model,
        "LLM_BACKGROUND_MODEL": settings.llm_background_model,
    }
    named |= {f"LLM_OFFERED_MODELS ({m})": m for m in sorted(settings.llm_offered_models)}
    faults = []
    for folder in folders:
        try:
            llm = files.layer(folder).sections.get("llm")
        except ConfigError as error:
            who = "No channel works" if folder == DEFAULT else "That channel does not work"
            fix = f"Edit it in {settings.channels_dir / folder}. {who} until then."
            faults.append(Check(f"Channel {folder}", "fail", str(error), fix))
            continue
        for key in ("model", "fallback_model", "background_model") if llm else ():
            named[f"Channel {folder}, {key}"] = getattr(llm, key)
    for where, model in named.items():
        try:
            if model:
                models.check(model)
        except ConfigError as error:
            faults.append(Check(where, "fail", f"{model} can't be used.", str(error)))
    count = f"{len(folders)} folder{'s' * (len(folders) != 1)}"
    yield from faults or [Check("Channel files", "ok", f"{count}, with no fault.")]


async def _model(settings: Settings, registry: Registry) -> Check:
    """One small request, as a run like any other, so that it is metered and audited."""
    try:
        name = ChannelFiles(settings, registry.schemas).load(DEFAULT).llm.model or ""
    except ConfigError:
        return Check("Model", "warn", "Not tried, since channels/default can't be read.")
    try:
        Providers(settings.env).check(name)
    except ConfigError as error:
        fix = " ".join((str(error), *model_advice(settings)))
        return Check("Model", "fail", f"{name} is not set up.", fix)
    if agent_of(name):
        return Check("Model", "ok", f"{name} is a coding agent, so no request was made.")
    try:
        await try_model(settings, name, registry.failures)
    except TagmateError as error:
        fix = f"Check the model's name, key and address, in the environment or {settings.env_file}."
        return Check("Model", "fail", f"{name}: {error}", fix)
    return Check("Model", "ok", f"{name} answers.")


async def _platforms(registry: Registry) -> AsyncIterator[Check]:
    if not (registry.switched_on or registry.platforms):
        fix = " ".join(adapter.setup for adapter in registry.adapters.values())
        yield Check("Chat platforms", "warn", "None has a token, so all are off.", fix)
    for adapter in registry.switched_on.values():
        found = await registry.attempt(adapter.check, registry.settings.env, seconds=_HOOK_SECONDS)
        for check in found or ():
            yield check
