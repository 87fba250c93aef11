"""Nothing is lost or said twice, whatever goes wrong on the way."""

from tagmate.testing.contract.base import Base, needs
from tagmate.testing.driver import Driver
from tagmate.testing.rig import Rig


class Recovery(Base):
    async def test_an_answer_waits_out_a_rate_limit(
        self, rig: Rig, driver: Driver, group: str
    ) -> None:
        driver.trouble("limited")
        await rig.ask(group)
        assert len(rig.seen(group)) == 1

    async def test_a_lost_response_repeats_nothing(
        self, rig: Rig, driver: Driver, group: str
    ) -> None:
        needs(driver, "lookup")
        driver.trouble("lost")
        await rig.ask(group)
        assert len(rig.seen(group)) == 1

    async def test_an_end_between_posting_and_noting_it_repeats_nothing(
        self, rig: Rig, driver: Driver, group: str
    ) -> None:
        needs(driver, "lookup")
        driver.trouble("hung")
        await driver.say(group, "alice", "REQ-1", mention=True)
        await rig.until(lambda: rig.seen(group))
        await rig.stop()
        await rig.start()
        await rig.answered(group, "ANS-1")
        assert len(rig.seen(group)) == 1

    async def test_what_was_said_while_it_was_down_is_answered_once(
        self, rig: Rig, driver: Driver, group: str
    ) -> None:
        needs(driver, "catch_up")
        dm = await rig.chat("dm")
        answer = await rig.ask(group)
        await rig.ask(dm, mention=False)
        await rig.stop()
        await driver.say(group, "bob", "REQ-1", after=answer)
        await driver.say(group, "bob", "REQ-2", mention=True)
        await driver.say(dm, "alice", "REQ-3")
        await rig.start()
        for chat, number in ((group, 1), (group, 2), (dm, 3)):
            await rig.answered(chat, f"ANS-{number}.")
        assert (len(rig.seen(group)), len(rig.seen(dm))) == (3, 2)
