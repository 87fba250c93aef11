import json
import shutil
from pathlib import Path

import pytest

from tagmate.importers import stream
from tests.importers.samples import START, chat, discord, guild_channel, telegram


async def test_telegram_text_files_and_topics(bring, folder, stored):
    pieces = [
        "See ",
        {"type": "text_link", "text": "this", "href": "https://example.com"},
        {"type": "bold", "text": " now "},
        {"type": "mention_name", "text": "Bo", "user_id": 7},
    ]
    absent = "(File not included. Change data exporting settings to download.)"
    export = chat(
        telegram(1, pieces),
        {"id": 2, "type": "service", "action": "topic_created", "title": "Billing", "text": ""},
        telegram(3, "in the topic", reply_to_message_id=2),
        telegram(4, "a reply there", reply_to_message_id=3),
        telegram(5, "a plain reply", reply_to_message_id=1, **{"from": None}),
        telegram(6, "their words", forwarded_from="News"),
        telegram(7, "", file=absent, file_name="plan.pdf"),
    )
    report = await bring("telegram", folder({"result.json": export}))
    assert stored("key", "thread", "author_name", "text") == [
        ("1", "", "Ana", "See [this](https://example.com) now <@7|Bo>"),
        ("3", "2", "Ana", "in the topic"),
        ("4", "2", "Ana", "a reply there"),
        ("5", "", "Deleted account", "a plain reply"),
        ("6", "", "Ana", "> Forwarded from News:\n> their words"),
        ("7", "", "Ana", ""),
    ]
    assert set(stored("workspace", "channel", "kind")) == {("", "-1001234567890", "private")}
    assert json.loads(stored("files")[-1])[0]["name"] == "plan.pdf" and not report.problems


async def test_a_telegram_account_keeps_personal_chats_from_the_bots_own(bring, folder, stored):
    chats = [
        chat(telegram(1, "a"), kind="public_supergroup", key=987654321),
        chat(telegram(2, "b"), kind="private_group", key=555),
        chat(telegram(3, "c"), kind="personal_chat", key=77),
        chat(telegram(4, "d"), kind="bot_chat", key=123456),
    ]
    files = {
        "result.json": {"about": "", "contacts": {"list": [{}]}, "chats": {"list": chats}},
        "chats/chat_1/files/result.json": chat(telegram(5, "sent as an attachment")),
    }
    await bring("telegram", folder(files), TELEGRAM_BOT_TOKEN="123456:abc")
    assert stored("channel", "kind") == [
        ("-1000987654321", "public"),
        ("-555", "private"),
        ("export-77", "dm"),
        ("42", "dm"),
    ]


async def test_two_members_exports_of_a_small_telegram_group_agree(bring, folder, stored):
    for first_id in (1, 2):  # Each account numbers the messages for itself.
        texts = enumerate(["one", "two"], first_id)
        messages = [telegram(n, text, date_unixtime=str(START)) for n, text in texts]
        await bring("telegram", folder({"result.json": chat(*messages, kind="private_group")}))
    assert stored("text") == ["one", "two"]
    assert not any(key.isdecimal() for key in stored("key"))  # The bot's own ids stay free.


async def test_one_bad_telegram_entry_costs_only_itself(bring, folder, stored):
    chats = [chat(telegram(1, "a", date_unixtime=None), telegram(2, "b")), chat(telegram(3, "c"))]
    report = await bring("telegram", folder({"result.json": {"chats": {"list": chats}}}))
    assert stored("text") == ["b", "c"]
    assert "entry 1 has no readable date_unixtime" in report.problems[0]


async def test_discord_threads_join_their_channel_unless_private(bring, folder, stored):
    parent = {"categoryId": "500", "category": "ops"}
    files = {
        "a.json": guild_channel(discord(1, "root"), discord(2, "hi", type="GuildMemberJoin")),
        "b.json": guild_channel(discord(3, "reply"), id="1", type="GuildPublicThread", **parent),
        "c.json": guild_channel(discord(4, "secret"), id="8", type="GuildPrivateThread", **parent),
        "d.json": guild_channel(discord(5, "psst"), guild="0", id="9", type="DirectTextChat"),
        "a.json_Files/x.json": guild_channel(discord(6, "sent as an attachment")),
        "0 damaged.json": '{"guild": {',
    }
    root = folder(files)
    report = await bring("discord", root)
    assert stored("workspace", "channel", "kind", "key", "thread", "text") == [
        ("900", "500", "private", "1", "1", "root"),
        ("900", "500", "private", "3", "1", "reply"),
        ("900", "8", "private", "4", "4", "secret"),
        ("", "9", "dm", "5", "", "psst"),
    ]
    assert [problem.partition(":")[0] for problem in report.problems] == ["0 damaged.json"]
    assert (await bring("discord", root)).added == 0


async def test_discord_content(bring, folder, stored):
    embeds = [{"title": "Disk full", "fields": [{"name": "Host", "value": "db1"}]}]
    export = guild_channel(
        discord(1, "<@!7> look", mentions=[{"id": "7", "name": "bo"}], embeds=embeds),
        discord(2, "", embeds=embeds, author={"id": "9", "name": "Alerts", "isBot": True}),
        discord(3, "later", type="99", timestamp="2023-11-15T00:13:23.5+02:00"),
    )
    await bring("discord", folder({"a.json": export}) / "a.json")
    assert stored("at", "text") == [
        (START + 1, "<@7|bo> look"),
        (START + 2, "> Disk full\n> Host: db1"),
        (START + 3.5, "later"),
    ]


def backwards(value):
    if isinstance(value, dict):
        return {key: backwards(value[key]) for key in reversed(value)}
    return list(map(backwards, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("order", [lambda export: json.dumps(export, sort_keys=True), backwards])
async def test_the_order_of_keys_makes_no_difference(bring, folder, stored, monkeypatch, order):
    monkeypatch.setattr(stream, "CHUNK", 7)
    nameless = {"type": "saved_messages", "id": 42, "messages": [telegram(3, "c")]}
    chats = [chat(telegram(1, "é"), key=1), chat(key=2), chat(telegram(2, "b"), key=3), nameless]
    exports = [
        ("telegram", {"about": "", "chats": {"list": chats}}),
        ("telegram", chat(telegram(4, "d"), kind="private_group", key=555)),
        ("discord", guild_channel(discord(5, "e"))),
    ]
    for source, export in exports:
        packed = shutil.make_archive(root := folder({"result.json": order(export)}), "zip", root)
        assert not (await bring(source, Path(packed))).problems
    assert stored("channel", "text") == [
        ("-1000000000001", "é"),
        ("-1000000000003", "b"),
        ("export-42", "c"),
        ("-555", "d"),
        ("500", "e"),
    ]


async def test_a_sorted_export_keeps_its_name_or_says_where_it_is_cut(team, bring, folder):
    whole = json.dumps(chat(telegram(1, "a")), sort_keys=True)
    report = await bring("telegram", folder({"result.json": whole[:-40]}))
    assert "cut short" in report.problems[0] and not report.added
    await bring("telegram", folder({"result.json": whole}))
    assert team.rows("SELECT name FROM channels") == [{"name": "Ops"}]
