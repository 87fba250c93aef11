"""The changes that Set-up makes. Each is tried first, and saved only if it works."""

import asyncio
from collections.abc import Mapping, Sequence

from tagmate.config.channels import DEFAULT
from tagmate.config.settings import Settings
from tagmate.config.text import change_env_file
from tagmate.core.chat import Role
from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.platform import Adapter
from tagmate.governance import audit
from tagmate.governance.access import require
from tagmate.models import Providers
from tagmate.models.catalog import PROVIDERS
from tagmate.runtime.services import Services
from tagmate.web.console.listener import Console
from tagmate.web.console.viewer import Viewer
from tagmate.web.trial import try_model

MAX_VALUE = 4000
_CHECK_SECONDS = 60


def model_problem(services: Services, folder: str = DEFAULT) -> str:
    """Why the channel can't be answered, as far as is known without a request."""
    try:
        Providers(services.settings.env).check(services.files.load(folder).llm.model or "")
    except ConfigError as error:
        return str(error)
    return ""


async def choose_model(
    console: Console, viewer: Viewer, provider: str, model: str, key: str, url: str
) -> str:
    """An empty key keeps the saved one. Returns the model's full name."""
    entry, env = PROVIDERS[provider], viewer.services.settings.env
    model, key, url = model.strip().removeprefix(f"{provider}/"), key.strip(), url.strip()
    if not model:
        raise TagmateError("Name a model.")
    changes = {"LLM_MODEL": f"{provider}/{model}"}
    if (url or entry.url) != (env.get(entry.url_variable) or entry.url):
        changes[entry.url_variable] = url
        if entry.key_variable in env and not key:  # Or a new address would be told the old key.
            raise TagmateError("The saved key is for the old address. Paste it again.")
    if key and entry.key_variable:
        changes[entry.key_variable] = key
        viewer.services.registry.redact.add(key)
    settings = _with(console, viewer, changes)
    await try_model(settings, Providers(settings.env).check(changes["LLM_MODEL"]))
    await _save(console, viewer, changes)
    return changes["LLM_MODEL"]


async def connect(
    console: Console, viewer: Viewer, adapter: Adapter, given: Mapping[str, str]
) -> None:
    """What is left empty stays as it is."""
    changes = {name: value.strip() for name, value in given.items() if value.strip()}
    env = _with(console, viewer, changes).env
    if not (changes and adapter.is_on(env)):
        raise TagmateError("There is nothing new to save. Fill in the fields first.")
    for name, value in changes.items():
        if not name.endswith("_ID"):
            viewer.services.registry.redact.add(value)
    if failed := [check for check in await examine(adapter, env) if check.status == "fail"]:
        raise TagmateError("\n".join(f"{c.name}: {c.detail} {c.fix}" for c in failed))
    await _save(console, viewer, changes)


async def disconnect(console: Console, viewer: Viewer, variables: Sequence[str]) -> None:
    env = _with(console, viewer, {}).env
    changes = {name: "" for name in variables if name in env}
    _with(console, viewer, changes)
    await _save(console, viewer, changes)


async def examine(adapter: Adapter, env: Mapping[str, str]) -> Sequence[Check]:
    try:
        return await asyncio.wait_for(adapter.check(env), _CHECK_SECONDS)
    except TimeoutError:
        return [Check(adapter.title, "fail", "It did not answer in time.", "Check the network.")]


def _with(console: Console, viewer: Viewer, changes: Mapping[str, str]) -> Settings:
    """The settings as they would be. Raises if they can't be changed from here."""
    require(viewer.person, Role.OPERATOR, "change the set-up")
    settings = console.saved_settings(viewer.services.settings)
    if settings.temporal_address:
        raise TagmateError("In a cluster, set this in the environment of each process.")
    for name, value in changes.items():
        if console.environ.get(name, "").strip() not in ("", value):
            raise TagmateError(f"{name} is set in Tagmate's environment, so change it there.")
        if len(value) > MAX_VALUE or not value.isprintable():
            raise TagmateError(f"{name} is too long, or has a line break or a stray character.")
    env = {name: value for name, value in {**settings.env, **changes}.items() if value}
    return settings.model_copy(update={"env": env})


async def _save(console: Console, viewer: Viewer, changes: Mapping[str, str]) -> None:
    services = viewer.services
    change_env_file(services.settings.env_file, changes)  # On the loop, so no two interleave.
    try:
        detail = {"change": "set-up", "variables": sorted(changes)}
        await services.db.write(audit.record, "settings", viewer.person.id, None, None, **detail)
    finally:
        console.apply_settings()
