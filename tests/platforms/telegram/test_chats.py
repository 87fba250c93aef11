"""What is particular to Telegram, with a whole Tagmate behind it."""

import asyncio
from itertools import pairwise
from types import SimpleNamespace

import pytest

from tagmate.core.chat import Channel
from tagmate.delivery import pace
from tagmate.testing.model import Reply
from tests.fakes.telegram import ALICE, BOB


async def paired(rig, telegram, *args, **how):
    chat = telegram.add_chat(*args, **how)
    telegram.say(chat, ALICE, "/help")
    await rig.pair(await rig.shown(str(chat), "channels allow"))
    return chat


async def test_each_topic_is_a_conversation(rig, telegram):
    forum = await paired(rig, telegram, is_forum=True)
    plans, food = telegram.add_topic(forum, "Plans"), telegram.add_topic(forum, "Food")
    rig.model.script = [Reply("Thinking hard", hold=asyncio.Event())]
    telegram.say(forum, ALICE, "/ask plan", topic=plans)
    await rig.shown(str(forum), "Thinking", "Stop")
    telegram.say(forum, BOB, "/ask REQ-1", topic=food)
    answer = await rig.shown(str(forum), "ANS-1")
    telegram.say(forum, BOB, "talk among ourselves", topic=food)
    telegram.say(forum, BOB, "REQ-2", reply_to=int(answer.id))
    telegram.say(forum, BOB, "/stop", topic=plans)
    await rig.answered(str(forum), "ANS-2")
    assert [int(seen.under) for seen in rig.seen(str(forum))] == [plans, food, food]
    assert len(rig.model.prompts) == 3


async def test_an_answer_replies_to_whoever_asked_last(rig, telegram, driver):
    chat = await rig.chat()
    answer = await rig.ask(chat)
    again = await rig.ask(chat, who="bob", after=answer, mention=False)
    assert again.raw["reply_to_message"]["from"]["id"] == BOB
    await rig.stop()
    await rig.start()
    await rig.ask(chat, who="bob", after=again, mention=False)
    assert len(rig.rows("SELECT DISTINCT conversation_id FROM runs WHERE kind != 'curation'")) == 1


async def test_in_privacy_mode_commands_replies_and_approvals_work(rig, telegram, driver):
    group = await paired(rig, telegram, bot="member")
    chat = str(group)
    telegram.say(group, BOB, "/status")  # It is not in the menu.
    await rig.answered(chat, "Tokens today")
    await driver.say(chat, "admin", "/tools ask search_channel_history")
    await rig.answered(chat, "search_channel_history")
    rig.model.script = [Reply(call=("search_channel_history", {"query": "walrus"}))]
    unheard = telegram.say(group, BOB, "the door is blue")
    telegram.say(group, ALICE, "/ask REQ-1", reply_to=unheard)
    await driver.click("alice", await rig.shown(chat, button="Review"), "Review")
    prompt = await rig.shown(chat, "walrus", "Allow once")
    await driver.click("alice", prompt, "Allow once")
    await rig.ask(chat, after=await rig.answered(chat, "ANS-1"), mention=False)
    assert prompt.only_for == "alice" and "the door is blue" in rig.model.prompts[0]
    assert {"ask", "stop", "help", "memory"} <= {entry["command"] for entry in telegram.menu}


async def test_an_album_is_one_request_and_keeps_its_files_when_edited(rig, telegram):
    group = await paired(rig, telegram)
    said = telegram.say(group, ALICE, "/ask REQ-1", {"a.txt": b"apples", "b.txt": b"pears"})
    await rig.answered(str(group), "ANS-1")
    [prompt] = rig.model.prompts
    assert "apples" in prompt and "pears" in prompt
    telegram.edit(group, said, "two fruits")
    await rig.until(lambda: rig.stored("two fruits"))
    [(files,)] = rig.rows("SELECT files FROM messages WHERE text = 'two fruits'")
    assert "a.txt" in files and "b.txt" in files


@pytest.mark.parametrize("reported", [True, False])
async def test_a_group_that_becomes_a_supergroup_keeps_everything(rig, telegram, driver, reported):
    old = await paired(rig, telegram, "group")
    await driver.say(str(old), "admin", "/tools deny search_channel_history")
    await rig.answered(str(old), "search_channel_history")
    hold = asyncio.Event()
    rig.model.script = [Reply("It is a long story", hold=hold)]
    telegram.say(old, BOB, "/ask is the door blue?")
    await rig.shown(str(old), "It is a long", "Stop")
    new = telegram.migrate(old)
    if not reported:
        telegram.updates.clear()
    hold.set()
    await rig.answered(str(new), "It is a long story")
    for _ in range(4):  # Its messages now have the numbers that the old ones had.
        await rig.ask(str(new))
    assert "is the door blue?" in rig.model.prompts[-1]
    assert rig.rows("SELECT key FROM channels") == [(str(new),)]
    [policy] = rig.data_dir.glob("channels/telegram*/tools.toml")
    assert policy.parent.name == f"telegram-{new}"


async def test_a_lost_response_loses_no_answer_and_the_token_is_kept_nowhere(rig, telegram):
    group = await paired(rig, telegram)
    telegram.fail("sendMessage", "drop")
    await rig.ask(str(group), f"is {telegram.token} yours?", files={"a.txt": b"a"})
    secret = telegram.token.partition(":")[2]
    kept = (path.read_bytes() for path in rig.data_dir.rglob("*") if path.is_file())
    assert not any(secret.encode() in content for content in await asyncio.to_thread(list, kept))
    assert secret not in str(rig.model.prompts)


def test_progress_leaves_a_quarter_of_a_groups_minute_to_answers(adapter, monkeypatch):
    now = 0
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: now))
    paced, shown = pace.Pace(adapter), []
    busy, other = Channel("telegram", "", "-1"), Channel("telegram", "", "-2")
    while (now := now + adapter.limits.edit_every) < 300:
        if paced.has_room(busy):
            paced.used(busy)
            shown.append(now)
    assert max(sum(start <= at <= start + 60 for at in shown) for start in shown) <= 15
    assert max(b - a for a, b in pairwise(shown)) <= 6
    paced.pause("edit", 30, busy)
    assert paced.has_room(other) and paced.spare("edit") and not paced.has_room(busy)
