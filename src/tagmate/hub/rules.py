"""`DATA_DIR/hub.toml`: limits and default channels."""

import time
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, TypeAdapter

from tagmate.config.policy import Section, parse_policy
from tagmate.config.text import read_text
from tagmate.core.errors import TagmateError
from tagmate.hub.names import channel_name

FILE = "hub.toml"


def _name(written: str) -> str:
    try:
        return channel_name(written)
    except TagmateError as error:
        raise ValueError(str(error)) from None


Channels = dict[Annotated[str, AfterValidator(_name)], str]  # Descriptions, by name.


class Rules(Section):
    """`[hub]`."""

    message_retention_days: int = Field(default=30, ge=0, le=36_500, strict=True)
    max_message_length: int = Field(default=4000, ge=1, le=100_000, strict=True)
    messages_per_minute: int = Field(default=600, ge=1, strict=True)
    auto_create_channels: bool = True
    teammate_turns: int = Field(default=5, ge=0, le=1000, strict=True)
    agent_tools: tuple[Annotated[str, Field(pattern=r"^(\*|[a-z_]+)$")], ...] = ("*",)
    global_channels: Channels = Field(
        default={"general": "Talk between all projects", "announcements": "News for every agent"}
    )
    project_channels: Channels = Field(
        default={"general": "Talk within the project", "dev": "Development"}
    )

    @property
    def kept_since(self) -> float:
        days = self.message_retention_days
        return time.time() - days * 86400 if days else 0


def load_rules(data_dir: Path) -> Rules:
    path = data_dir / FILE
    found = parse_policy(read_text(path, str(path)), str(path), {"hub": TypeAdapter(Rules)})
    return found.get("hub") or Rules()
