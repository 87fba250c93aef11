"""Settings: the environment, over Tagmate's own `.env`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import PydanticCustomError

from tagmate.config.text import read_env_file
from tagmate.core.errors import ConfigError
from tagmate.core.model import Thinking


def _list(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _origin(value: str) -> str:
    """As a browser writes it in an Origin header."""
    if not (found := re.fullmatch(r"(https?://[\w.:\[\]-]+)/?", value.lower(), re.ASCII)):
        raise ValueError("give an address with no path, such as https://tagmate.example.com")
    origin = found[1].removesuffix(":443" if found[1].startswith("https") else ":80")
    _ = urlsplit(origin).port  # Raises unless it is one.
    return origin


def lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Names = Annotated[frozenset[str], BeforeValidator(_list)]
SlackIds = Annotated[frozenset[str], BeforeValidator(lambda value: _list(value.upper()))]
Level = Annotated[Thinking, BeforeValidator(lowered)]
Count = Annotated[int, Field(gt=0)]
Span = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseModel):
    """A field's variable is its name in capitals. Providers and plugins read theirs from `env`."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    env: Mapping[str, str] = Field(repr=False)
    env_file: Path
    data_dir: Path
    database_url: str | None = Field(None, repr=False)

    temporal_address: str | None = None
    temporal_namespace: str = "default"
    temporal_task_queue: str = "tagmate"
    temporal_tls: bool | None = None

    llm_model: str = "claude-sonnet-4-6"
    llm_thinking: Level | None = None
    llm_fallback_model: str | None = None
    llm_background_model: str | None = None
    llm_offered_models: Names = frozenset()
    context_window_messages: int = Field(50, ge=0, le=1000)

    slack_allowed_user_ids: SlackIds = frozenset()
    slack_channel_ids: SlackIds = frozenset()
    allowed_workspace_ids: SlackIds = frozenset()
    tagmate_admins: Names = frozenset()

    tagmate_embeddings: str = "local"
    tagmate_max_runs: Count = 64
    tagmate_max_requests: Count = 100
    tagmate_model_attempts: Count = 3
    tagmate_tokens_per_day: Count = 50_000_000
    tagmate_idle_seconds: Span = 420
    tagmate_run_seconds: Span = 3600
    tagmate_thread_tokens: Count = 150_000
    tagmate_thread_idle_hours: Span = 4
    tagmate_follow_up_hours: Span = 24
    tagmate_catch_up_hours: Span = 24
    tagmate_backfill_days: float = Field(90, ge=0, allow_inf_nan=False)
    tagmate_drain_seconds: Span = 25
    tagmate_run_summaries: bool = True
    tagmate_unconfined_agents: Names = frozenset()
    tagmate_agent_hold_seconds: Span = 900
    tagmate_agent_memory_mb: Count = 4096
    tagmate_agent_disk_mb: Count = 10_000
    tagmate_console: bool = True
    tagmate_host: str = "127.0.0.1"
    tagmate_port: int | None = Field(None, ge=0, le=65535)
    tagmate_console_url: Annotated[str, BeforeValidator(_origin)] | None = None
    tagmate_public_host: str = "127.0.0.1"
    tagmate_public_port: int = Field(8470, ge=0, le=65535)

    tagmate_monitor_host: str = "127.0.0.1"
    tagmate_monitor_port: int | None = Field(None, ge=0, le=65535)
    tagmate_log_format: Annotated[Literal["text", "json"], BeforeValidator(lowered)] = "text"
    tagmate_traces: Annotated[Literal["off", "on", "content"], BeforeValidator(lowered)] = "off"
    tagmate_traces_share: float = Field(1, ge=0, le=1)
    otel_exporter_otlp_endpoint: str = "http://localhost:4318"
    otel_exporter_otlp_headers: str = Field("", repr=False)
    otel_service_name: str = "tagmate"

    @field_validator("temporal_address")
    @classmethod
    def _with_postgres(cls, address: str, info: ValidationInfo) -> str:
        if not info.data.get("database_url"):
            raise PydanticCustomError("cluster", "It needs DATABASE_URL too")
        return address

    @property
    def channels_dir(self) -> Path:
        return self.data_dir / "channels"

    @property
    def database(self) -> Path:
        return self.data_dir / "tagmate.db"

    @property
    def store(self) -> Path | str:
        """The PostgreSQL database if there is one, or else the SQLite file."""
        return self.database_url or self.database


def load_settings(
    env_file: Path | None = None, environ: Mapping[str, str] | None = None
) -> Settings:
    """Read `env_file`, or else `DATA_DIR/.env`; never a `.env` in the working directory."""
    env = {k: v for k, v in (os.environ if environ is None else environ).items() if v.strip()}
    data_dir = Path(env.get("DATA_DIR") or platformdirs.user_data_dir("tagmate")).expanduser()
    if env_file and not env_file.is_file():
        raise ConfigError(f"--env-file {env_file}: there is no such file.")
    path = (env_file or data_dir / ".env").absolute()
    saved = read_env_file(path)
    if "DATA_DIR" in saved and "DATA_DIR" not in env:
        named = Path(saved["DATA_DIR"].strip()).expanduser()
        # A file copied into DATA_DIR may still say ./data, which meant somewhere else.
        data_dir = path.parent / named if env_file or named.is_absolute() else data_dir
    env = saved | env
    values = {n: env[n.upper()].strip() for n in Settings.model_fields if n.upper() in env}
    try:
        return Settings.model_validate(
            values | {"env": env, "env_file": path, "data_dir": data_dir.resolve()}
        )
    except ValidationError as error:
        problems = (f"{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
        raise ConfigError(" ".join(problems)) from None


def prepare_data_dir(settings: Settings) -> None:
    """Create DATA_DIR, private to its owner."""
    try:
        settings.channels_dir.mkdir(parents=True, exist_ok=True)
        settings.data_dir.chmod(0o700)
    except OSError as error:
        raise ConfigError(
            f"DATA_DIR {settings.data_dir} can't be used: {error.strerror}. "
            "Set DATA_DIR to a folder that you own."
        ) from None
