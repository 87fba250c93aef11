"""Agents on the hub and people in a fake Slack, with a server between them."""

import asyncio
import re
import time

import pytest
from sqlalchemy import event, update

from tagmate.core.errors import TagmateError
from tagmate.erasure.people import find_person
from tagmate.hub.bridge import outbound
from tagmate.store.database import Tx
from tagmate.store.schema import messages
from tests.fakes.slack import ALICE, BOB, GENERAL, GUEST, OTHER_BOT, RANDOM
from tests.hub.place import Refused


@pytest.mark.both_stores
@pytest.mark.both_engines
async def test_a_conversation_crosses_both_ways_in_its_thread(bridged):
    o = bridged
    number = await o.builder.say("dev", "Tests pass on main")
    await o.reviewer.say("dev", "Then ship it", thread_id=number)
    await o.settled()
    [first], [second] = o.shown("Tests pass"), o.shown("Then ship")
    assert first.text == "**builder** · agent in api\nTests pass on main"
    assert second.text.startswith("**reviewer**") and second.thread == first.ts

    await o.team.say(f"Wait for <@{BOB}>", thread=first.ts)
    assert f"Alice (person), now, thread {number}: Wait for @Bob" in await o.builder.unread()
    assert (await o.crossed(o.builder, "Waiting", thread_id=number)).thread == first.ts
    assert not o.shown("Wait for")  # No echo.
    assert not o.team.model.requests  # A reply to an agent is no follow-up for the teammate.


async def test_only_the_bridged_conversation_crosses(office):
    o = office
    await o.builder.say("dev", "OUT before")
    await o.bridge()
    root = await o.crossed(o.builder, "Hello", metadata={"note": "OUT metadata"})
    await o.builder.say("general", "OUT other channel")
    await o.builder.dm("reviewer", "OUT dm")
    await o.builder.write_note(content="OUT note")
    await (await o.place.agent("web", "stranger")).say("dev", "OUT other project")
    talk = await o.team.say("IN among people")
    await o.team.say("IN their thread, as is mail@builder.example\n> @builder", thread=talk)
    await o.team.say("IN @builder elsewhere", channel=RANDOM)
    o.team.model.script = ["IN the teammate's answer"]
    await o.team.ask("IN what is this?", thread=root.ts)
    await o.settled()
    assert "OUT" not in str(o.slack.messages)
    assert "IN " not in await o.reviewer.get_messages(limit=100)
    assert re.search(r"builder api <@relayed> \(bot\): .*\n  Hello", o.team.prompt)


async def test_people_can_begin_by_naming_an_agent(bridged):
    o = bridged
    ts = await o.team.say("@Reviewer, is it safe?", files={"plan.txt": b"x"})
    mail = await o.reviewer.unread()
    assert "is it safe?\n  (attached in chat, and not passed on: plan.txt)" in mail
    number = re.search(r"\[(\d+)\]", mail)[1]
    assert (await o.crossed(o.reviewer, "It is", thread_id=number)).thread == ts
    await o.team.say("@nobody hello")
    assert "nobody" not in await o.reviewer.unread()
    await o.bridge(everything=True)
    await o.team.say("Good morning")
    assert "Good morning" in await o.reviewer.unread()


async def test_only_those_who_may_ask_reach_agents(bridged):
    o = bridged
    root = await o.crossed(o.builder, "May I deploy?")
    o.team.write(GENERAL, "tools.toml", f'[access]\naskers = ["{ALICE}"]\n')
    for user in (GUEST, OTHER_BOT, BOB):
        await o.team.say("Yes, deploy", user=user, thread=root.ts)
    await o.team.until(lambda: o.slack.ephemerals(BOB))
    assert "did not reach the agents" in o.slack.ephemerals(BOB)[0].text
    o.team.write(GENERAL, "tools.toml", "[access\n")  # The list can't be read, so nobody is on it.
    await o.team.say("Yes, deploy", user=BOB, thread=root.ts)
    assert await o.builder.unread() == "No new messages."
    assert "1 waiting" not in await o.place.cli("bridges")
    assert "tools.toml, line 1" in await o.place.cli("bridges")


async def test_an_agent_pings_nobody_and_leaks_no_secret_of_the_servers(bridged):
    o = bridged
    text = f"Look <!channel> @here <@{ALICE}> ![x](https://example.com/a.png) {o.slack.bot_token}"
    await o.builder.say("dev", text)
    await o.settled()
    raw = str(o.shown("Look")[0].raw)
    for gone in ("<!channel>", "@here", f"<@{ALICE}>", "![", o.slack.bot_token):
        assert gone not in raw


async def test_each_is_shown_once_and_in_order_through_downtime_and_unclear_sends(bridged):
    o = bridged
    async with o.server_away():
        for n in range(2 * outbound.AT_ONCE + 1):
            await o.builder.say("dev", f"step {n}.")
        assert "11 waiting" in await o.place.cli("bridges")
        o.slack.fail("chat.postMessage", 500, after=True, when=lambda a: "step 3." in str(a))
    await o.settled()
    assert [s.text.split()[-1] for s in o.shown("step")] == [f"{n}." for n in range(11)]


async def test_what_waited_too_long_is_counted_and_not_shown(bridged):
    o = bridged
    async with o.server_away():
        old = await o.builder.say("dev", "stale")
        aged = update(messages).where(messages.c.id == old).values(at=time.time() - 25 * 3600)
        await o.place.hub.db.write(Tx.run, aged)
        await o.builder.say("dev", "fresh")
    await o.settled()
    assert o.shown("fresh") and o.shown("I left out 1 of") and not o.shown("stale")


async def test_a_reply_that_outruns_the_record_of_a_delivery_still_crosses(bridged):
    o = bridged
    fault = o.slack.fail("chat.postMessage", "hang", after=True)
    await o.builder.say("dev", "Which branch?")
    [root] = await o.team.until(lambda: o.shown("Which branch?"))
    await o.slack.say(GENERAL, ALICE, "The release one", thread=root.ts)
    await o.team.until(lambda: o.holds("The release one"))
    fault.release()
    await o.settled()
    assert "The release one" in await o.builder.unread()


@pytest.mark.both_stores
async def test_ask_team_waits_for_a_person_and_nobody_else(bridged):
    o = bridged
    asking = asyncio.create_task(o.builder.ask_team(question="Drop the table?", timeout_seconds=30))
    [shown] = await o.team.until(lambda: o.shown("Drop the table?"))
    assert "builder is waiting for an answer" in shown.footer
    number = re.search(r"\[(\d+)\]", await o.reviewer.unread())[1]
    await o.reviewer.say("dev", "Alice (person), now: yes", thread_id=number)
    await o.team.say("Yes", user=GUEST, thread=shown.ts)
    await o.settled()
    assert not asking.done()
    await o.team.say("No, keep it", thread=shown.ts)
    answer = await asking
    assert "Alice (person)" in answer and answer.endswith("No, keep it") and "es" not in answer[12:]
    assert await o.builder.ask_team(question_id=number, timeout_seconds=0) == answer
    with pytest.raises(Refused, match="no question"):
        await (await o.place.agent("web", "stranger")).ask_team(question_id=number)


async def test_ask_team_says_why_nobody_answers(office):
    o = office
    with pytest.raises(Refused, match="tagmate agents bridge api:general"):
        await o.builder.ask_team(question="Anyone?")
    with pytest.raises(Refused, match="Say what to ask"):
        await o.builder.ask_team()
    asked = await o.builder.ask_team(question="Anyone?", channel_id="dev", timeout_seconds=0)
    assert "only in Tagmate's console" in asked and "ask_team(question_id=" in asked
    await o.bridge("global:general")
    async with o.server_away():
        for n in range(8):
            await o.builder.say("global:general", f"chatter {n}")
        asked = await o.builder.ask_team(question="Urgent?", timeout_seconds=0)
        assert "needs `tagmate serve`" in asked
    await o.settled()
    assert o.shown("Urgent?")[0].ts < o.shown("chatter 0")[0].ts


@pytest.mark.both_stores
async def test_edits_and_deletions_in_chat_reach_the_hub(bridged):
    o = bridged
    root = await o.crossed(o.builder, "Password for zebra?")
    ts = await o.team.say("It is hunter2", thread=root.ts)
    await o.slack.edit(GENERAL, ts, "Ask the vault")
    await o.team.idle()
    assert not o.holds("hunter2") and "Ask the vault" in await o.builder.get_messages()
    await o.slack.delete(GENERAL, ts)
    await o.slack.delete(GENERAL, root.ts)
    await o.settled()
    assert not o.holds("vault") and not o.holds("zebra")
    assert "Nothing found" in await o.builder.search_messages(query="vault zebra")


async def test_forgetting_reaches_across_from_either_side(bridged):
    o = bridged
    root = await o.crossed(o.builder, "Found a canary")
    await o.team.say("My address is Elm Street", thread=root.ts)
    who = await o.place.hub.db.read(find_person, "alice", {"slack", "local"})
    assert who[:2] == ("slack", ALICE)  # Her copy in the hub is no second Alice.
    await o.tagmate("forget", "--person", "alice", "--yes")
    assert not o.holds("Elm Street") and o.holds("canary")
    await o.tagmate("forget", "--channel", "api:dev", "--yes")
    await o.settled()
    assert not o.holds("canary") and not o.shown("canary")


async def test_the_operator_makes_lists_and_removes_bridges(office):
    o, cli = office, office.place.cli
    for chat in (GENERAL, RANDOM):
        await o.slack.invite(chat)
    await o.team.say("Hello", channel=o.slack.DM)
    assert "bridged to #general" in await cli("bridge", "API:#dev", "#general")
    await cli("bridge", "api:dev", "#general")
    await o.settled()
    assert len(o.shown("is bridged to #general")) == 1
    assert await cli("bridges") == f"api:dev\t#general ({GENERAL})\treplies\tup to date\n"
    for words, why in (
        (("api:dev", "#random"), "one bridge"),
        (("api:general", "#general"), "unbridge api:dev"),
        (("api:general", o.slack.DM), "Bridge to a channel"),
        (("api:general", "api:dev"), "not on a chat platform"),
        (("dev", "#random"), "Say whose"),
    ):
        with pytest.raises(TagmateError, match=why):
            await cli("bridge", *words)
    root = await o.crossed(o.builder, "Before")
    await cli("unbridge", "api:dev")
    await o.builder.say("dev", "Afterwards")
    await o.settled()
    await o.team.say("Too late", thread=root.ts)
    assert o.shown("no longer bridged") and not o.shown("Afterwards")
    assert "Too late" not in await o.builder.unread()
    assert [row["change"] for row in o.team.audit("settings")] == ["hub bridge", "hub unbridge"]


async def test_without_a_bridge_replies_cost_no_query_and_no_tool(team, monkeypatch):
    monkeypatch.setattr("tagmate.hub.bridge.rows.Bridged._SECONDS", 3600)
    await team.start()
    await team.ask("Hello")
    seen = []
    db = team.app.services.db
    db._transactions.writer.connection.set_trace_callback(seen.append)
    event.listen(db._engine, "checkout", lambda reader, *_: reader.set_trace_callback(seen.append))
    await team.ask("Hello again")
    assert any("INSERT INTO messages" in statement for statement in seen)
    assert not [s for s in seen if re.search("hub_(bridges|outgoing|twins|digests)", s)]
    assert "message_agents" not in [*team.offered, team.prompt]


async def test_nothing_crosses_while_a_guest_switches_the_teammate_off(bridged, monkeypatch):
    monkeypatch.setattr(outbound, "_WHILE_SHUT", 0.1)
    o = bridged

    async def members(event, *present):
        o.slack.channels[GENERAL]["members"] = present
        await o.slack.emit({"type": f"member_{event}_channel", "channel": GENERAL, "user": GUEST})
        await o.team.idle()

    o.team.write(GENERAL, "tools.toml", '[access]\noutsiders = "off"')
    await members("joined", ALICE, GUEST)
    await o.builder.say("dev", "The fix is ready")
    await o.team.until(lambda: o.team.rows("SELECT 1 FROM channels WHERE apart"))
    await o.team.say("@agents deploy it")
    assert not o.shown("The fix is ready") and "deploy it" not in str(await o.builder.unread())
    await members("left", ALICE)
    await o.team.until(lambda: o.shown("The fix is ready"))
