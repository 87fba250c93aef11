"""`[ambient]` in a channel's `tools.toml`."""

import re
from collections.abc import Callable
from datetime import datetime, tzinfo
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from tagmate.config.channels import ChannelConfig
from tagmate.config.policy import Section, ZoneName
from tagmate.core.chat import Channel
from tagmate.core.errors import TagmateError
from tagmate.core.zones import find_zone
from tagmate.proactive import cron

Mode = Literal["off", "dry-run", "on"]

_CLOCK = r"(\d\d?)(?:[:.]([0-5]\d))?([ap]m)?"


def _mode(written: object) -> object:
    if isinstance(written, bool):
        return "on" if written else "off"
    return re.sub("dry.?run", "dry-run", str(written).strip().lower())


def _minutes(hours: str) -> tuple[int, int]:
    """Where a span such as "19:00-08:00" or "7pm to 8am" starts and ends, after midnight."""
    found = re.fullmatch(f"{_CLOCK}(?:[-–—]|to){_CLOCK}", "".join(hours.lower().split()))
    clocks = [found.groups("")[:3], found.groups("")[3:]] if found else []
    if not clocks or any(int(hour) > (12 if half else 24) for hour, _, half in clocks):
        raise TagmateError('Write it as "19:00-08:00", or "off"')
    if bool(clocks[0][2]) != bool(clocks[1][2]):
        raise TagmateError("Write am or pm after both times, or after neither")
    start, end = (
        (int(hour) % 12 + 12 * (half == "pm") if half else int(hour)) * 60 + int(minute or 0)
        for hour, minute, half in clocks
    )
    return start, end


def _span(hours: str) -> str:
    return "-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in _minutes(hours))


def _checked(tidy: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        if text.strip().lower() in ("", "off", "none"):
            return ""
        try:
            return str(tidy(text))
        except TagmateError as error:
            raise ValueError(str(error).rstrip(".")) from None

    return AfterValidator(check)


class Policy(Section):
    mode: Annotated[Mode, BeforeValidator(_mode)] = "off"
    timezone: ZoneName = "UTC"
    quiet_hours: Annotated[str, _checked(_span)] = "19:00-08:00"
    heartbeat: Annotated[str, _checked(cron.parse)] = "0 9-17 * * 1-5"
    posts_per_hour: int = Field(default=4, ge=0, le=60)
    posts_per_day: int = Field(default=12, ge=0, le=200)
    budget_percent: float = Field(default=10, ge=0, le=100)
    wait_minutes: float = Field(default=10, ge=1, le=240)
    nudge_after_hours: float = Field(default=2, gt=0, le=168)
    review_after_messages: int = Field(default=40, ge=0, le=500)

    @property
    def zone(self) -> tzinfo:
        return find_zone(self.timezone)

    @property
    def dry(self) -> bool:
        return self.mode == "dry-run"

    def is_quiet(self, at: float) -> bool:
        if not self.quiet_hours:
            return False
        start, end = _minutes(self.quiet_hours)
        moment = datetime.fromtimestamp(at, self.zone)
        minute = moment.hour * 60 + moment.minute
        return start <= minute < end if start <= end else not end <= minute < start

    def beat_after(self, at: float) -> float:
        return cron.next_slot(self.heartbeat, self.zone, at)


_OFF = Policy()


def policy_of(config: ChannelConfig, channel: Channel) -> Policy:
    """Where another organisation reads along, only the channel's own file can switch it on."""
    base = _OFF.model_copy(update={"timezone": zone}) if (zone := config.zone) else _OFF
    policy = config.table("ambient", base)
    if policy.mode == "off":
        return policy
    own = config.own.sections.get("ambient")
    inherited = not (own and "mode" in own.model_fields_set)
    if channel.kind == "dm" or (channel.shared and inherited):
        return policy.model_copy(update={"mode": "off"})
    return policy
