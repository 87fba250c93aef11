"""`claude-slack.config.yaml`, which becomes `hub.toml` and links."""

from pathlib import Path
from typing import Annotated, Any

import tomlkit
import yaml
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from tagmate.config.text import read_text, write_text
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.report import Report
from tagmate.hub import rules
from tagmate.hub.names import channel_name, slug
from tagmate.hub.rules import Rules

_RENAMED = {
    "join_channel": "subscribe_to_channel",
    "leave_channel": "unsubscribe_from_channel",
    "list_my_channels": "get_my_subscriptions",
}
# A list that withholds none of these is taken to mean every tool, the newer ones too.
_USUAL = {
    *("send_channel_message", "send_direct_message", "get_messages", "search_messages"),
    *("write_note", "peek_agent_notes", "create_channel", "list_agents"),
}


class _Entry(BaseModel, coerce_numbers_to_str=True):
    name: str
    description: str | None = None
    access_type: Annotated[str, AfterValidator(slug)] = "open"
    is_default: bool = True


class Link(BaseModel, coerce_numbers_to_str=True):
    source: str
    target: str
    type: str = "bidirectional"
    enabled: bool = True


class _Defaults(BaseModel):
    everywhere: list[_Entry] | None = Field(default=None, alias="global")
    project: list[_Entry] | None = None


class _Settings(BaseModel, extra="allow"):
    message_retention_days: int | None = None
    max_message_length: int | None = None
    auto_create_channels: bool | None = None


class _Config(BaseModel):
    default_channels: _Defaults | None = None
    default_mcp_tools: list[str] | None = None
    project_links: list[Link] | None = None
    settings: _Settings | None = None


def name_here(name: str) -> str:
    """Raises TagmateError if nothing is left of it."""
    return channel_name(slug(name).replace(".", "-")[:60])


def move(path: Path, data_dir: Path, report: Report) -> list[Link]:
    """Raises ConfigError before anything is stored: the settings say which messages are kept."""
    try:
        old = _Config.model_validate(_read(path) or {})
        values = _values(old, report)
        wanted = Rules.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except ConfigError:
        raise
    except TagmateError as error:
        raise ConfigError(f"{path}: {error}") from None
    if (ours := data_dir / rules.FILE).exists():
        if rules.load_rules(data_dir) != wanted:
            report.note(f"Kept your {ours}, which differs from claude-slack's settings.")
    elif values:
        write_text(ours, tomlkit.dumps({"hub": values}))
        report.files += 1
    return [link for link in old.project_links or () if link.enabled]


def _read(path: Path) -> Any:
    try:
        return yaml.safe_load(read_text(path, str(path)))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(
            f"{path}, line {line}: this is not valid YAML: {error.problem}."
        ) from None
    # The others come from values such as the date 2024-13-45.
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError, LookupError, AttributeError):
        raise ConfigError(f"{path} has a character or a value that is not valid YAML.") from None


def _values(old: _Config, report: Report) -> dict[str, Any]:
    settings, defaults = old.settings or _Settings(), old.default_channels or _Defaults()
    values = settings.model_dump(include=set(_Settings.model_fields), exclude_none=True)
    if rest := sorted(settings.model_extra or ()):
        report.note(f"Not carried over, having no counterpart: {', '.join(rest)}.")
    if old.default_mcp_tools is not None:
        values |= _tools(old.default_mcp_tools, report)
    for scope, entries in (("global", defaults.everywhere), ("project", defaults.project)):
        if entries is not None:
            joined = [e for e in entries if e.is_default and e.access_type == "open"]
            values[f"{scope}_channels"] = {name_here(e.name): e.description or "" for e in joined}
            if others := ", ".join(entry.name for entry in entries if entry not in joined):
                report.note(f"Not among the default {scope} channels, which all join: {others}.")
    return values


def _tools(listed: list[str], report: Report) -> dict[str, list[str]]:
    from tagmate.hub.tools import Toolbox

    names = [name.strip().rpartition("__")[2] for name in listed]
    names, ours = [_RENAMED.get(name, name) for name in names], Toolbox()
    if lacking := ", ".join(name for name in names if name not in ours):
        report.note(f"Tools with no counterpart: {lacking}.")
    if _USUAL.issubset(names):
        return {}
    report.note("Agents get only the tools that you had listed. See agent_tools in hub.toml.")
    return {"agent_tools": [name for name in dict.fromkeys(names) if name in ours]}
