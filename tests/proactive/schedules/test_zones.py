"""A channel's zone stands in where the platform gives none, as Discord and Telegram don't."""

from tests.fakes.slack import ADMIN, ALICE, BOB, GENERAL, RANDOM


async def test_a_channels_zone_is_for_those_who_have_none(team, clock, schedule):
    team.slack.people[BOB]["tz"] = team.slack.people[ADMIN]["tz"] = None
    await team.start()
    assert "no time zone" in (await team.ask("Time zone", BOB)).text
    assert "Only a channel admin" in (await team.ask("timezone Tokyo", BOB)).text
    assert "ambiguous" in (await team.ask("timezone IST", ADMIN)).text
    assert "not a time zone" in (await team.ask("timezone Europe/Berln", ADMIN)).text
    await team.ask("ambient on", ADMIN)
    assert "now America/New_York" in (await team.ask("timezone `new york`.", ADMIN)).text
    assert "(America/New_York)" in (await team.ask("ambient", BOB)).text
    assert "09:00 EST" in (await schedule(BOB, at="tomorrow 9am")).footer
    assert "03:00 for Bob, America/New_York" in team.prompt
    assert "09:00 CET" in (await schedule(ALICE, at="tomorrow 9am")).footer
    assert "09:00 UTC" in (await schedule(BOB, RANDOM, at="tomorrow 9am")).footer
    team.write("default", "tools.toml", '[time]\nzone = "utc+5:30"')
    assert "now UTC+05:30" in (await team.ask("timezone reset", ADMIN)).text
    assert "09:00 UTC+05:30" in (await schedule(BOB, at="tomorrow 9am")).footer
    team.write(GENERAL, "tools.toml", '[time]\nzone = "Mars"')
    assert "line 2" in (await team.ask("hello", BOB)).text
