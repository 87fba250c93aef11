"""Checks of the Teams set-up. None posts anything."""

from collections.abc import Mapping

from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError, PlatformError
from tagmate.platforms.teams.api import CONNECTOR, Api, BadSecret
from tagmate.platforms.teams.auth import Keys
from tagmate.platforms.teams.settings import PATH, SECRET_FIX, read_settings

_GRANT = "In Entra, grant the app Graph's application permission "
_NETWORK_FIX = "Check the network, any proxy and TEAMS_API_URL, then try again."


async def check_teams(env: Mapping[str, str]) -> list[Check]:
    try:
        api = Api(read_settings(env))
    except ConfigError as error:
        detail, _, fix = str(error).partition(". ")
        return [Check("Teams", "fail", f"{detail.rstrip('.')}.", fix or "See docs/teams.md.")]
    if api.settings.playground:
        detail = "TEAMS_PLAYGROUND is on, so any program on this machine can speak as anyone."
        return [Check("Teams", "warn", detail, "Remove it once you have finished trying things.")]
    try:
        checks = [await _sign_in(api), await _keys(api)]
        return checks + await _graph(api) if checks[0].status == "ok" else checks
    finally:
        await api.close()


async def _sign_in(api: Api) -> Check:
    name = "Teams sign-in"
    try:
        await api.authorization(CONNECTOR)
    except BadSecret as error:
        return Check(name, "fail", str(error).removesuffix(f" {SECRET_FIX}"), SECRET_FIX)
    except PlatformError as error:
        return Check(name, "fail", str(error), _NETWORK_FIX)
    endpoint = f"The bot's messaging endpoint must lead to {PATH} on the public listener."
    return Check(name, "ok", f"Entra accepts the secret. {endpoint}")


async def _keys(api: Api) -> Check:
    name = "Teams signing keys"
    try:
        await Keys(api).fetch()
    except PlatformError as error:
        return Check(name, "fail", f"{error} No message is accepted without them.", _NETWORK_FIX)
    return Check(name, "ok", "They can be fetched.")


async def _graph(api: Api) -> list[Check]:
    try:
        return [await _files(api), await _personal_history(api)]
    except PlatformError as error:
        detail = f"There is no history, and no files in channels. {error}"
        return [Check("Teams Graph", "warn", detail, _NETWORK_FIX)]


async def _personal_history(api: Api) -> Check:
    name, least = "Teams personal chats", "Chat.Read.WhereInstalled"
    if await api.is_granted(least, "Chat.Read.All", "Chat.ReadWrite.All"):
        return Check(name, "ok", "Their history can be read.")
    return Check(name, "warn", "What is said there while Tagmate is down is lost.", _GRANT + least)


async def _files(api: Api) -> Check:
    name, access = "Teams channel files", await api.file_access()
    if access == "write":
        return Check(name, "ok", "They can be read and shared.")
    detail = "They can be read, but not shared." if access else "Files work in personal chats only."
    return Check(name, "warn", detail, _GRANT + "Files.ReadWrite.All")
