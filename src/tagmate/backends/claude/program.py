"""The program that the SDK bundles. It is found without the SDK, which is slow to import."""

from importlib.util import find_spec
from pathlib import Path

SWITCHED_OFF = (
    *("DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER"),
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",  # Nothing may go on after the answer.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",  # The channel has one, which people can see and erase.
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK",
)


def program() -> Path:
    sdk = find_spec("claude_agent_sdk")
    assert sdk and sdk.origin
    return Path(sdk.origin).resolve().parent / "_bundled" / "claude"
