"""Claude Code's sign-in and models, as an `Account`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tagmate.backends.claude.program import SWITCHED_OFF, program


def models() -> Sequence[str]:
    """It turns each into the latest model of that family."""
    return "sonnet", "opus", "haiku"


def login(folder: Path, relay: str) -> tuple[Sequence[str], Mapping[str, str]]:
    env = dict.fromkeys(SWITCHED_OFF, "1") | {"CLAUDE_CONFIG_DIR": str(folder), "BROWSER": "true"}
    return [str(program()), "auth", "login", "--claudeai"], env


def holder(credential: Any) -> str:
    if not (account := credential["claudeAiOauth"])["accessToken"]:
        raise ValueError
    plan = account.get("subscriptionType")
    return "A Claude account" + f" ({plan})" * bool(plan)
