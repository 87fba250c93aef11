"""The program, and the models that it knows."""

import functools
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

import orjson
from codex_cli_bin import bundled_codex_path, bundled_package_dir  # type: ignore[import-untyped]

from tagmate.backends.codex.rpc import Json
from tagmate.core.errors import ModelError
from tagmate.core.model import Thinking

Catalog = Mapping[str, Json]  # By name, the default first.

_LEVELS: tuple[Thinking, ...] = get_args(Thinking)
# Without these, a model gets its tools in ways that only OpenAI's own servers understand.
_PORTABLE: Json = {
    "use_responses_lite": False,
    "tool_mode": None,
    "supports_search_tool": False,
    "supports_reasoning_effort_updates": False,
    "multi_agent_version": "v1",
    "experimental_supported_tools": [],
}


def program() -> Path:
    return Path(bundled_codex_path())


def package() -> Path:
    return Path(bundled_package_dir())


@functools.cache
def bundled() -> Catalog:
    """Blocks. It asks no server."""
    with tempfile.TemporaryDirectory() as home:
        try:
            listed = subprocess.run(
                [program(), "debug", "models", "--bundled"],
                env={"HOME": home, "CODEX_HOME": home},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
                timeout=60,
            )
        except (OSError, subprocess.SubprocessError) as error:
            raise ModelError(f"Codex does not start here ({type(error).__name__}).") from None
    models = sorted(orjson.loads(listed.stdout)["models"], key=lambda model: model["priority"])
    return {model["slug"]: model for model in models if model["visibility"] == "list"}


def entry_for(known: Catalog, model: str) -> Json | None:
    """A gateway's "openai/gpt-5.5" and a dated "gpt-5.5-2026-04-23" are both gpt-5.5."""
    bare = model.rpartition("/")[2]
    return known.get(max((n for n in known if f"{bare}-".startswith(f"{n}-")), key=len, default=""))


def portable(known: Catalog, model: str) -> str:
    """A catalog of one. A model that is not in it gets plain tools anyway."""
    entry = entry_for(known, model)
    only = entry | {"slug": model} if entry else next(iter(known.values())) | {"visibility": "hide"}
    return orjson.dumps({"models": [only | _PORTABLE]}).decode()


def nearest_level(entry: Json | None, wanted: Thinking | None) -> Thinking | None:
    if not wanted or not entry:
        return wanted
    efforts = {level["effort"] for level in entry["supported_reasoning_levels"]}
    offered = [level for level in _LEVELS if effort(level) in efforts]
    at = _LEVELS.index(wanted)
    return min(offered, key=lambda level: abs(_LEVELS.index(level) - at), default=None)


def effort(level: Thinking | None) -> str | None:
    return "none" if level == "off" else level


def is_fast(entry: Json | None) -> bool:
    return not entry or any(tier["id"] == "priority" for tier in entry["service_tiers"])
