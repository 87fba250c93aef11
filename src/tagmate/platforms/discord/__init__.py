"""Discord, over the Gateway and the HTTP API."""

from collections.abc import Mapping
from pathlib import Path

from tagmate.core.checks import Check
from tagmate.core.platform import Adapter, Platform


def _settings(env: Mapping[str, str]) -> tuple[str, str]:
    url = env.get("DISCORD_API_URL", "").strip() or "https://discord.com/api/v10"
    return env.get("DISCORD_BOT_TOKEN", "").strip().removeprefix("Bot "), url


def _open(env: Mapping[str, str], data_dir: Path) -> Platform:
    from tagmate.platforms.discord.adapter import Discord

    return Discord(*_settings(env))


async def _check(env: Mapping[str, str]) -> list[Check]:
    from tagmate.platforms.discord.doctor import check_discord

    return await check_discord(*_settings(env))


ADAPTER = Adapter(
    "Discord",
    ("DISCORD_BOT_TOKEN",),
    _open,
    _check,
    "For Discord, create an application in its Developer Portal, and set DISCORD_BOT_TOKEN.",
)
