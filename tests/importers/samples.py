"""Entries as each exporter writes them."""

from datetime import UTC, datetime

from tests.fakes.slack import ALICE, GENERAL

START = 1_700_000_000


def said(n, text, **more):
    return {"type": "message", "user": ALICE, "ts": ts(n), "text": text, **more}


def ts(n):
    return f"{START + n}.000100"


def slack(*messages):
    return {
        "users.json": [{"id": ALICE, "name": "alice", "profile": {"display_name": "Alice"}}],
        "channels.json": [{"id": GENERAL, "name": "general"}],
        "general/2023-11-14.json": list(messages),
    }


def telegram(n, text, **more):
    sender = {"from": "Ana", "from_id": "user42"}
    when = {"date": "2023-11-14T23:13:20", "date_unixtime": str(START + n)}
    return {"id": n, "type": "message", **when, **sender, "text": text, **more}


def chat(*messages, kind="private_supergroup", key=1234567890):
    return {"name": "Ops", "type": kind, "id": key, "messages": list(messages)}


def discord(n, text, **more):
    author = {"id": "42", "name": "ana", "nickname": "Ana", "isBot": False}
    when = {
        "timestamp": datetime.fromtimestamp(START + n, UTC).isoformat(),
        "timestampEdited": None,
    }
    return {"id": str(n), "type": "Default", **when, "content": text, "author": author, **more}


def guild_channel(*messages, guild="900", **channel):
    usual = {"id": "500", "type": "GuildTextChat", "categoryId": "7", "name": "ops"}
    head = {"guild": {"id": guild, "name": "Team"}, "channel": usual | channel}
    return head | {"messages": list(messages), "messageCount": len(messages)}
