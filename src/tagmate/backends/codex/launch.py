"""How Codex is started. Every setting is an argument, since it can write to its own folder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from tagmate.backends.codex import catalog
from tagmate.backends.codex.rpc import Json
from tagmate.core.coding import Brief, Job
from tagmate.core.model import Thinking

_TOKEN = "CODEX_RUN_PASS"
_DAY = 24 * 3600
# What it wrote there last time must not become a command, or a rule that skips the gate.
_AFRESH = """
mkdir -p "$CODEX_HOME" && (
    cd "$CODEX_HOME" && rm -rf ./*.toml ./*.md hooks.json rules agents plugins .env auth.json &&
    if [ -n "$0" ]; then ln -s "$0" auth.json; fi
) && exec "$@"
"""
_UNUSED = (
    *("apps", "plugins", "hooks", "goals", "memories", "tool_suggest", "sleep_tool"),
    *("browser_use", "computer_use", "skill_mcp_dependency_install", "daemon_auto_start"),
    *("shell_snapshot", "enable_request_compression", "api_key_model_discovery"),
    *("unbounded_connection_retries", "instant_interrupt"),
    "unified_exec_tty",  # What is typed into a terminal would pass no gate.
)
QUIET: Json = {
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "otel": dict.fromkeys(("exporter", "trace_exporter", "metrics_exporter"), "none"),
    "cli_auth_credentials_store": "file",
    "features": dict.fromkeys(_UNUSED, False),
}


@dataclass(frozen=True, slots=True)
class Plan:
    command: Sequence[str]
    env: Mapping[str, str]
    needs: Sequence[Path]
    thread: Json  # For starting or resuming.
    turn: Json
    thinking: Thinking | None


def plan(job: Job, known: catalog.Catalog) -> Plan:
    brief, options = job.brief, job.brief.options
    # An account knows better than the bundled list which models it has.
    model = brief.model or (next(iter(known)) if brief.model_url else "")
    entry = catalog.entry_for(known, model or next(iter(known)))
    settings = _settings(brief)
    if options.get("portable"):
        settings["model_catalog_json"] = job.give("models.json", catalog.portable(known, model))
    thinking = catalog.nearest_level(entry, brief.thinking)
    review = options.get("review")
    thread = {
        "model": model or None,
        "modelProvider": "tagmate",
        "cwd": brief.folder,
        # Tagmate's sandbox is around it. Asking about every command lets the gate see them all.
        "sandbox": "danger-full-access",
        "approvalPolicy": "on-request" if review else "untrusted",
        "approvalsReviewer": "auto_review" if review else "user",
        "developerInstructions": brief.instructions,
        "serviceTier": "priority" if options.get("fast") and catalog.is_fast(entry) else "default",
    }
    turn = {
        "effort": catalog.effort(thinking) or (entry and entry["default_reasoning_level"]),
        "sandboxPolicy": {"type": "externalSandbox", "networkAccess": "enabled"},
    }
    command = ["/bin/sh", "-c", _AFRESH, options.get("sign_in", "")]
    command += [str(catalog.program()), "app-server", *overrides(settings)]
    env = {"CODEX_HOME": own_folder(brief), _TOKEN: brief.token, "NO_COLOR": "1"}
    if relay := options.get("relay"):
        env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{relay}/oauth/token"
    return Plan(command, env, [catalog.package()], thread, turn, thinking)


def own_folder(brief: Brief) -> str:
    return f"{brief.home}/.codex"


def _settings(brief: Brief) -> Json:
    options = brief.options
    off = options.get("off", ())  # Codex would use these without asking, so they are withheld.
    settings = QUIET | {
        "model_provider": "tagmate",
        "model_providers": {"tagmate": _provider(brief)},
        "projects": {brief.folder: {"trust_level": "untrusted"}},
        "allow_login_shell": False,
        "shell_environment_policy": {"exclude": [_TOKEN], "ignore_default_excludes": True},
        "history": {"persistence": "none"},
        "skills": {"bundled": {"enabled": False}},
        "tools": {"experimental_request_user_input": {"enabled": False}},
        "web_search": "disabled" if "web_search" in off else "cached",
        "agents": {"enabled": "start_subtask" not in off},
        "mcp_servers": {
            "tagmate": {
                "url": brief.tools_url,
                "bearer_token_env_var": _TOKEN,
                "required": True,
                "startup_timeout_sec": 120,
                "tool_timeout_sec": 30 * _DAY,  # An approval waits inside the call.
                "default_tools_approval_mode": "approve",  # The endpoint has the gate.
                "omit_tools_from": ["deferred"],
            }
        },
    }
    settings["features"] = QUIET["features"] | {
        "view_image": "read_file" not in off,
        "image_generation": "generate_image" not in off,
    }
    if not brief.model_url:
        settings["chatgpt_base_url"] = f"{_account(brief)}/backend-api/"
    return settings


def _provider(brief: Brief) -> Json:
    patient = {
        "stream_max_retries": brief.attempts - 1,
        "stream_idle_timeout_ms": round(brief.patience * 1000),
    }
    if brief.model_url:
        address = {"base_url": f"{brief.model_url}/v1", "env_key": _TOKEN}
        return {"name": "Tagmate", "request_max_retries": 0, **address, **patient}
    return patient | {
        "name": "OpenAI",
        "base_url": f"{_account(brief)}/backend-api/codex",
        "requires_openai_auth": True,
        "request_max_retries": brief.attempts - 1,
    }


def _account(brief: Brief) -> str:
    return brief.options.get("relay") or "https://chatgpt.com"


def overrides(settings: Json) -> Iterator[str]:
    for name, value in settings.items():
        yield from ("-c", f"{name}={_toml(value)}")


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    return orjson.dumps(value).decode()
