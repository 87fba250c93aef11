"""What sandboxed code may use."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from tagmate.config.settings import Count, Settings, Span, lowered
from tagmate.core.errors import ConfigError

MB = 1024 * 1024
_PREFIX = "TAGMATE_SANDBOX_"


class Limits(BaseModel):
    """A field's variable is its name in capitals, after TAGMATE_SANDBOX_."""

    model_config = ConfigDict(frozen=True)

    kind: Annotated[Literal["auto", "monty", "off"], BeforeValidator(lowered)] = "auto"
    """The sandbox: `auto`, `monty` or `off`."""
    seconds: Span = 120
    """Time for one call, at most a third of `TAGMATE_IDLE_SECONDS`."""
    memory_mb: Count = 1024
    """Memory for one call."""
    processes: Count = 64
    """Processes in one call."""
    file_mb: Count = 100
    """Size of one file."""
    disk_mb: Count = 500
    """Size of a channel's workspace."""
    files: Count = 5000
    """Files in a channel's workspace."""
    tmp_mb: Count = 128
    """Size of `/tmp`."""
    at_once: Count = 4
    """Calls at once."""


def load_limits(settings: Settings) -> Limits:
    names = {name: _PREFIX + name.upper() for name in Limits.model_fields}
    values = {name: settings.env[key].strip() for name, key in names.items() if key in settings.env}
    try:
        limits = Limits.model_validate(values)
    except ValidationError as error:
        problems = (f"{names[str(e['loc'][0])]}: {e['msg']}." for e in error.errors())
        raise ConfigError(" ".join(problems)) from None
    # Waiting for a place and then running must both fit in the time that a run may be idle.
    seconds = min(limits.seconds, settings.tagmate_idle_seconds / 3)
    return limits.model_copy(update={"seconds": seconds})
