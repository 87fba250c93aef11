"""Buttons, commands, and who may use them."""

import asyncio
from typing import Literal

import pytest

from tagmate.testing.contract.base import Base, Probe, needs
from tagmate.testing.driver import Driver
from tagmate.testing.model import Reply
from tagmate.testing.rig import Rig


class Controls(Base):
    @pytest.mark.parametrize("by", ["button", "word"])
    async def test_stop(self, rig: Rig, driver: Driver, group: str, by: str) -> None:
        rig.model.script = [Reply("Let me think about it", hold=asyncio.Event())]
        await driver.say(group, "alice", "go", mention=True)
        draft = await rig.shown(group, "Let me think", "Stop")
        if by == "button":
            await driver.click("bob", draft, "Stop")
        else:
            await driver.say(group, "bob", "stop", after=draft)
        notice = await rig.answered(group, "Stopped by")
        await rig.until(lambda: not rig.model.active)
        assert "Bob" in notice.text and not notice.buttons and len(rig.seen(group)) == 1

    async def test_retry(self, rig: Rig, driver: Driver, group: str) -> None:
        rig.model.script = [Reply(status=400)]
        await driver.say(group, "alice", "REQ-1", mention=True)
        await driver.click("alice", await rig.shown(group, button="Retry"), "Retry")
        await rig.answered(group, "ANS-1")
        assert [list(seen.buttons) for seen in rig.seen(group)] == [[], []]

    async def test_only_the_asker_sees_and_approves_a_call(
        self, rig: Rig, driver: Driver, group: str, probe: Probe
    ) -> None:
        private = "private_notes" not in driver.lacks
        review = "Review" if private else "Review here"
        rig.model.script = [Reply(call=("pay", {"amount": 73519}))]
        await driver.say(group, "alice", "REQ-1", mention=True)
        notice = await rig.shown(group, button=review)
        await driver.click("bob", notice, review)
        await rig.shown(group, "not yours to approve")
        assert all(s.only_for == "alice" for s in driver.seen(group) if "73519" in s.text)
        await driver.click("alice", notice, review)
        prompt = await rig.shown(group, "73519", "Allow once")
        assert prompt.only_for == ("alice" if private else None) and not probe.paid
        await driver.click("alice", prompt, "Allow once")
        await rig.answered(group, "ANS-1")
        assert probe.paid == [73519]

    async def test_a_call_can_be_denied_in_a_direct_chat(
        self, rig: Rig, driver: Driver, probe: Probe
    ) -> None:
        dm = await rig.chat("dm")
        rig.model.script = [Reply(call=("pay", {"amount": 73519}))]
        await driver.say(dm, "alice", "REQ-1")
        await driver.click("alice", await rig.shown(dm, "73519", "Deny"), "Deny")
        await rig.answered(dm, "ANS-1")
        assert not probe.paid and "denied" in rig.model.prompts[-1]

    async def test_a_command_needs_no_model(self, rig: Rig, driver: Driver, group: str) -> None:
        await driver.say(group, "bob", "help", mention=True)
        await rig.answered(group, "unmute")
        assert not rig.model.prompts

    async def test_admins_come_from_its_own_roles(
        self, rig: Rig, driver: Driver, group: str
    ) -> None:
        await driver.say(group, "bob", "tools deny pay", mention=True)
        await rig.answered(group, "Only a channel admin")
        assert not list(rig.data_dir.glob("channels/*/tools.toml"))
        needs(driver, "admins")
        await driver.say(group, "admin", "tools deny pay", mention=True)
        [policy] = await rig.until(lambda: list(rig.data_dir.glob("channels/*/tools.toml")))
        assert 'pay = "deny"' in policy.read_text()

    @pytest.mark.parametrize("kind", ["group", "dm"])
    async def test_strangers_get_nothing_but_one_code(
        self, rig: Rig, driver: Driver, kind: Literal["group", "dm"]
    ) -> None:
        needs(driver, "strangers")
        chat = await driver.new_chat(kind)
        for mention in (False, True, True):
            await driver.say(chat, "alice", "ostrich REQ-1", mention=mention and kind == "group")
        notice = await rig.shown(chat, "channels allow")
        await rig.ask(await rig.chat())  # By now, it has heard all three.
        assert len(driver.seen(chat)) == len(rig.model.prompts) == 1
        kept = (path.read_bytes() for path in rig.data_dir.rglob("*") if path.is_file())
        assert not any(b"ostrich" in content for content in await asyncio.to_thread(list, kept))
        await rig.pair(notice)
        await rig.ask(chat, mention=kind == "group")
        assert len(rig.model.prompts) == 2
