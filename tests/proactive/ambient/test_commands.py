import tomllib

import pytest
from pydantic import TypeAdapter

from tagmate.config.policy import parse_policy
from tagmate.core.errors import ConfigError
from tagmate.proactive.ambient.policy import Policy
from tests.fakes.slack import ADMIN, ALICE, GENERAL
from tests.proactive.ambient.clock import DAY, HOUR


def parsed(line):
    return parse_policy(f"[ambient]\n{line}", "tools.toml", {"ambient": TypeAdapter(Policy)})


async def test_only_an_admin_switches_it_and_off_forgets_what_was_watched(room):
    team = room.team
    path = team.write(GENERAL, "tools.toml", "# Ours.\r\n[memory]\r\ncurate = false\r\n")
    team.slack.people[ADMIN]["tz"] = "Europe/Lisbon"
    assert "is off" in (await team.ask("Ambient status")).text
    assert "Only a channel admin" in (await team.ask("ambient on", ALICE)).text
    await team.say("ambient on", ADMIN, direct := team.slack.dm(ADMIN))
    assert "for channels" in team.slack.replies(direct)[-1].text
    assert "dry run" in (await team.ask("`Ambient Dry Run`", ADMIN)).text
    assert "19:00-08:00 (Europe/Lisbon)" in (await team.ask("ambient mode ON!", ADMIN)).text
    assert path.read_text().startswith("# Ours.")
    assert tomllib.loads(path.read_text())["ambient"] == {"mode": "on", "timezone": "Europe/Lisbon"}
    await room.say("Who owns billing alerts?")
    await team.ask("ambient off", ADMIN)
    await team.ask("ambient on", ADMIN)
    await room.wait(DAY)
    assert not room.model.requests
    assert [row["mode"] for row in team.audit("settings")] == ["dry-run", "on", "off", "on"]
    assert "1 to 50" in (await team.ask("ambient log 0")).text


async def test_the_shell_shows_decisions_as_plain_text(room):
    await room.say("Who owns \x1b[2J billing alerts?")
    room.choose("quiet")
    await room.wait(HOUR)
    status, out, _ = await room.team.cli("ambient", "log", "-c", "#general")
    assert (status, "\x1b" in out) == (0, False)
    assert out.endswith("billing alerts?” (question): stayed quiet. It seemed right.\n")


@pytest.mark.parametrize(
    "line",
    [
        'mode = "loud"',
        'quiet_hours = "7pm-8"',
        'quiet_hours = "25:00-08:00"',
        'heartbeat = "61 * * * *"',
        'timezone = "Mars"',
        "posts_per_day = -1",
        "budget_percent = nan",
        "posts_per_week = 1",
    ],
)
def test_a_bad_setting_is_named(line):
    with pytest.raises(ConfigError, match=line.split()[0]):
        parsed(line)


@pytest.mark.parametrize("hours", ["19:00-08:00", "19-8", "7 PM to 8 AM", "19.00 – 8.00"])
def test_quiet_hours_as_people_write_them(hours):
    assert Policy(quiet_hours=hours).quiet_hours == "19:00-08:00"
