"""Telegram, over the Bot API and long polling."""

from collections.abc import Mapping
from pathlib import Path

from tagmate.core.checks import Check
from tagmate.core.platform import Adapter, Platform


def _settings(env: Mapping[str, str]) -> tuple[str, str]:
    token = env.get("TELEGRAM_BOT_TOKEN", "").strip()
    return token, env.get("TELEGRAM_API_URL", "https://api.telegram.org").strip()


def _open(env: Mapping[str, str], data_dir: Path) -> Platform:
    from tagmate.platforms.telegram.adapter import Telegram

    return Telegram(*_settings(env))


async def _check(env: Mapping[str, str]) -> list[Check]:
    from tagmate.platforms.telegram.doctor import check_telegram

    return await check_telegram(*_settings(env))


ADAPTER = Adapter(
    "Telegram",
    ("TELEGRAM_BOT_TOKEN",),
    _open,
    _check,
    "For Telegram, send /newbot to @BotFather, and set TELEGRAM_BOT_TOKEN.",
)
