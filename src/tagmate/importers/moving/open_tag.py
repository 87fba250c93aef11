"""open-tag: its `.env`, and the JSON files in `data/`, which are keyed by `platform:channelId`."""

import codecs
import contextlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import tomlkit
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from tagmate.config.policy import parse_policy
from tagmate.core.chat import Channel
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.report import Report
from tagmate.importers.moving import placing
from tagmate.importers.storing import open_channel
from tagmate.platforms.local.names import shell_user
from tagmate.runtime.context import Scope
from tagmate.runtime.services import Services
from tagmate.store.channels import find_channel
from tagmate.store.database import StoreError

T = TypeVar("T")

MOST_BYTES = 50_000_000
TOOLS = {
    "remember_fact": ("memory_append", "memory_replace", "memory_share"),
    "forget_fact": ("memory_forget", "memory_replace"),
    "recall_context": ("search_channel_history",),
    "list_facts": (),
    "get_current_time": (),
    "calculate": (),
}

_SAME = (
    "TELEGRAM_BOT_TOKEN DISCORD_BOT_TOKEN OLLAMA_API_KEY OLLAMA_BASE_URL AI_GATEWAY_API_KEY "
    "AI_GATEWAY_BASE_URL ANTHROPIC_API_KEY OPENAI_API_KEY"
)
_SETTINGS = {name: name for name in _SAME.split()} | {
    "OPEN_TAG_MODEL": "LLM_MODEL",
    "OPEN_TAG_ADMINS": "TAGMATE_ADMINS",
}
_SERVERS = "OPEN_TAG_MCP_SERVERS"
_FILES = ("channel-policy.json", "channel-config.json", "memory.json", "schedules.json")
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_SESSION = re.compile(r"(telegram|discord):(-?[0-9]{1,20})", re.IGNORECASE)
_CLOUD = re.compile(r"https?://([\w.-]+\.)?ollama\.com\.?([:/].*)?", re.IGNORECASE)


class _Policy(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A denial under another spelling must not lapse.

    model: str | None = None
    denied: list[str] = Field([], alias="toolDeny")
    servers: list[str] = Field([], alias="mcpAllow")


class _Config(BaseModel):
    ambient: bool = False


class _Schedule(BaseModel):
    session: str = Field(alias="sessionId")
    at: AwareDatetime = Field(alias="runAt")
    instruction: str


class _Server(BaseModel):
    name: str
    url: str
    transport: str | None = None
    headers: dict[str, str] = {}


async def move(
    services: Services, path: Path, report: Report, progress: Callable[[int, int], object]
) -> None:
    home, data = _folders(path)
    old = placing.read_settings(home / ".env")
    if not old.keys() & _SETTINGS.keys() and not any((data / name).exists() for name in _FILES):
        raise TagmateError(f"{path} has neither open-tag's .env nor its data. Give its folder.")
    new, servers = _settings(old, report), {}
    with placing.reporting(report, home):
        listed = _parse(old.get(_SERVERS, "[]"), list[_Server], _SERVERS)
        servers = {_slug(server.name): _server_table(server, new) for server in listed}
    await placing.add_settings(services, new, report)

    problems = len(report.problems)
    policies = _load(data / _FILES[0], dict[str, _Policy], report) or {}
    # A tools.toml without the denials would be in the way once their file is mended.
    sound = len(report.problems) == problems
    configs = _load(data / _FILES[1], dict[str, _Config], report) or {}
    ambient = [session for session, config in configs.items() if config.ambient]
    for session in dict.fromkeys((*policies, *ambient)):
        if channel := await _channel(services, session, report):
            with placing.reporting(report, data):
                tables = _tables(
                    policies.get(session) or _Policy.model_validate({}), old, servers, report
                )
                if session in ambient and sound:
                    tables["ambient"] = {"mode": "on"}
                _add_policy(services, channel, tables, report)
                if session in ambient:
                    _check_ambient(services, channel, report)
    used = {_slug(name) for policy in policies.values() for name in policy.servers}
    for name in sorted(servers.keys() - used):
        report.note(f"Left out the MCP server {name}: no channel had it switched on.")
    for session, facts in (_load(data / _FILES[2], dict[str, list[str]], report) or {}).items():
        if facts and (channel := await _channel(services, session, report)):
            text = "# Memory\n\n" + "".join(f"- {' '.join(fact.split())}\n" for fact in facts)
            with placing.reporting(report, data):
                name = f"{channel.folder}/MEMORY.md"
                placing.add_file(services, name, services.clean(text).encode(), report)
    for task in _load(data / _FILES[3], list[_Schedule], report) or ():
        await _schedule(services, task, report)


def _folders(path: Path) -> tuple[Path, Path]:
    """Its own and its data's. Only the .env says where `ollama/` leads, so both are needed."""
    if (path / "data").is_dir():
        return path, path / "data"
    return path.resolve().parent if path.resolve().name == "data" else path, path


def _check_ambient(services: Services, channel: Channel, report: Report) -> None:
    own = services.files.of(channel).own.sections.get("ambient")
    if own and own.mode == "on":
        report.note(
            f"Ambient mode is on in {channel.folder}, with a heartbeat and quiet hours. They go "
            "by UTC until an admin there says, for example, `timezone Europe/Berlin`."
        )
    else:
        report.note(f"Ambient mode was on in {channel.folder}. Say `ambient on` there.")


async def _schedule(services: Services, task: _Schedule, report: Report) -> None:
    """One that is overdue is left out, or each repeat of the import would run it again."""
    if not (channel := await _channel(services, task.session, report)):
        return
    channel_id, channel = await services.db.read(find_channel, channel.folder)
    scope = Scope(services, channel_id, channel, shell_user())
    what = f"in {channel.folder} for {task.at.isoformat(' ', 'minutes')}: {task.instruction[:200]}"
    for adopt in services.registry.on_imported_task:
        try:
            await adopt(scope, task.instruction, task.at.timestamp())
        except StoreError:
            raise
        except TagmateError as error:
            report.note(f"Not scheduled {what} ({error})")
        else:
            report.note(f"Scheduled {what}")


def _settings(old: Mapping[str, str], report: Report) -> dict[str, str]:
    new = placing.renamed(old, _SETTINGS, report, [_SERVERS])
    if _CLOUD.fullmatch(new.get("OLLAMA_BASE_URL", "")):
        del new["OLLAMA_BASE_URL"]
    if model := new.get("LLM_MODEL", "ollama/gpt-oss:120b" if "OLLAMA_API_KEY" in old else ""):
        new["LLM_MODEL"] = _model(model, old)
    if admins := new.get("TAGMATE_ADMINS"):
        report.note(f"Its admins become operators here, who may do everything: {admins}.")
    return new


def _model(name: str, old: Mapping[str, str]) -> str:
    """The name under which requests go where they went before."""
    provider, _, model = name.strip().partition("/")
    provider = provider.lower()
    if provider == "ollama" and _CLOUD.fullmatch(old.get("OLLAMA_BASE_URL", "https://ollama.com")):
        return f"ollama-cloud/{model}"
    if provider in ("anthropic", "openai") and "AI_GATEWAY_API_KEY" in old:
        return f"vercel/{provider}/{model}"
    return name.strip()


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9-]+", "_", name.lower()).strip("_")


def _server_table(server: _Server, variables: dict[str, str]) -> dict[str, Any]:
    """Whatever may be secret is added to `variables`, since channel files often live in git."""

    def hidden(what: str, value: str) -> str:
        name = re.sub(r"[^A-Z0-9]+", "_", f"OPEN_TAG_MCP_{server.name}_{what}_SECRET".upper())
        while variables.setdefault(name, value) != value:
            name += "_KEY"
        return f"${{{name}}}"

    # Some services put the key in the path.
    plain = re.fullmatch(r"https?://[\w.:-]+(/[\w.-]{0,15})*", server.url)
    table: dict[str, Any] = {"name": _slug(server.name)}
    table["url"] = server.url if plain else hidden("URL", server.url)
    if server.transport:
        table["transport"] = server.transport
    if server.headers:
        table["headers"] = {
            name: value if name.lower() in _PLAIN_HEADERS else hidden(name, value)
            for name, value in server.headers.items()
        }
    return table


def _tables(
    policy: _Policy, old: Mapping[str, str], servers: Mapping[str, object], report: Report
) -> dict[str, Any]:
    denied: dict[str, str] = {}
    for name in map(str.lower, map(str.strip, policy.denied)):
        if remote := re.fullmatch(r"mcp__(.+?)__(.+)", name):
            name = f"mcp__{_slug(remote[1])}__{remote[2]}"
        if not (ours := TOOLS.get(name, (name,))):
            report.note(f"{name} was denied somewhere, and is no tool here.")
        denied |= dict.fromkeys(ours, "deny")
    wanted = dict.fromkeys(map(_slug, policy.servers))
    for name in wanted.keys() - servers.keys():
        report.note(f"Left out the MCP server {name}: {_SERVERS} doesn't define it.")
    tables = {
        "llm": policy.model and {"model": _model(policy.model, old)},
        "tools": denied,
        "mcp_server": [servers[name] for name in wanted if name in servers],
    }
    return {name: table for name, table in tables.items() if table}


def _add_policy(
    services: Services, channel: Channel, tables: dict[str, Any], report: Report
) -> None:
    name, text = f"{channel.folder}/tools.toml", tomlkit.dumps(tables)
    if tables and not placing.add_file(services, name, text.encode(), report):
        config = services.files.of(channel)
        if lapsed := [tool for tool in tables.get("tools", ()) if config.rule(tool) != "deny"]:
            raise ConfigError(
                f"channels/{name} does not deny {', '.join(lapsed)}, as open-tag did."
            )
    parse_policy(text, f"channels/{name}", services.registry.schemas)


async def _channel(services: Services, session: str, report: Report) -> Channel | None:
    if not (found := _SESSION.fullmatch(session.strip())):
        report.note(f"Left out {session[:80]!r}: not a Telegram or Discord channel.")
        return None
    channel = Channel(found[1].lower(), "", found[2])
    await open_channel(services, channel, report)
    return channel


def _load(path: Path, shape: type[T], report: Report) -> T | None:
    with placing.reporting(report, path), contextlib.suppress(FileNotFoundError):
        if path.stat().st_size > MOST_BYTES:
            raise ConfigError(f"{path}: larger than {MOST_BYTES // 10**6} MB.")
        return _parse(path.read_bytes().removeprefix(codecs.BOM_UTF8), shape, str(path))
    return None


def _parse(text: str | bytes, shape: type[T], label: str) -> T:
    try:
        return TypeAdapter(shape).validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ConfigError(": ".join(map(str, (label, *problem["loc"], problem["msg"])))) from None
