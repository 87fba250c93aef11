import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.core.chat import ChannelUpdate, Click, Message, Reaction, Role
from tagmate.platforms.teams import ADAPTER, reading
from tests.fakes.teams import ADMIN, ALICE, APP, BOB, GUEST, OUTSIDER
from tests.fakes.teams.tenant import BOT, CARD

ME = f"<@{APP}|Tagmate>"


async def test_roles(teams, bot, channel):
    channel.members += [GUEST, OUTSIDER]
    people = [(await bot.hears(channel, user)).author for user in (ALICE, ADMIN, GUEST, OUTSIDER)]
    assert [p.role for p in people] == [Role.MEMBER, Role.ADMIN, Role.GUEST, Role.OUTSIDER]
    assert (people[0].id, people[0].name, people[0].timezone) == (ALICE.oid, "Alice", "Europe/Oslo")
    private = teams.add_chat("channel", [BOB, ADMIN], membership="private")
    roles = [(await bot.hears(private, user)).author.role for user in (BOB, ADMIN, ALICE)]
    assert roles == [Role.ADMIN, Role.MEMBER, Role.OUTSIDER]


async def test_someone_who_was_removed_is_no_member_from_then_on(teams, bot, channel):
    where = (await bot.hears(channel, BOB)).place.channel
    assert await bot.adapter.has_member(where, BOB.oid)
    channel.members.remove(BOB)
    await teams.update(channel, membersRemoved=[BOB.account])
    assert not await bot.adapter.has_member(where, BOB.oid)


async def test_a_guest_is_noticed_on_joining(teams, bot, channel):
    where, teams.page_size = (await bot.hears(channel)).place.channel, 2
    assert not await bot.adapter.has_guests(where) and not await bot.adapter.has_guests(where)
    assert teams.count("members") == 2
    channel.members.append(GUEST)
    await teams.update(channel, membersAdded=[GUEST.account])
    assert await bot.adapter.has_guests(where)


async def test_audiences(teams, bot):
    teams.page_size = 1
    expected = [
        (teams.add_chat("channel"), "public", False),
        (teams.add_chat("channel", membership="private"), "private", False),
        (teams.add_chat("channel", membership="shared"), "private", True),
        (teams.add_chat("groupChat"), "private", False),
        (teams.add_chat("groupChat", [ALICE, BOB, OUTSIDER]), "private", True),
        (teams.personal(ALICE), "dm", False),
    ]
    for chat, *audience in expected:
        heard = (await bot.hears(chat)).place.channel
        assert [heard.kind, heard.shared] == audience
    teams.visibility = "private"
    assert (await bot.hears(teams.add_chat("channel"))).place.channel.kind == "private"


async def test_without_permissions_it_hears_mentions_and_assumes_the_least(teams, bot, channel):
    teams.permissions.clear()
    await teams.say(channel, ALICE, "unheard")
    heard = await bot.hears(channel, ADMIN, mention=True)
    assert bot.events == [heard] and heard.addressed
    assert (heard.author.role, heard.place.channel.kind) == (Role.MEMBER, "private")


async def test_joining_renaming_and_leaving(teams, bot, channel):
    other = teams.add_chat("channel")
    await bot.hears(other)
    await teams.update(channel, membersAdded=[BOT])
    other.name = "launch"
    await teams.update(
        channel, channelData={"eventType": "channelRenamed", "channel": {"id": other.id}}
    )
    await teams.update(channel, membersRemoved=[BOT])
    assert [
        (e.channel.name, e.channel.joined) for e in bot.events if isinstance(e, ChannelUpdate)
    ] == [
        ("team0", True),
        ("launch", True),
        ("launch", False),
        ("team0", False),
    ]


async def test_mentions_and_quotes(teams, bot, channel):
    heard = await bot.hears(channel, text="a < b", mention=True, to=[BOB.account])
    assert heard.text == f"{ME} <@{BOB.oid}|Bob> a < b" and heard.addressed
    assert not (await bot.hears(channel, text="<at>Tagmate</at> typed")).addressed
    quote = {"type": "quotedReply", "quotedReply": {"messageId": "17", "senderId": BOT["id"]}}
    heard = await bot.hears(teams.add_chat("groupChat"), entities=[quote])
    assert (heard.addressed, heard.reply_to, heard.place.thread) == (True, "17", "")

    said = await teams.say(channel, ALICE, "said", mention=True)
    [html] = said.activity["attachments"]
    html["content"] = f"<blockquote>{html['content']}</blockquote><p>see above</p>"
    await teams.deliver(teams.activity(channel, ALICE, id=said.id, **said.activity))
    assert bot.events[-1].text == f"> {ME} said\nsee above" and not bot.events[-1].addressed


async def test_an_alert_card_is_quoted(bot, channel):
    facts = {"type": "FactSet", "facts": [{"title": "Host", "value": "db1"}]}
    card = {
        "body": [{"text": "Disk full"}, facts],
        "actions": [{"type": "Action.X", "title": "Ack"}],
    }
    heard = await bot.hears(channel, text="", attachments=[{"contentType": CARD, "content": card}])
    assert heard.text == "> Disk full\n> Host: db1"


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        (
            '<p><b>a</b> <a href="https://x.example/">b</a></p><p>c</p>',
            "**a** [b](https://x.example/)\nc",
        ),
        ("<ol><li>a<ul><li>b</li></ul></li><li>c</li></ol>", "1. a\n  - b\n2. c"),
        (
            "<codeblock><code>if a:<br>&nbsp; b &lt; 1</code></codeblock>",
            "```\nif a:\n  b < 1\n```",
        ),
        (
            "<table><tr><td><p>a</p></td><td><p>b</p></td></tr><tr><td>c</td><td>d</td></tr></table>",
            "a | b |\nc | d |",
        ),
        ('<emoji alt="🙂"></emoji> <at id="0">Nobody</at>', "🙂 @Nobody"),
        ('<p>see <a href="https://x.example/">unclosed', "see [unclosed](https://x.example/)"),
    ],
)
def test_html_as_markdown(html, markdown):
    assert reading.from_html(html, []) == markdown


TAGS = ("p", "ul", "ol", "li", "pre", "at", "b", "td", "blockquote", "br", 'a href="u"')


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([f"<{end}{tag}>" for tag in TAGS for end in ("", "/")])))
def test_no_nesting_loses_a_word(tags):
    text = reading.from_html("".join(f"{tag}w{n}." for n, tag in enumerate(tags)), [])
    assert all(f"w{n}." in text for n in range(len(tags)))


async def test_recorded_activities(teams, bot, platform_data):
    me, heard = f"<@{APP}|Chat SDK Demo>", {}
    for path in platform_data.glob("recorded-events/*teams.json"):
        for name, activity in json.loads(path.read_text()).items():
            if isinstance(activity, dict):
                assert await teams.post(activity | {"serviceUrl": teams.service_url}) == 200
                heard[f"{path.stem}/{name}"] = _summary(bot.events.pop())
    assert heard == {
        "actions-reactions_teams/mention": (f"{me} Test", "1767326091220", True),
        "actions-reactions_teams/action": ("click", "1767326091220"),
        "actions-reactions_teams/reaction": ("+1", "1767326111492"),
        "channel_teams/mention": (f"{me} Hey", "1771290107407", True),
        "channel_teams/channel_post_action": ("click", "1771290107407"),
        "dm_teams/mention": (f"{me} Hey", "1767377017138", True),
        "dm_teams/dmRequest": ("dm me", "1767377017138", False),
        "dm_teams/dmMessage": ("Hey", "", True),
        "streaming_teams/aiMention": (f"{me} AI What is love?", "1767406652277", True),
        "streaming_teams/followUp": ("Who are you?", "1767406652277", False),
        "teams/mention": (f"{me} Hey", "1767224924615", True),
        "teams/followUp": ("Hi", "1767224924615", False),
    }


def _summary(event):
    match event:
        case Message():
            return event.text, event.place.thread, event.addressed
        case Click():
            return "click", event.place.thread
        case Reaction():
            return event.emoji, event.message_id


async def test_a_process_that_does_not_listen_knows_chats_that_came_after_its_start(
    bot, teams, channel
):
    worker = ADAPTER.open(teams.env, bot.home)
    message = await bot.hears(channel)
    where = message.place.channel
    assert worker.link(message.place, message.id) == bot.adapter.link(message.place, message.id)
    assert (await worker.person(where, message.author.id)).role == message.author.role
    assert await worker.has_guests(where) == await bot.adapter.has_guests(where)
    await worker.close()
