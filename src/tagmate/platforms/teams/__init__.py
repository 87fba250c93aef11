"""Microsoft Teams, over the Bot Connector and Graph."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError
from tagmate.core.platform import Adapter, Platform

_NO_EXTRA = "Teams needs an extra: pip install 'tagmate[teams]'"


def _open(env: Mapping[str, str], data_dir: Path) -> Platform:
    if not find_spec("jwt"):
        raise ConfigError(_NO_EXTRA)
    from tagmate.platforms.teams.adapter import Teams
    from tagmate.platforms.teams.settings import read_settings

    return Teams(read_settings(env), data_dir / "teams")


async def _check(env: Mapping[str, str]) -> list[Check]:
    if not find_spec("jwt"):
        return [Check("Teams", "fail", "PyJWT is not installed.", _NO_EXTRA)]
    from tagmate.platforms.teams.doctor import check_teams

    return await check_teams(env)


ADAPTER = Adapter(
    "Teams",
    ("TEAMS_APP_ID", "TEAMS_APP_SECRET", "TEAMS_PLAYGROUND"),
    _open,
    _check,
    "For Teams, set TEAMS_APP_ID, TEAMS_APP_SECRET and TEAMS_TENANT_ID, and upload the app from "
    "`tagmate teams package`.",
)
