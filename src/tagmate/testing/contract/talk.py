"""Hearing and answering."""

import asyncio
import re
import time

from tagmate.testing.contract.base import REPORT, Base, Probe, needs
from tagmate.testing.driver import Driver
from tagmate.testing.model import Reply
from tagmate.testing.rig import QUICK, Rig


class Talk(Base):
    async def test_a_mention_is_answered_once_in_a_conversation_of_its_own(
        self, rig: Rig, driver: Driver, group: str
    ) -> None:
        first = await driver.say(group, "alice", "Grüße 🎉 REQ-1", mention=True)
        second = await driver.say(group, "bob", "REQ-2", mention=True)
        answers = [await rig.answered(group, f"ANS-{n}") for n in (1, 2)]
        assert [answer.under for answer in answers] == [first, second]
        assert len(rig.seen(group)) == len(rig.model.prompts) == 2
        assert not any(seen.buttons for seen in rig.seen(group))
        assert any("Grüße 🎉" in prompt and "Alice" in prompt for prompt in rig.model.prompts)

    async def test_a_direct_chat_needs_no_mention_and_stays_out_of_groups(
        self, rig: Rig, group: str
    ) -> None:
        dm = await rig.chat("dm")
        await rig.ask(dm, "my salary is secret", mention=False)
        await rig.ask(dm, mention=False)
        assert "salary" in rig.model.prompts[-1]
        await rig.ask(group)
        assert "salary" not in rig.model.prompts[-1]

    async def test_a_follow_up_needs_no_mention(self, rig: Rig, group: str) -> None:
        answer = await rig.ask(group, "the door is blue")
        again = await rig.ask(group, who="bob", after=answer, mention=False)
        assert again.under == answer.under
        assert "the door is blue" in rig.model.prompts[-1]

    async def test_it_hears_the_whole_chat_and_keeps_out_of_it(
        self, rig: Rig, driver: Driver, group: str
    ) -> None:
        await rig.ask(group)
        await driver.say(group, "bob", "lunch is at noon")
        await rig.until(lambda: rig.stored("lunch is at noon"))
        await rig.ask(group)
        assert "lunch is at noon" in rig.model.prompts[-1]
        assert len(rig.model.prompts) == len(rig.seen(group)) == 2

    async def test_an_edit_replaces_what_it_heard(
        self, rig: Rig, driver: Driver, group: str
    ) -> None:
        said = await driver.say(group, "bob", "we ship on Monday")
        await driver.edit(group, said, "we ship on Thursday")
        await rig.until(lambda: rig.stored("ship on Thursday"))
        await rig.ask(group)
        assert "ship on Thursday" in rig.model.prompts[-1]
        assert not rig.stored("ship on Monday")

    async def test_a_deletion_is_honoured(self, rig: Rig, driver: Driver, group: str) -> None:
        needs(driver, "deletions")
        said = await driver.say(group, "bob", "the vault is behind the piano")
        await rig.until(lambda: rig.stored("piano"))
        await driver.delete(group, said)
        await rig.until(lambda: not rig.stored("piano"))
        await rig.ask(group)
        assert "piano" not in rig.model.prompts[-1]

    async def test_a_reaction_is_reported(
        self, rig: Rig, driver: Driver, group: str, probe: Probe
    ) -> None:
        needs(driver, "reactions")
        answer = await rig.ask(group)
        await driver.thumb_up("bob", answer)
        [reaction] = await rig.until(lambda: probe.reactions)
        assert (reaction.emoji, reaction.added, reaction.message_id) == ("+1", True, answer.id)

    async def test_a_slow_answer_grows_in_place_at_a_measured_pace(
        self, rig: Rig, driver: Driver, group: str
    ) -> None:
        hold, text = asyncio.Event(), " ".join(f"w{n}" for n in range(200))
        rig.model.script = [Reply(f"{text} end", seconds=1, pieces=200, hold=hold)]
        began, versions = time.monotonic(), set[str]()

        def nearly_whole() -> bool:
            versions.update(seen.text for seen in rig.seen(group))
            return any("w199" in version for version in versions)

        await driver.say(group, "alice", "count", mention=True)
        await rig.until(nearly_whole)
        assert len(versions) <= 2 + (time.monotonic() - began) / QUICK["edit_every"]
        [draft] = rig.seen(group)
        hold.set()
        answer = await rig.answered(group, f"{text} end")
        assert [seen.id for seen in rig.seen(group)] == [draft.id] and not answer.buttons

    async def test_steps_show_while_it_works(self, rig: Rig, driver: Driver, group: str) -> None:
        rig.model.script = [Reply(call=("report", {})), Reply(hold=asyncio.Event())]
        await driver.say(group, "alice", "report", mention=True)
        assert "Stop" in (await rig.shown(group, "Writing the report")).buttons

    async def test_a_long_answer_arrives_whole_and_in_order(
        self, rig: Rig, driver: Driver, group: str
    ) -> None:
        prose = "\n\n".join(f"Part n{n} of it 🎉, where a < b & c. " * 2 for n in range(150))
        code = "\n".join(f"print('n{n}' * 2, '<b>')" for n in range(150, 300))
        rig.model.script = [Reply(f"{prose}\n\n```python\n{code}\n```\n\nThe end.")]
        await driver.say(group, "alice", "write", mention=True)
        await rig.answered(group, "The end.")
        whole = "\n".join(seen.text for seen in rig.seen(group))
        expected = [n for n in range(300) for _ in range(2 if n < 150 else 1)]
        assert [int(n) for n in re.findall(r"\bn([0-9]+)\b", whole)] == expected

    async def test_a_table_is_readable(self, rig: Rig, driver: Driver, group: str) -> None:
        rig.model.script = [Reply("| City | Staff |\n|---|---|\n| Oslo | 12 |\n| Lima | 7 |")]
        await driver.say(group, "alice", "table", mention=True)
        answer = await rig.answered(group, "Lima")
        assert re.search(r"City\W+Staff\W+Oslo\W+12\W+Lima\W+7", answer.text)
        assert not re.search(r"\| *-{3}", answer.text)

    async def test_an_answer_pings_no_crowd(self, rig: Rig, driver: Driver, group: str) -> None:
        rig.model.script = [Reply("@everyone @here @channel <!channel> <!here> <@&1> Ahem.")]
        await driver.say(group, "alice", "shout", mention=True)
        assert not (await rig.answered(group, "Ahem.")).pings_all

    async def test_files_pass_both_ways(self, rig: Rig, driver: Driver) -> None:
        chat = await rig.chat("dm" if "group_files" in driver.lacks else "group")
        rig.model.script = [Reply(call=("report", {}))]
        await rig.ask(chat, files={"notes.txt": "The café shuts at six.".encode()})
        assert "café shuts at six" in rig.model.prompts[0]
        shared = await rig.until(lambda: [seen.files for seen in rig.seen(chat) if seen.files])
        assert shared == [{"report.csv": REPORT}]
