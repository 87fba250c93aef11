from tests.fakes.mutants import assert_storable, mutants
from tests.fakes.slack import ALICE, BOB, GENERAL


async def test_a_field_of_any_type_breaks_nothing(slack, inbox, heard):
    slack.rates.time_scale = 1e-6
    alert = {"attachments": [{"title": "Down", "fields": [{"title": "a", "value": "b"}]}]}
    ts = await slack.mention(GENERAL, ALICE, f"ask <@{BOB}>", files={"a.txt": b"a"}, **alert)
    await slack.edit(GENERAL, ts, "hello")
    await slack.react(GENERAL, ts, BOB, "+1")
    await slack.delete(GENERAL, ts)
    await slack.invite(GENERAL)
    await heard()
    for payload in mutants(list(slack.socket.sent)):
        await slack.socket.send("events_api", payload)
    assert_storable(events := await heard())
    assert len(events) > 50 and inbox.states == ["connected"]
