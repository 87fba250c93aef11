import io
import json
import zipfile

import jsonschema
import pytest
from PIL import Image
from typer.testing import CliRunner

from tagmate.cli import build
from tagmate.core.errors import ConfigError
from tagmate.platforms.teams import ADAPTER
from tagmate.platforms.teams.package import manifest
from tests.fakes.teams import APP, TENANT

URL = "https://example.com/tagmate"


def test_the_package(tmp_path):
    env = {"DATA_DIR": str(tmp_path), "TEAMS_APP_ID": f" {{{APP}}} "}
    args = ["teams", "package", "--url", URL, "-o", str(tmp_path / "app.zip")]
    assert CliRunner().invoke(build(), args, env=env).exit_code == 0
    with zipfile.ZipFile(tmp_path / "app.zip") as archive:
        app = json.loads(archive.read("manifest.json"))
        color, outline = (Image.open(io.BytesIO(archive.read(n))) for n in app["icons"].values())
    assert app == manifest(APP, URL)
    assert (color.size, outline.size) == ((192, 192), (32, 32))
    pixels = [pixel for _, pixel in outline.getcolors()]
    assert {pixel[:3] for pixel in pixels} == {(255, 255, 255)} and (255, 255, 255, 0) in pixels


def test_the_manifest_fits_microsofts_schema(platform_data):
    path = platform_data / "teams-manifest/MicrosoftTeams.v1.30.schema.json"
    schema = json.loads(path.read_text(encoding="utf-8-sig"))
    jsonschema.Draft4Validator(schema).validate(manifest(APP, URL, "Büro Helper", "1.2.0"))


@pytest.mark.parametrize("wrong", [{"url": "example.com"}, {"name": "x" * 31}, {"version": "0.1"}])
def test_what_teams_would_refuse(wrong):
    with pytest.raises(ConfigError):
        manifest(APP, **{"url": URL} | wrong)


async def problems(env):
    checks = [check for check in await ADAPTER.check(env) if check.status != "ok"]
    return " ".join(f"{check.status}: {check.detail} {check.fix}" for check in checks)


async def test_doctor(teams):
    assert await problems(teams.env) == ""
    for changed, words in (
        ({"TEAMS_APP_SECRET": "wrong"}, "fail: Entra refused the bot (invalid_client)"),
        ({"TEAMS_TENANT_ID": APP}, "fail: Entra refused"),
        ({"TEAMS_TENANT_ID": "acme"}, "fail: TEAMS_TENANT_ID is not a GUID"),
        ({"TEAMS_APP_SECRET": " "}, "fail: TEAMS_APP_SECRET is not set"),
        ({"TEAMS_API_URL": "localhost"}, "fail: TEAMS_API_URL must be"),
        ({"TEAMS_PLAYGROUND": "1"}, "can't be used with TEAMS_APP_SECRET"),
    ):
        assert words in await problems(teams.env | changed)
    assert "needs TAGMATE_PUBLIC_HOST" in await problems(
        {"TEAMS_PLAYGROUND": "On", "TAGMATE_PUBLIC_HOST": "::"}
    )
    teams.fail("list_keys", 500)
    teams.roles.clear()
    found = await problems(teams.env)
    assert "No message is accepted" in found and "Files.ReadWrite.All" in found
    assert "Chat.Read.WhereInstalled" in found and teams.secret not in found


async def test_a_bad_secret_is_explained(teams, bot, tmp_path):
    adapter = ADAPTER.open(teams.env | {"TEAMS_APP_SECRET": TENANT}, tmp_path)
    with pytest.raises(ConfigError, match="the Value, not the id"):
        await adapter.listen(bot)
    await adapter.close()
