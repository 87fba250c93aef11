import json

import jsonschema
import pytest

from tagmate.core.errors import ConfigError
from tagmate.platforms.slack.doctor import check_slack
from tagmate.platforms.slack.manifest import manifest


@pytest.mark.parametrize("agents", [False, True])
def test_the_manifest_fits_slacks_schema(platform_data, agents):
    schema = json.loads((platform_data / "slack-manifest/manifest.schema.1.0.0.json").read_text())
    app = manifest("Büro Helper", agents)
    jsonschema.validate(app, schema)
    assert ("agent_view" in app["features"]) == agents


@pytest.mark.parametrize("end", ["", "/", "/slack/events", "/slack/events/ "])
def test_the_manifest_for_events_over_http(platform_data, end):
    schema = json.loads((platform_data / "slack-manifest/manifest.schema.1.0.0.json").read_text())
    jsonschema.validate(app := manifest(url=f"https://example.com/bot{end}"), schema)
    urls = {
        app["settings"][part]["request_url"] for part in ("interactivity", "event_subscriptions")
    }
    assert urls == {"https://example.com/bot/slack/events"}
    assert not app["settings"]["socket_mode_enabled"]


def test_an_address_that_slack_would_refuse():
    with pytest.raises(ConfigError, match="https://"):
        manifest(url="example.com")


def test_a_name_that_slack_would_refuse():
    with pytest.raises(ConfigError, match="35 characters"):
        manifest("x" * 36)


async def problems(slack, **changed):
    checks = await check_slack(*(slack.env | changed).values())
    assert all(check.fix for check in checks if check.status != "ok")
    return [f"{c.status}: {c.detail} {c.fix}" for c in checks if c.status != "ok"]


async def test_a_good_set_up_passes(slack):
    assert await problems(slack) == []


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"SLACK_BOT_TOKEN": "xapp-1", "SLACK_APP_TOKEN": "xoxb-1"}, "swapped"),
        ({"SLACK_BOT_TOKEN": "xoxp-1"}, "does not start with xoxb-"),
        ({"SLACK_BOT_TOKEN": "xoxb-1"}, "Bot User OAuth Token"),
        ({"SLACK_APP_TOKEN": "xapp-1"}, "connections:write"),
        ({"SLACK_APP_TOKEN": ""}, "SLACK_APP_TOKEN is not set"),
    ],
)
async def test_wrong_tokens(slack, changed, words):
    [problem] = await problems(slack, **changed)
    assert problem.startswith("fail") and words in problem


async def test_scopes_channels_and_network(slack):
    slack.scopes.remove("files:read")
    slack.channels.clear()
    slack.fail("apps.connections.open", "drop")
    scope, channels, network = await problems(slack)
    assert scope.startswith("warn") and "reading attachments. Add files:read" in scope
    assert "/invite @tagmate" in channels
    assert "Check the network" in network
    slack.scopes.remove("chat:write")
    assert (await problems(slack))[0].startswith("fail: Missing: chat:write")
