from tests.fakes.model import Reply
from tests.fakes.slack import DM, GENERAL, RANDOM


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


async def test_a_hit_opens_into_its_thread(team):
    await team.start()
    root = await team.say("Which database?")
    await team.say("Lunch is here")
    answer = await team.say("Postgres", thread=root)
    await team.say("Agreed", thread=root)
    opened = await search(team, around=answer)
    assert opened.index("Which database?") < opened.index("Postgres") < opened.index("Agreed")
    assert "Lunch" not in opened


async def test_other_channels_and_direct_messages_can_be_neither_found_nor_opened(team):
    await team.start()
    elsewhere = await team.say("The merger is with Initech", channel=RANDOM)
    await team.say("The merger is with Initech", channel=DM)
    assert "Initech" not in await search(team, query="merger")
    assert "no message with that id" in await search(team, around=elsewhere)


async def test_a_deleted_message_leaves_the_index_and_the_results_that_quoted_it(team):
    await team.start()
    ts = await team.say("The door code is swordfish")
    assert "swordfish" in await search(team, query="door code")
    quoted = "SELECT 1 FROM entries WHERE body LIKE '%swordfish%'"
    assert team.rows(quoted)
    await team.slack.delete(GENERAL, ts)
    await team.until(lambda: not team.rows(quoted))
    assert "swordfish" not in await search(team, query="door code")
