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
    """A field's variable is its name in capitals, and its docstring goes into docs/settings.md.

    Providers and plugins read theirs from `env`: see `variables.py`.
    """

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    env: Mapping[str, str] = Field(repr=False)
    env_file: Path
    data_dir: Path
    """Holds the database and `channels/`. Default: `~/.local/share/tagmate`, or on macOS
    `~/Library/Application Support/tagmate`."""
    database_url: str | None = Field(None, repr=False)
    """A PostgreSQL database to use in place of SQLite."""

    temporal_address: str | None = None
    """A Temporal server, as `host:port`, which makes this a cluster."""
    temporal_namespace: str = "default"
    """Its namespace."""
    temporal_task_queue: str = "tagmate"
    """Each installation in a namespace needs its own."""
    temporal_tls: bool | None = None
    """`true` or `false`. It is on with an API key, or with any of the TLS files."""

    llm_model: str = "claude-sonnet-4-6"
    """The model of every channel that names none."""
    llm_thinking: Level | None = None
    """`off`, `minimal`, `low`, `medium`, `high` or `xhigh`. Unset leaves it to the provider."""
    llm_fallback_model: str | None = None
    """Used when the model fails, after its retries."""
    llm_background_model: str | None = None
    """For summaries and other background work. Default: the provider's cheaper model."""
    llm_offered_models: Names = frozenset()
    """Other models that a channel admin may choose."""
    context_window_messages: int = Field(50, ge=0, le=1000)
    """The least number of recent channel messages that it sees, up to 1,000."""

    slack_allowed_user_ids: SlackIds = frozenset()
    """Only these people can ask. Default: all full members."""
    slack_channel_ids: SlackIds = frozenset()
    """It listens and works only in these channels. Default: all that it was invited to."""
    allowed_workspace_ids: SlackIds = frozenset()
    """It listens and works only in these workspaces. Default: the installing one."""
    tagmate_admins: Names = frozenset()
    """People who are the operator in every channel, as `U01234ABC` or `slack:U01234ABC`."""

    tagmate_embeddings: str = "local"
    """The model for search by meaning: `local`, `off`, a folder, `hf:OWNER/NAME` or
    `provider/model`."""
    tagmate_max_runs: Count = 64
    """Runs at once."""
    tagmate_max_requests: Count = 100
    """Model requests in one run."""
    tagmate_model_attempts: Count = 3
    """Tries at one model request."""
    tagmate_tokens_per_day: Count = 50_000_000
    """For the whole installation, unless `DATA_DIR/BUDGET.md` has its own. Other limits are in
    those files."""
    tagmate_idle_seconds: Span = 420
    """A run ends after this long without activity."""
    tagmate_run_seconds: Span = 3600
    """A run ends after this much work."""
    tagmate_thread_tokens: Count = 150_000
    """Past this size, a conversation starts fresh from its thread. The thread's own messages count
    for half of it at most, and are summarised to fit."""
    tagmate_thread_idle_hours: Span = 4
    """The same, after this long idle."""
    tagmate_follow_up_hours: Span = 24
    """How long after its last reply it reads untagged replies in a thread."""
    tagmate_catch_up_hours: Span = 24
    """Older mentions are stored but not answered."""
    tagmate_backfill_days: float = Field(90, ge=0, allow_inf_nan=False)
    """History read on joining a channel; `0` reads none."""
    tagmate_drain_seconds: Span = 25
    """How long runs get to finish at shutdown."""
    tagmate_run_summaries: bool = True
    """Whether a model summarises runs that `tagmate logs` has listed."""
    tagmate_unconfined_agents: Names = frozenset()
    """Agents that may run without a sandbox, or with a sign-in that their commands can read."""
    tagmate_agent_hold_seconds: Span = 900
    """How long an agent's process is kept while it waits for approval."""
    tagmate_agent_memory_mb: Count = 4096
    """Memory for one agent and its commands."""
    tagmate_agent_disk_mb: Count = 10_000
    """An agent is stopped once the disk's free space has fallen by this much."""
    tagmate_console: bool = True
    """Whether the console listens."""
    tagmate_host: str = "127.0.0.1"
    """The address that it listens on."""
    tagmate_port: int | None = Field(None, ge=0, le=65535)
    """Its port, and then the only one tried. Default: 8460, or a free port if that is taken."""
    tagmate_console_url: Annotated[str, BeforeValidator(_origin)] | None = None
    """Where browsers reach it, such as `https://tagmate.example.com`."""
    tagmate_public_host: str = "127.0.0.1"
    """The address that it listens on."""
    tagmate_public_port: int = Field(8470, ge=0, le=65535)
    """Its port."""

    tagmate_monitor_host: str = "127.0.0.1"
    """The address that it listens on."""
    tagmate_monitor_port: int | None = Field(None, ge=0, le=65535)
    """A port for `/healthz`, `/readyz` and `/metrics`."""
    tagmate_log_format: Annotated[Literal["text", "json"], BeforeValidator(lowered)] = "text"
    """The server's log: `text` or `json`."""
    tagmate_traces: Annotated[Literal["off", "on", "content"], BeforeValidator(lowered)] = "off"
    """`on`, or `content` to include what tools and the model say."""
    tagmate_traces_share: float = Field(1, ge=0, le=1)
    """The share of runs that are traced, from 0 to 1."""
    otel_exporter_otlp_endpoint: str = "http://localhost:4318"
    """Where traces go, as OTLP over HTTP."""
    otel_exporter_otlp_headers: str = Field("", repr=False)
    """Headers to send with them, as `name=value,name=value`."""
    otel_service_name: str = "tagmate"
    """The service that they name."""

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
