from tests.fakes.model import Reply
from tests.fakes.slack import GENERAL


async def search(team, **arguments):
    team.model.script = [Reply(calls=[("search_channel_history", arguments)]), "Done."]
    await team.ask(f"look up {arguments.get('query', 'that')}")
    return team.results[-1]


async def test_a_hit_has_speaker_time_and_link_and_the_question_is_no_hit(team):
    await team.start()
    ts = await team.say("We chose Postgres for billing")
    found = await search(team, query="postgres")
    assert f"/archives/{GENERAL}/p{ts.replace('.', '')}" in found
    assert "Alice" in found and "We chose Postgres for billing" in found
    assert "look up" not in found
