from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL
from tests.harness import API_KEY
from tests.servers import free_port

POST = ("post_to_channel", {"text": f"swordfish {API_KEY}"})


async def test_a_run_is_one_trace_across_a_restart_and_holds_no_content(team, monitored, receiver):
    env = receiver.env | {"TAGMATE_TRACES": "on", "OTEL_EXPORTER_OTLP_HEADERS": "x-team=a%20b"}
    team.write(GENERAL, "tools.toml", '[tools]\npost_to_channel = "ask"')
    team.model.script = [Reply(calls=[POST]), "I said swordfish."]
    async with monitored(**env):
        await team.ask("Say swordfish")
        [review] = await team.until(team.slack.ephemerals)
    async with monitored(**env):
        await team.slack.click(ALICE, review, "Allow once")
        await team.until(lambda: len(team.model.requests) == 2)
        await team.idle()

    names = {span.span_id: span.name for span in receiver.spans} | {b"": None}
    assert {(names[span.parent_span_id], span.name) for span in receiver.spans} == {
        (None, "run mention"),
        ("run mention", "advance"),
        ("run mention", "deliver slack"),
        ("advance", "chat openai/gpt-4o"),
        ("advance", "execute_tool post_to_channel"),
    }
    assert len({span.trace_id for span in receiver.spans}) == 1
    assert b"gen_ai.usage.input_tokens" in receiver.raw and receiver.headers["x-team"] == "a b"
    assert b"swordfish" not in receiver.raw and ALICE.encode() not in receiver.raw


async def test_content_is_sent_only_if_asked_for_and_without_secrets(team, monitored, receiver):
    team.model.script = [Reply(calls=[POST]), "I said herring."]
    async with monitored(**receiver.env, TAGMATE_TRACES="content"):
        await team.ask("Say it")
    assert b"swordfish" in receiver.raw and b"herring" in receiver.raw
    assert API_KEY.encode() not in receiver.raw


async def test_a_failure_shows_as_its_type_alone(team, monitored, receiver):
    team.model.script = [Reply(status=400)]
    async with monitored(**receiver.env, TAGMATE_TRACES="on"):
        await team.ask("Hello")
    failed = [span for span in receiver.spans if span.status.code == span.status.STATUS_CODE_ERROR]
    assert [span.name for span in failed] == ["chat openai/gpt-4o", "run mention"]
    assert not any(span.status.message or span.events for span in receiver.spans)


async def test_none_is_sent_at_a_share_of_nothing(team, monitored, receiver):
    async with monitored(**receiver.env, TAGMATE_TRACES="on", TAGMATE_TRACES_SHARE="0"):
        await team.ask("Hello")
    assert not receiver.spans


async def test_a_receiver_that_is_away_stops_no_answer(team, monitored):
    away = f"http://127.0.0.1:{free_port()}"
    async with monitored(TAGMATE_TRACES="on", OTEL_EXPORTER_OTLP_ENDPOINT=away):
        assert (await team.ask("Hello")).text == "Done."
