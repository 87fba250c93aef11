"""Time zones, as people name them."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from tagmate.core.errors import TagmateError

# People write "EST" all year, and mean the region's clock.
_REGIONS = {
    "America/New_York": "et est edt eastern",
    "America/Chicago": "ct cdt",
    "America/Denver": "mt mdt",
    "America/Los_Angeles": "pt pst pdt pacific",
    "Europe/Berlin": "cet cest",
    "Europe/Athens": "eet eest",
    "Europe/London": "bst",
    "Asia/Tokyo": "jst",
    "Asia/Seoul": "kst",
    "Asia/Singapore": "sgt",
    "Australia/Sydney": "aedt",
    "UTC": "utc gmt z",
}
_AMBIGUOUS = {
    "cst": "America/Chicago or Asia/Shanghai",
    "ist": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
    "mst": "America/Denver or America/Phoenix",
    "aest": "Australia/Sydney or Australia/Brisbane",
}
_OFFSET = re.compile(r"(?:utc|gmt)?\s?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?")


def find_zone(name: str) -> tzinfo:
    """By IANA name in any case, city, abbreviation or offset. `str` of it finds it again."""
    wanted = " ".join(name.lower().replace("−", "-").split())
    if wanted in _AMBIGUOUS:
        raise TagmateError(f"The zone {name} is ambiguous. Say {_AMBIGUOUS[wanted]}.")
    if found := _OFFSET.fullmatch(wanted):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    region = next((zone for zone, names in _REGIONS.items() if wanted in names.split()), None)
    try:
        return ZoneInfo(region or name[:100])
    except (KeyError, ValueError, OSError):
        wanted = "/" + wanted.replace(" ", "_")
    if known := [zone for zone in available_timezones() if f"/{zone.lower()}".endswith(wanted)]:
        return ZoneInfo(min(known, key=lambda zone: ("/" not in zone, zone)))
    raise TagmateError(f"{name[:60]!r} is not a time zone. Use a name such as Europe/Berlin.")
