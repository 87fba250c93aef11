"""One organisation's people, chats and messages."""

import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from html import unescape

APP = "11111111-2222-3333-4444-555555555555"
TENANT = "a1b2c3d4-e5f6-7890-abcd-ef1234567890"
TEAM, GROUP = "19:general@thread.tacv2", "99999999-0000-0000-0000-000000000000"
BOT = {"id": f"28:{APP}", "name": "Tagmate"}
CARD = "application/vnd.microsoft.card.adaptive"


def stamp(at):
    return at and datetime.fromtimestamp(at, UTC).isoformat().replace("+00:00", "Z")


@dataclass(frozen=True)
class User:
    name: str
    oid: str
    id: str
    role: str = "user"
    tenant: str = TENANT

    @property
    def account(self):
        return {"id": self.id, "name": self.name, "aadObjectId": self.oid}

    @property
    def entry(self):
        login = f"{self.name.lower()}@example.com"
        more = {"userPrincipalName": login, "tenantId": self.tenant, "userRole": self.role}
        return self.account | more


def _user(number, name, **more):
    return User(name, f"00000000-0000-0000-0000-{number:012}", f"29:1{name}-Xy_z", **more)


ALICE, BOB, ADMIN = _user(1, "Alice"), _user(2, "Bob"), _user(3, "Admin")
GUEST, OUTSIDER = _user(4, "Guest", role="guest"), _user(5, "Outsider", tenant=GROUP)


@dataclass
class Item:
    """A file in SharePoint or OneDrive."""

    id: str
    name: str
    content: bytes
    owner: str
    folder: str
    url: str


@dataclass
class Said:
    id: str
    thread: str  # The root's id in a reply to a channel's post.
    author: User | None  # None is the bot.
    activity: dict
    files: list = field(default_factory=list)
    only_for: str | None = None
    edited: float | None = None
    deleted: float | None = None
    reactions: set = field(default_factory=set)

    @property
    def created(self):
        return int(self.id) / 1000

    @property
    def changed(self):
        return max(self.created, self.edited or 0, self.deleted or 0)

    @property
    def card(self):
        cards = (a for a in self.activity.get("attachments", ()) if a["contentType"] == CARD)
        return next(cards, {}).get("content", {})

    @property
    def buttons(self):
        return [action["title"] for action in self.card.get("actions", ())]

    @property
    def mentioned(self):
        entities = self.card.get("msteams", self.activity).get("entities", ())
        return [entity["mentioned"] for entity in entities if entity["type"] == "mention"]

    @property
    def text(self):
        """As a reader sees it."""
        text = self.activity.get("text", "")
        if self.activity.get("textFormat") == "xml":
            text = unescape(re.sub("<[^>]*>", "", text.replace("<br>", "\n")))
        for block in self.card.get("body", ()):
            runs = "".join(run["text"] for run in block.get("inlines", ()))
            text += "\n" + (runs or re.sub("</?at>", "", block["text"]))
        return re.sub("[\u200b\u2061-\u2064]", "", text).replace("\xa0", " ").strip()

    def in_graph(self):
        raw = {"id": self.id, "replyToId": self.thread or None, "messageType": "message"}
        raw |= {"createdDateTime": stamp(self.created), "lastEditedDateTime": stamp(self.edited)}
        raw |= {"lastModifiedDateTime": stamp(self.changed), "deletedDateTime": stamp(self.deleted)}
        raw["from"] = _identities(self.author.account if self.author else BOT)
        if self.deleted:
            return raw | {"body": {"contentType": "html", "content": ""}}
        text = self.activity.get("text", "")
        raw["attachments"] = [
            {"id": f.id, "contentType": "reference", "contentUrl": f.url, "name": f.name}
            for f in self.files
        ]
        for attachment in self.activity.get("attachments", ()):
            if attachment["contentType"] == "text/html":
                text = re.sub(
                    r'<span [^>]*itemid(="\d+">.*?)</span>', r"<at id\1</at>", attachment["content"]
                )
            elif ".card." in attachment["contentType"]:
                raw["attachments"].append(
                    attachment | {"content": json.dumps(attachment["content"])}
                )
        for entity in self.activity.get("entities", ()):
            if quote := entity.get("quotedReply"):
                sender = _identities(BOT) if quote.get("senderId") == BOT["id"] else {}
                content = json.dumps({"messageId": quote["messageId"], "messageSender": sender})
                raw["attachments"].append({"contentType": "messageReference", "content": content})
        raw["mentions"] = [
            {"id": number, "mentionText": who["name"], "mentioned": _identities(who)}
            for number, who in enumerate(self.mentioned)
        ]
        return raw | {"body": {"contentType": "html", "content": text}}


def _identities(account):
    if account["id"] == BOT["id"]:
        return {"user": None, "application": {"id": APP, "displayName": BOT["name"]}}
    user = {"id": account.get("aadObjectId"), "displayName": account["name"]}
    return {"user": user, "application": None}


@dataclass
class Chat:
    id: str
    type: str
    name: str
    members: list
    membership: str = "standard"
    messages: dict = field(default_factory=dict)

    @property
    def ours(self):
        return [m for m in self.messages.values() if not m.author and not m.deleted]

    @property
    def graph_id(self):
        personal = f"19:{self.members[0].oid}_{APP}@unq.gbl.spaces"
        return personal if self.type == "personal" else self.id

    def member(self, any_id):
        return next((user for user in self.members if any_id in (user.id, user.oid)), None)


class Tenant:
    url = ""

    def __init__(self):
        self.chats, self.items = {}, {}
        self.visibility = "public"
        self._last_id = 0

    def add_chat(self, type, members=(ALICE, BOB, ADMIN), id=None, **more):
        number = len(self.chats)
        ids = {"channel": f"19:c{number}@thread.tacv2", "groupChat": f"19:g{number}@thread.v2"}
        chat = Chat(id or ids[type], type, f"team{number}", list(members), **more)
        return self.chats.setdefault(chat.id, chat)

    def personal(self, user):
        return self.add_chat("personal", [user], f"a:1{user.name}{'Xy-z_' * 24}")

    def add_item(self, name, content, owner, folder):
        id = f"item{len(self.items)}"
        self.items[id] = Item(id, name, content, owner, folder, f"{self.url}/sites/{id}/{name}")
        return self.items[id]

    def store(self, chat, thread, author, activity, **more):
        self._last_id = max(self._last_id + 1, int(time.time() * 1000) + 1)
        said = Said(str(self._last_id), thread, author, activity, **more)
        chat.messages[said.id] = said
        return said
