"""Payloads recorded from Slack, and the sample shapes of its Java SDK."""

import json

from tagmate.core.chat import ChannelUpdate, Click, Deletion, Message, Reaction, Role
from tests.fakes.slack import ALICE, BOT, GENERAL

ME = f"<@{BOT}|tagmate>"
# Any recorded payload that is not listed must give no event.
EXPECTED = {
    "actions-reactions_slack/mention": (f"{ME} Test", "1767326125.870439", True),
    "actions-reactions_slack/action": ("click", "info", "1767326125.870439"),
    "actions-reactions_slack/reaction": ("+1", "1767326126.896109", True),
    "channel-mention_slack/mention": (
        f"{ME} Can you see the name of this channel: #c00fakechan2?",
        "1773327463.619929",
        True,
    ),
    "channel_slack/mention": (f"{ME} Hey", "1771287144.743569", True),
    "channel_slack/channel_post_action": ("click", "channel-post", "1771287144.743569"),
    "dm_slack-direct/directDM": ("hello hello", "", True),
    "dm_slack-direct/followUp": ("cool!!", "", True),
    "dm_slack/mention": (f"{ME} Hey", "1767376988.871629", True),
    "dm_slack/dmRequest": ("DM me", "1767376988.871629", False),
    "dm_slack/dmMessage": ("Hey!", "", True),
    "member-joined-channel_slack/memberJoinedChannel": ("joined", "C00FAKECHAN1"),
    "member-joined-channel_slack/mention": (f"{ME} test", "1772518347.953719", True),
    "slack/mention": (f"{ME} Hey", "1767224888.280449", True),
    "slack/followUp": ("Hi", "1767224888.280449", False),
    "streaming_slack/aiMention": (f"{ME} AI What is love?", "1767406613.568609", True),
    "streaming_slack/followUp": ("Who are you?", "1767406613.568609", False),
    "streaming_slack/aiMentionWithFile": (
        f"{ME} [AI] I don't really understand this explanation.",
        "1770241970.822989",
        True,
        "image.png",
    ),
    "streaming_slack/promptMessage": ("bot", "1775407823.782829", False),
    "streaming_slack/buttonAction": ("click", "option-select:option-a", "1775407823.782829"),
    "streaming_slack/threadFollowUp": ("ping?", "1775407823.782829", False),
}
SHAPES = {
    "AppMention": Message,
    "BlockAction": Click,
    "ChannelIdChanged": ChannelUpdate,
    "ChannelShared": ChannelUpdate,
    "Message": Message,
    "MessageBot": Message,
    "MessageChanged": Message,
    "MessageDeleted": Deletion,
    "MessageFileShare": Message,
    "MessageThreadBroadcast": Message,
}


def summary(event):
    match event:
        case Click():
            return ("click", event.action, event.place.thread)
        case Reaction():
            return (event.emoji, event.message_id, event.added)
        case ChannelUpdate():
            return ("joined" if event.channel.joined else "left", event.channel.id)
    text = "bot" if event.author.role is Role.BOT else event.text
    return (text, event.place.thread, event.addressed, *(file.name for file in event.files))


async def test_recorded_events(slack, heard, platform_data):
    for id in ("C00FAKECHAN1", "C00FAKECHAN2", "C00FAKECHAN3", "C08REALCHAN1"):
        slack.add_channel(id.lower(), id)
    for id in ("D0ACX51K95H", "D0A5319PS02"):
        slack.add_channel("", id, is_im=True)
    results = {}
    for path in sorted(platform_data.glob("recorded-events/*slack*.json")):
        text = path.read_text()
        for name, payload in json.loads(text.replace(json.loads(text)["botUserId"], BOT)).items():
            if isinstance(payload, dict):
                await slack.socket.send("events_api", payload)
                results |= {f"{path.stem}/{name}": summary(event) for event in await heard()}
    assert results == EXPECTED


async def test_sample_shapes(slack, inbox, heard, platform_data):
    """Their strings are all empty, so each is sent as it is, and then with ids filled in."""
    ids = {"channel": GENERAL, "new_channel_id": GENERAL, "user": ALICE, "deleted_ts": "1.1"}
    said = {"user": ALICE, "ts": "1.1", "text": "Hi"}
    results = {}
    for path in platform_data.glob("slack-shapes/**/*Payload.json"):
        payload = json.loads(path.read_text())
        await slack.socket.send("events_api", payload)
        assert await heard() == []
        if event := payload.get("event"):
            event |= ids | said
            event.get("message", {}).update(said)
        else:
            payload |= {"user": {"id": ALICE}, "channel": {"id": GENERAL}}
            payload["actions"][0]["type"] = "button"
        await slack.socket.send("events_api", payload)
        for event in await heard():
            results[path.stem.removesuffix("Payload")] = type(event)
            assert not isinstance(event, Message) or event.text.startswith("Hi")
    assert results == SHAPES
    assert inbox.states == ["connected"]
