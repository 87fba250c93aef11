"""The coding agents that there are. Each one's SDK is imported when a run first needs it."""

import importlib
import importlib.util
from dataclasses import dataclass
from typing import Literal

from tagmate.core.coding import Agent
from tagmate.core.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Product:
    title: str
    extra: str
    package: str  # What the extra installs.
    backend: str  # As "module:class".
    wire: Literal["messages", "responses"]

    def require(self) -> None:
        if not importlib.util.find_spec(self.package):
            raise ConfigError(
                f"{self.title} is not installed. The operator can add it with "
                f"`pip install 'tagmate[{self.extra}]'`."
            )

    def load(self) -> Agent:
        """Blocks."""
        self.require()
        module, _, name = self.backend.partition(":")
        agent: Agent = getattr(importlib.import_module(module), name)()
        return agent


PRODUCTS = {
    "claude-code": Product(
        "Claude Code", "claude", "claude_agent_sdk", "tagmate.backends.claude:Claude", "messages"
    ),
    "codex": Product(
        "Codex", "codex", "codex_cli_bin", "tagmate.backends.codex:Codex", "responses"
    ),
}
