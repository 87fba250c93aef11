import pytest

from tests.fakes.slack import (
    ADMIN,
    ALICE,
    BOB,
    DM,
    GENERAL,
    GUEST,
    OTHER_BOT,
    OUTSIDER,
    RANDOM,
    SHARED,
    UNJOINED,
)

CASES = [
    ({}, ALICE, GENERAL, True),
    ({}, ALICE, DM, True),
    ({}, ALICE, SHARED, True),
    ({}, GUEST, GENERAL, False),
    ({}, OUTSIDER, SHARED, False),
    ({}, ALICE, UNJOINED, False),
    ({"SLACK_ALLOWED_USER_IDS": f" {BOB.lower()}, {GUEST}"}, BOB, GENERAL, True),
    ({"SLACK_ALLOWED_USER_IDS": f"{BOB},{GUEST}"}, ALICE, GENERAL, False),
    ({"SLACK_ALLOWED_USER_IDS": f"{BOB},{GUEST}"}, GUEST, GENERAL, False),
    ({"SLACK_CHANNEL_IDS": GENERAL}, ALICE, GENERAL, True),
    ({"SLACK_CHANNEL_IDS": GENERAL}, ALICE, RANDOM, False),
    ({"SLACK_CHANNEL_IDS": GENERAL}, ALICE, DM, False),
    ({"SLACK_CHANNEL_IDS": GENERAL, "SLACK_ALLOWED_USER_IDS": ALICE}, ALICE, DM, True),
    ({"ALLOWED_WORKSPACE_IDS": "T0ELSEWHERE"}, ALICE, GENERAL, False),
]


@pytest.mark.parametrize(("env", "user", "channel", "answered"), CASES)
async def test_who_can_start_a_run_and_where(team, env, user, channel, answered):
    await team.start(**env)
    await team.slack.mention(channel, user, "hi")
    await team.idle()
    await team.slack.redeliver()
    await team.idle()
    assert len(team.model.requests) == len(team.slack.replies(channel)) == answered
    assert [refusal["actor"] for refusal in team.audit("refusal")] == [user] * (not answered)


async def test_a_guest_is_told_why_and_a_bot_is_told_nothing(team):
    await team.start()
    for user in (OTHER_BOT, GUEST):
        await team.slack.mention(GENERAL, user, "hi")
    [note] = await team.until(team.slack.ephemerals)
    assert note.only_for == GUEST and "full members" in note.text
    assert not team.model.requests


async def test_nothing_is_stored_from_a_channel_that_is_not_listed(team):
    await team.start(SLACK_CHANNEL_IDS=GENERAL)
    await team.say("swordfish", channel=RANDOM)
    await team.say(f"<@{team.slack.BOT}> swordfish", channel=RANDOM)
    assert "swordfish" not in str(team.rows("SELECT * FROM messages"))


async def test_a_channel_can_list_who_may_ask(team):
    team.write(GENERAL, "tools.toml", f'[access]\naskers = ["{BOB.lower()}"]\n')
    await team.start()
    thread = (await team.ask("hi", user=BOB)).thread
    await team.ask("hi", user=ADMIN)
    await team.ask("hi", channel=RANDOM)
    await team.say("and another thing", thread=thread)
    await team.slack.mention(GENERAL, ALICE, "hi")
    [note] = await team.until(team.slack.ephemerals)
    assert note.only_for == ALICE and "certain people" in note.text
    assert len(team.model.requests) == 3


async def test_a_channel_can_list_its_models(team):
    team.write(GENERAL, "tools.toml", '[access]\nmodels = ["openai/gpt-4.1", "openai/o3"]\n')
    await team.start(TAGMATE_ADMINS=BOB)
    assert "`openai/gpt-4o` may not be used" in (await team.ask("hi")).text
    assert "may not be used" in (await team.ask("model gpt-4o-mini", user=BOB)).text
    assert "is now `openai/gpt-4.1`" in (await team.ask("model gpt-4.1", user=ADMIN)).text
    await team.ask("hi")
    assert [request["model"] for request in team.model.requests] == ["gpt-4.1"]
