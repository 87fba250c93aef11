"""What the fake Slack holds, and how a reader sees the app's messages."""

import mimetypes
import time
from dataclasses import dataclass

from tests.fakes.slack.rules import SlackError

TEAM, APP, BOT, BOT_ID = "T0TEAM", "A0TAGMATE", "U0TAGMATE", "B0TAGMATE"
ALICE, BOB, ADMIN, GUEST = "U0ALICE", "U0BOB", "U0ADMIN", "U0GUEST"
OUTSIDER, OTHER_BOT = "U0OUTSIDER", "U0ALERTS"
GENERAL, RANDOM, PRIVATE, SHARED = "C0GENERAL", "C0RANDOM", "C0PRIVATE", "C0SHARED"
UNJOINED, GROUP_DM, DM = "C0UNJOINED", "C0GROUPDM", "D0ALICE"


@dataclass(frozen=True)
class Shown:
    """One of the app's messages, as it stood when it was asked for."""

    channel: str
    ts: str
    thread: str
    text: str
    footer: str
    steps: list[str]
    buttons: list[str]
    streaming: bool
    files: dict[str, bytes]
    key: str | None
    only_for: str | None  # Who sees an ephemeral.
    raw: dict


class Workspace:
    TEAM, BOT, ALICE, BOB, ADMIN, GUEST = TEAM, BOT, ALICE, BOB, ADMIN, GUEST
    OUTSIDER, OTHER_BOT, GENERAL, RANDOM, PRIVATE = OUTSIDER, OTHER_BOT, GENERAL, RANDOM, PRIVATE
    SHARED, UNJOINED, GROUP_DM, DM = SHARED, UNJOINED, GROUP_DM, DM

    def __init__(self):
        self.url = ""
        self.people, self.channels, self.messages = {}, {}, {}
        self.files, self.contents, self.canvases = {}, {}, {}
        self.streams, self.sessions, self.whispers = {}, {}, []
        self._last_microsecond = 0
        self.add_person("Tagmate", is_bot=True)
        self.add_person("Alice", tz="Europe/Berlin")
        self.add_person("Bob")
        self.add_person("Admin", is_admin=True)
        self.add_person("Guest", is_restricted=True)
        self.add_person("Outsider", team_id="T0ELSEWHERE")
        self.add_person("Alerts", is_bot=True)
        self.add_channel("general")
        self.add_channel("random")
        self.add_channel("private", is_private=True)
        self.add_channel("shared", is_ext_shared=True)
        self.add_channel("unjoined", is_member=False)
        self.add_channel("groupdm", is_private=True, is_mpim=True)
        self.dm(ALICE)

    def add_person(self, name, id=None, **fields):
        id = id or f"U0{name.upper()}"
        profile = {"display_name": name, "real_name": name}
        user = {"id": id, "team_id": TEAM, "name": name.lower(), "tz": "UTC", "profile": profile}
        self.people[id] = user | fields
        return id

    def add_channel(self, name, id=None, **fields):
        id = id or "C0" + "".join(filter(str.isalnum, name.upper()))
        usual = {"id": id, "name": name, "is_member": True, "is_private": False}
        self.channels[id] = usual | fields
        self.messages.setdefault(id, {})
        return id

    def dm(self, user):
        id = "D" + user[1:]
        self.channels[id] = {"id": id, "is_im": True, "user": user}
        self.messages.setdefault(id, {})
        return id

    def add_file(self, name, content):
        id = f"F0{len(self.contents):06}"
        self.contents[id] = content
        self.files[id] = {
            "id": id,
            "name": name,
            "mimetype": mimetypes.guess_type(name)[0] or "application/octet-stream",
            "size": len(content),
            "url_private_download": f"{self.url}/files/{id}",
        }
        return self.files[id]

    def kind(self, channel):
        info = self.channels[channel]
        kinds = (("is_im", "im"), ("is_mpim", "mpim"), ("is_private", "group"))
        return next((kind for flag, kind in kinds if info.get(flag)), "channel")

    def joined(self, channel):
        return self.channels[channel].get("is_member", True)

    def next_ts(self):
        self._last_microsecond = max(self._last_microsecond + 1, time.time_ns() // 1000)
        return f"{self._last_microsecond // 10**6}.{self._last_microsecond % 10**6:06}"

    def store(self, channel, user, fields, thread=None):
        message = {"type": "message", "user": user, "ts": self.next_ts(), "text": ""}
        if self.people.get(user, {}).get("is_bot"):
            profile = {"name": self.people[user]["profile"]["real_name"]}
            message |= {"bot_id": "B" + user[1:], "bot_profile": profile}
        message = {k: v for k, v in (message | fields).items() if v is not None}
        if root := self.messages[channel].get(thread):
            root = self.messages[channel][root.get("thread_ts", thread)]
            message["thread_ts"] = root["thread_ts"] = root["ts"]
        self.messages[channel][message["ts"]] = message
        if root:
            self._sum_up(channel, root)
        return message

    def _sum_up(self, channel, root):
        """What a root says of its replies."""
        replies = [m for m in self.messages[channel].values() if m.get("thread_ts") == root["ts"]]
        users = dict.fromkeys(m.get("user", m.get("bot_id")) for m in replies[1:])
        root |= {"reply_count": len(replies) - 1, "latest_reply": replies[-1]["ts"]}
        root["reply_users"] = list(users)[:5]

    def remove(self, channel, ts):
        """Delete a message, and return the event for it. A root with replies leaves a tombstone."""
        message = self.find(channel, ts)
        self.streams.pop(ts, None)
        event = {"type": "message", "hidden": True, "previous_message": message}
        if message.get("reply_count"):
            kept = {
                k: message[k] for k in ("type", "ts", "thread_ts", "reply_count", "latest_reply")
            }
            stone = kept | {"subtype": "tombstone", "user": "USLACKBOT", "text": "It was deleted."}
            self.messages[channel][ts] = stone
            return event | {"subtype": "message_changed", "message": stone}
        del self.messages[channel][ts]
        if root := self.messages[channel].get(message.get("thread_ts")):
            self._sum_up(channel, root)
        return event | {"subtype": "message_deleted", "deleted_ts": ts}

    def find(self, channel, ts, missing="message_not_found"):
        if ts not in self.messages[channel]:
            raise SlackError(missing)
        return self.messages[channel][ts]

    def is_streaming(self, ts):
        stream = self.streams.get(ts)
        return bool(stream and not stream["ended"] and time.monotonic() < stream["until"])

    def show(self, channel, message, only_for=None):
        blocks = message.get("blocks") or []
        body = [i for i, b in enumerate(blocks) if b["type"] in ("markdown", "section")]
        files = {f["name"]: self.contents[f["id"]] for f in message.get("files", [])}
        steps = [b["title"] for b in blocks if b["type"] == "task_card"]
        footers = []
        for position, block in enumerate(blocks):
            if block["type"] == "context" and not files:
                words = "\n".join(element["text"] for element in block["elements"])
                if position == 0 and words[0] in "…✓✗":
                    steps += [line[2:] for line in words.splitlines()]
                else:
                    footers.append(words)
        texts = [blocks[i]["text"] for i in body]
        text = "".join(t["text"] if isinstance(t, dict) else t for t in texts)
        return Shown(
            channel=channel,
            ts=message["ts"],
            thread=message.get("thread_ts", "") if "reply_count" not in message else "",
            text=text if blocks else message["text"],
            footer="\n".join(footers),
            steps=steps,
            buttons=[button["text"]["text"] for button in buttons_in(message)],
            streaming=self.is_streaming(message["ts"]),
            files=files,
            key=message.get("metadata", {}).get("event_payload", {}).get("key"),
            only_for=only_for,
            raw=dict(message),
        )

    def replies(self, channel, thread=None):
        ours = [m for m in self.messages[channel].values() if m.get("user") == BOT]
        shown = [self.show(channel, message) for message in ours]
        return [message for message in shown if thread in (None, message.thread)]

    def ephemerals(self, user=None):
        return [whisper for whisper in self.whispers if user in (None, whisper.only_for)]

    def reactions(self, channel, ts):
        return [reaction["name"] for reaction in self.find(channel, ts).get("reactions", [])]

    def status(self, channel, thread):
        return self.sessions.get((channel, thread))


def buttons_in(message):
    return [e for b in message.get("blocks") or [] if b["type"] == "actions" for e in b["elements"]]
