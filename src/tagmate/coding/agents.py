"""The coding agents that there are. Each one's SDK is imported when a run first needs it."""

import importlib
import importlib.util
from dataclasses import dataclass
from typing import Literal

from tagmate.core.coding import Account, Agent
from tagmate.core.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Product:
    title: str
    extra: str  # Also the name of its package in `backends`.
    package: str  # What the extra installs.
    backend: str  # As "module:class".
    wire: Literal["messages", "responses"]

    @property
    def installed(self) -> bool:
        return importlib.util.find_spec(self.package) is not None

    def require(self) -> None:
        if not self.installed:
            raise ConfigError(
                f"{self.title} is not installed. The operator can add it with "
                f"`tagmate coding install {self.extra}`."
            )

    def load(self) -> Agent:
        """Blocks."""
        self.require()
        module, _, name = self.backend.partition(":")
        agent: Agent = getattr(importlib.import_module(module), name)()
        return agent

    def account(self) -> Account:
        """Blocks."""
        self.require()
        account: Account = importlib.import_module(f"tagmate.backends.{self.extra}.account")
        return account


PRODUCTS = {
    "claude-code": Product(
        "Claude Code",
        "claude",
        "claude_agent_sdk",
        "tagmate.backends.claude.agent:Claude",
        "messages",
    ),
    "codex": Product(
        "Codex", "codex", "codex_cli_bin", "tagmate.backends.codex:Codex", "responses"
    ),
}
