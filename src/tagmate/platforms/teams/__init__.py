"""Microsoft Teams, over the Bot Connector and Graph."""

from collections.abc import Mapping
from pathlib import Path

from tagmate.core.checks import Check
from tagmate.core.platform import Adapter, Platform


def _open(env: Mapping[str, str], data_dir: Path) -> Platform:
    from tagmate.platforms.teams.adapter import Teams
    from tagmate.platforms.teams.settings import read_settings

    return Teams(read_settings(env), data_dir / "teams")


async def _check(env: Mapping[str, str]) -> list[Check]:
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
