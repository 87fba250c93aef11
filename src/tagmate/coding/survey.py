"""The state of each coding agent, and of all that channels grant to one."""

import asyncio
import importlib.metadata
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tagmate.coding import grants
from tagmate.coding.accounts import holder_of
from tagmate.coding.agents import PRODUCTS
from tagmate.coding.confining import Confinement
from tagmate.coding.connections import sign_in_file
from tagmate.coding.definitions import (
    CONNECTIONS,
    SIGN_IN,
    Connecting,
    Grant,
    Repository,
    connecting_for,
)
from tagmate.coding.repositories.mirror import Origin
from tagmate.coding.site import Mount, Site
from tagmate.config.channels import DEFAULT, ChannelConfig, ChannelFiles
from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.models.catalog import agent_of
from tagmate.runtime.plugins import Registry
from tagmate.tools.sources.survey import fix_for

_DISTRIBUTIONS = {"claude-code": "claude-agent-sdk", "codex": "openai-codex-cli-bin"}


@dataclass(frozen=True, slots=True)
class Standing:
    agent: str
    title: str
    state: Literal["not installed", "not usable", "ready"]
    version: str = ""
    connection: str = ""
    account: str = ""  # Whose sign-in the connection would use.
    models: Sequence[str] = ()
    problem: str = ""


async def standing(registry: Registry, config: ChannelConfig, agent: str) -> Standing:
    """For one channel. No server is asked, so a key that has lapsed shows only in a run."""
    product, table = PRODUCTS[agent], connecting_for(config, agent)
    connection = table.connection or CONNECTIONS[agent][0]
    if not product.installed:
        problem = f"Run `tagmate coding install {agent}`."
        return Standing(agent, product.title, "not installed", "", connection, problem=problem)
    found = Standing(agent, product.title, "ready", _version(agent), connection, "", table.models)
    try:
        file = sign_in_file(registry.settings, table, agent)
        found = replace(found, account=await asyncio.to_thread(holder_of, product, file))
        if not table.models and connection in (CONNECTIONS[agent][0], SIGN_IN):
            models = await asyncio.to_thread(lambda: product.account().models())
            found = replace(found, models=models)
        model = config.llm.model or ""
        await registry.coders[agent].check(config, model if agent_of(model) == agent else agent)
        if connection == SIGN_IN and not found.account:
            raise ConfigError(f"{file} holds no sign-in. Run `tagmate coding sign-in {agent}`.")
    except TagmateError as error:
        return replace(found, state="not usable", problem=str(error))
    return found


async def check_all(
    registry: Registry, confinement: Callable[[], Awaitable[Confinement]]
) -> list[Check]:
    configs = await asyncio.to_thread(lambda: dict(_configs(registry)))
    checks = [check for agent in PRODUCTS for check in await _agent(registry, configs, agent)]
    places, waiting = asyncio.Semaphore(8), []
    for folder, config in configs.items():
        waiting += [
            _repository(registry, folder, r, places) for r in config.own.listed("repository")
        ]
        for grant in config.own.listed("grant"):
            confined = not await (await confinement()).problem()
            waiting.append(asyncio.to_thread(_grant, registry, folder, grant, confined))
    return checks + list(await asyncio.gather(*waiting))


def _version(agent: str) -> str:
    name = _DISTRIBUTIONS[agent]
    try:
        return f"{name} {importlib.metadata.version(name)}"
    except importlib.metadata.PackageNotFoundError:
        return name


def _configs(registry: Registry) -> Iterator[tuple[str, ChannelConfig]]:
    """Files that can't be read have a check of their own."""
    files = ChannelFiles(registry.settings, registry.schemas)
    folders = (path.name for path in sorted(registry.settings.channels_dir.glob("*/")))
    for folder in dict.fromkeys((DEFAULT, *folders)):
        try:
            yield folder, files.load(folder)
        except ConfigError:
            continue


async def _agent(registry: Registry, configs: dict[str, ChannelConfig], agent: str) -> list[Check]:
    """One line for each way in which channels use it."""
    product, ways = PRODUCTS[agent], dict[tuple[Connecting, str | None], str]()
    for folder, config in configs.items():
        table, chosen = connecting_for(config, agent), agent_of(config.llm.model) == agent
        if chosen or table.tasks:
            ways.setdefault((table, config.llm.model if chosen else None), folder)
    if not ways:
        state = f"{_version(agent)} is installed" if product.installed else "Not installed"
        return [Check(product.title, "ok", f"{state}, and no channel uses it.")]
    checks = []
    for folder in ways.values():
        found, name = (
            await standing(registry, configs[folder], agent),
            f"{product.title} ({folder})",
        )
        if found.problem:
            checks.append(Check(name, "fail", f"It is {found.state}.", found.problem))
        else:
            how = (
                f"signed in as {found.account}" if found.connection == SIGN_IN else found.connection
            )
            models = f" Models: {', '.join(found.models)}." * bool(found.models)
            checks.append(Check(name, "ok", f"{found.version}, {how}.{models}"))
    return checks


async def _repository(
    registry: Registry, folder: str, repository: Repository, places: asyncio.Semaphore
) -> Check:
    name = f"Repository {repository.name} ({folder})"
    try:
        async with places:
            branch = await Origin(registry, repository).default_branch(20)
    except TagmateError as error:
        return Check(name, "fail", str(error), fix_for(error, registry, _fix(folder)))
    return Check(name, "ok", f"Threads start from {branch}.")


def _grant(registry: Registry, folder: str, grant: Grant, confined: bool) -> Check:
    name, nowhere = f"Grant {grant.name} ({folder})", Mount(Path(), "")
    try:
        grants.furnish(registry, Site(confined, nowhere, nowhere), grant)
    except TagmateError as error:
        return Check(name, "fail", str(error), fix_for(error, registry, _fix(folder)))
    return Check(name, "ok", "Its files and variables are there.")


def _fix(folder: str) -> str:
    return f"Check its entry in channels/{folder}/tools.toml."
