"""Slack, over the Web API, with events by Socket Mode or HTTP."""

from collections.abc import Mapping
from pathlib import Path

from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError
from tagmate.core.platform import Adapter, Platform


def _settings(env: Mapping[str, str]) -> tuple[str, str, str, str]:
    bot, app = env.get("SLACK_BOT_TOKEN", ""), env.get("SLACK_APP_TOKEN", "")
    url = env.get("SLACK_API_URL", "https://slack.com/api/")
    return bot.strip(), app.strip(), url.strip(), env.get("SLACK_SIGNING_SECRET", "").strip()


def _open(env: Mapping[str, str], data_dir: Path) -> Platform:
    bot, app, url, secret = _settings(env)
    if not (bot and url and (app or secret)):
        raise ConfigError(
            "Slack needs both SLACK_BOT_TOKEN (xoxb-…) and SLACK_APP_TOKEN (xapp-…). "
            "For events over HTTP, SLACK_SIGNING_SECRET takes the place of the second. "
            "`tagmate doctor` says where to find the missing one."
        )
    from tagmate.platforms.slack.adapter import Slack

    return Slack(bot, app, url, secret)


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
