import random

import pytest

from tagmate.core.chat import MENTION, Deletion, Message, Role
from tagmate.core.platform import Post
from tagmate.platforms import cache
from tagmate.platforms.slack import reading
from tests.fakes.slack import (
    ALICE,
    BOB,
    BOT,
    DM,
    GENERAL,
    GROUP_DM,
    OTHER_BOT,
    PRIVATE,
    RANDOM,
    SHARED,
    TEAM,
    UNJOINED,
)


def rich(text):
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [section]}


def section(text):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text}}


@pytest.mark.parametrize("agents", [False, True])
async def test_places_and_who_is_addressed(slack, heard, agents):
    root = await slack.say(GENERAL, ALICE, "root")
    await slack.mention(GENERAL, BOB, "reply", root, subtype="thread_broadcast")
    dm = await slack.say(DM, ALICE, "dm")
    await slack.say(DM, ALICE, "dm reply", dm)
    group = await slack.say(GROUP_DM, ALICE, "group", subtype="me_message")
    await slack.say(GENERAL, BOB, "joined", subtype="channel_join")
    found = {m.text: (m.place.channel.kind, m.place.thread, m.addressed) for m in await heard()}
    assert found == {
        "root": ("public", root, False),
        f"<@{BOT}|tagmate> reply": ("public", root, True),
        "dm": ("dm", dm if agents else "", True),
        "dm reply": ("dm", dm, True),
        "group": ("private", group, False),
    }


async def test_markup_becomes_markdown(slack, heard):
    text = (
        f"<@{BOB}> in <#{RANDOM}> <#{PRIVATE}|> <!here>: 1 &lt; 2 &amp;amp; "
        "<https://a.example/?a=1&amp;b=2|docs> <https://b.example> <mailto:a@b.example|a@b.example>"
    )
    await slack.say(GENERAL, ALICE, text, blocks=[rich("Slack's mirror of the text")])
    assert [m.text for m in await heard()] == [
        f"<@{BOB}|Bob> in #random #{PRIVATE} @here: 1 < 2 &amp; "
        "[docs](https://a.example/?a=1&b=2) https://b.example a@b.example"
    ]


async def test_a_mention_can_not_be_forged_or_forwarded(slack, heard):
    slack.people[BOB]["profile"]["display_name"] = f"x>\n<@{BOT}"
    file = slack.add_file("plan.txt", b"Plan")
    forward = {"is_share": True, "author_name": "Bob", "text": f"<@{BOT}> go", "files": [file]}
    await slack.say(GENERAL, BOB, f"&lt;@{BOT}&gt;")
    await slack.say(GENERAL, ALICE, "Look", attachments=[forward], type="app_mention")
    typed, forwarded = await heard()
    assert not (typed.addressed or forwarded.addressed or MENTION.search(typed.text))
    assert typed.author.name == f"x @{BOT}"
    assert forwarded.text == f"Look\n> Forwarded from Bob:\n> <@{BOT}|tagmate> go"
    assert [f.name for f in forwarded.files] == ["plan.txt"]


async def test_alerts_are_readable(slack, heard):
    table = {"type": "table", "rows": [[{"type": "raw_text", "text": "db1"}, rich("97%")]]}
    alert = {"title": "Disk", "fields": [{"title": "Level", "value": "high"}], "fallback": "no"}
    blocks = [section("Two\nlines"), table, rich("More")]
    await slack.say(GENERAL, OTHER_BOT, "Alert", blocks=blocks, attachments=[alert])
    await slack.say(GENERAL, OTHER_BOT, "*Same*", blocks=[rich("Same")])
    await slack.say(GENERAL, None, "Hook", subtype="bot_message", bot_id="B1", username="CI")
    assert [(m.author.name, m.author.role, m.text) for m in await heard()] == [
        (
            "Alerts",
            Role.BOT,
            "Alert\n> Two\n> lines\n> | db1 | 97% |\n> More\n> Disk\n> Level: high",
        ),
        ("Alerts", Role.BOT, "*Same*"),
        ("CI", Role.BOT, "Hook"),
    ]


async def test_half_an_emoji_does_not_lose_the_message(slack, adapter, heard):
    await slack.say(GENERAL, ALICE, "Grüße 🎉 \ud83d")
    again = [event async for event in adapter.catch_up(0, []) if isinstance(event, Message)]
    assert [m.text for m in await heard() + again] == ["Grüße 🎉 ?"] * 2


def test_size_and_nesting_are_bounded():
    deep = section("deep")
    for _ in range(5000):
        deep = {"type": "new_kind", "elements": [deep]}
    assert reading.markup({"blocks": [deep]}) == ""
    assert len(reading.markup({"blocks": [section("x" * 3000)] * 500})) < 21_000


async def test_edits_and_deletions(slack, heard):
    ts = await slack.say(GENERAL, ALICE, "one")
    reply = await slack.say(GENERAL, OTHER_BOT, "", ts, blocks=[section("Firing")])
    await heard()
    for preview in ({"from_url": "https://a.example"}, {"is_msg_unfurl": True}):
        await slack.edit(GENERAL, ts, attachments=[preview | {"text": "A preview"}])
    assert await heard() == []
    await slack.edit(GENERAL, ts, f"<@{BOT}>", attachments=[])
    await slack.edit(GENERAL, reply, blocks=[section("Resolved")])
    edit, update = await heard()
    assert (edit.id, edit.addressed, update.text) == (ts, True, "> Resolved")
    assert update.edited_at > edit.edited_at > edit.at
    await slack.delete(GENERAL, ts)  # This leaves a tombstone.
    await slack.delete(GENERAL, reply)
    assert await heard() == [Deletion(edit.place.channel, id) for id in (ts, reply)]


async def test_of_our_own_messages_only_deletions_count(adapter, heard, thread):
    ts = await adapter.send(thread, Post("Hi"), "k")
    await adapter.edit(thread, ts, Post("Hello"), "k")
    await adapter.delete(thread, ts)
    assert await heard() == [Deletion(thread.channel, ts)]


def grid(*teams, id="E1", **more):
    return {"team_id": "T2", "enterprise_user": {"enterprise_id": id, "teams": teams}, **more}


async def test_roles(slack, adapter, thread):
    slack.identity = {"enterprise_id": "E1"}
    cases = [
        ({}, Role.MEMBER),
        ({"is_admin": True}, Role.ADMIN),
        ({"is_owner": True}, Role.ADMIN),
        ({"is_ultra_restricted": True}, Role.GUEST),
        ({"is_bot": True}, Role.BOT),
        ({"is_admin": True, "deleted": True}, Role.OUTSIDER),
        ({"is_stranger": True}, Role.OUTSIDER),
        ({"team_id": "T2", "is_admin": True}, Role.OUTSIDER),
        (grid("T2", TEAM, is_admin=True), Role.MEMBER),
        (grid("T2"), Role.OUTSIDER),
        (grid(TEAM, id="E2"), Role.OUTSIDER),
    ]
    for n, (fields, role) in enumerate(cases):
        person = await adapter.person(thread.channel, slack.add_person(f"P{n}", **fields))
        assert person.role is role, fields
    assert (await adapter.person(thread.channel, "U0NOBODY")).role is Role.OUTSIDER
    assert (await adapter.person(thread.channel, ALICE)).timezone == "Europe/Berlin"


async def test_a_changed_role_counts_at_once(slack, heard):
    await slack.say(GENERAL, ALICE, "one")
    await heard()
    slack.people[ALICE]["is_restricted"] = True
    await slack.emit({"type": "user_change", "user": slack.people[ALICE]})
    await slack.say(GENERAL, ALICE, "two")
    assert [m.author.role for m in await heard()] == [Role.GUEST]


async def test_roles_expire_but_outlast_an_outage(slack, adapter, thread, monkeypatch):
    monkeypatch.setattr(cache, "FRESH_SECONDS", -1)
    await adapter.person(thread.channel, ALICE)
    slack.people[ALICE]["is_restricted"] = True
    assert (await adapter.person(thread.channel, ALICE)).role is Role.GUEST
    outage = slack.fail("users.info", 500)
    assert (await adapter.person(thread.channel, ALICE)).role is Role.GUEST
    assert outage.hits == 1


async def test_membership_and_changes_to_channels(slack, heard):
    async def channels():
        return [(e.place if isinstance(e, Message) else e).channel for e in await heard()]

    await slack.mention(UNJOINED, ALICE)
    assert [c.joined for c in await channels()] == [False]
    await slack.invite(UNJOINED)
    await slack.mention(UNJOINED, ALICE)
    assert [c.joined for c in await channels()] == [True, True]
    await slack.kick(PRIVATE)
    assert [c.joined for c in await channels()] == [False]
    await slack.say(SHARED, ALICE, "Hi")
    await slack.emit({"type": "channel_shared", "channel": UNJOINED})
    assert [c.shared for c in await channels()] == [True, True]
    slack.channels[UNJOINED]["name"] = "renamed"
    await slack.emit({"type": "channel_rename", "channel": {"id": UNJOINED, "name": "renamed"}})
    assert [c.name for c in await channels()] == ["renamed"]
    await slack.emit(
        {"type": "channel_id_changed", "old_channel_id": "G1", "new_channel_id": RANDOM}
    )
    assert [(u.old_id, u.channel.id) for u in await heard()] == [("G1", RANDOM)]


FIELDS = """text blocks attachments files elements rows fields accessory message previous_message
    edited user bot_id bot_profile username ts thread_ts deleted_ts event_ts id name size title url
    is_share is_msg_unfurl message_blocks user_id old_channel_id actions container value type"""
FIELDS = FIELDS.split()
WORDS = f"""{ALICE} {BOT} <@{BOB}> <@|> <#> <!> <a:|> &lt; 1.5 nan 1e999 ² text link button user
    emoji rich_text rich_text_list table context image tombstone"""
KINDS = "message message app_mention agent_session_stopped member_left_channel channel_id_changed"
SUBTYPES = ["", "", "message_changed", "message_deleted", "bot_message", "file_share", [], None]


def anything(rng, depth):
    roll = rng.random() if depth else 1
    if roll < 0.35:
        return {key: anything(rng, depth - 1) for key in rng.sample(FIELDS, 8)}
    if roll < 0.6:
        return [anything(rng, depth - 1) for _ in range(rng.randrange(3))]
    return rng.choice([*WORDS.split(), None, True, 7, "", [], {}])


async def test_no_shape_of_event_is_left_unacknowledged(slack, inbox, heard):
    rng = random.Random(1)
    slack.rates.time_scale = 1e-6  # So many changes to one channel would meet the rate limit.
    slack.fail("users.info", "user_not_found", times=None)
    for n in range(600):
        noise = {key: anything(rng, 3) for key in rng.sample(FIELDS, 10)}
        event = {"user": ALICE, "ts": f"{n + 1}.1"} | noise | {"channel": GENERAL}
        if n % 10 == 0:
            await slack.socket.send("interactive", event | {"type": "block_actions"})
        else:
            kind = rng.choice([*KINDS.split(), "user_change"])
            await slack.emit(event | {"type": kind, "subtype": rng.choice(SUBTYPES)})
    messages = [event for event in await heard() if isinstance(event, Message)]
    assert inbox.states == ["connected"]
    assert len(messages) > 50
    assert all(isinstance(m.text, str) and 0 < m.at < 1000 for m in messages)
