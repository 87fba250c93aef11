import pytest

from tagmate.testing.contract import Contract
from tests.fakes.teams import BOB
from tests.fakes.teams.driver import TeamsDriver
from tests.fakes.teams.tenant import BOT


class TestTeams(Contract):
    @pytest.fixture
    async def driver(self):
        async with TeamsDriver() as driver:
            yield driver

    async def test_a_group_chat_is_one_conversation(self, rig, driver):
        teams = driver.teams
        chat = teams.add_chat("groupChat")
        answer = await rig.ask(chat.id, "the door is blue")
        quote = {"messageId": answer.id, "senderId": BOT["id"]}
        await teams.say(chat, BOB, "just talk")
        said = await teams.say(
            chat, BOB, "REQ-2", entities=[{"type": "quotedReply", "quotedReply": quote}]
        )
        await rig.answered(chat.id, "ANS-2")
        assert await teams.post(teams.activity(chat, BOB, id=said.id, **said.activity)) == 200
        await rig.idle()
        assert len(chat.ours) == len(rig.model.prompts) == 2
        assert "the door is blue" in rig.model.prompts[-1]
