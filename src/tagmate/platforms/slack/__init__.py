"""Slack, over Socket Mode and the Web API."""

from collections.abc import Mapping
from pathlib import Path

from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError
from tagmate.core.platform import Adapter, Platform


def _settings(env: Mapping[str, str]) -> tuple[str, str, str]:
    bot, app = env.get("SLACK_BOT_TOKEN", ""), env.get("SLACK_APP_TOKEN", "")
    return bot.strip(), app.strip(), env.get("SLACK_API_URL", "https://slack.com/api/").strip()


def _open(env: Mapping[str, str], data_dir: Path) -> Platform:
    if not all(_settings(env)):
        raise ConfigError(
            "Slack needs both SLACK_BOT_TOKEN (xoxb-…) and SLACK_APP_TOKEN (xapp-…). "
            "`tagmate doctor` says where to find the missing one."
        )
    from tagmate.platforms.slack.adapter import Slack

    return Slack(*_settings(env))


async def _check(env: Mapping[str, str]) -> list[Check]:
    from tagmate.platforms.slack.doctor import check_slack

    return await check_slack(*_settings(env))


ADAPTER = Adapter(
    "Slack",
    ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"),
    _open,
    _check,
    "For Slack, create an app from `tagmate slack manifest`, and set SLACK_BOT_TOKEN and "
    "SLACK_APP_TOKEN.",
)
