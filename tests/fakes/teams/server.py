"""The fake as tests hold it. The package's docstring describes it."""

import asyncio
import time
import uuid
from collections import defaultdict
from html import escape

import aiohttp
import jwt
from aiohttp import web

from tagmate.core.tasks import Tasks
from tagmate.platforms.teams.package import manifest
from tagmate.testing.loopback import serve
from tests.fakes.public_port import PublicPort
from tests.fakes.teams.connector import Connector
from tests.fakes.teams.gate import CONNECTOR, Fault, Gate, signing_key
from tests.fakes.teams.graph import READ_MESSAGES, Graph
from tests.fakes.teams.tenant import APP, BOT, TEAM, TENANT, Tenant, stamp

_TAG = '<span itemtype="http://schema.skype.com/Mention" itemscope="" itemid="{}">{}</span>&nbsp;'


class FakeTeams(Tenant):
    def __init__(self, time_scale=0.02, waits=True):
        super().__init__()
        self.time_scale, self.waits, self.secret = time_scale, waits, "Zq8~fake.client-secret"
        # The app is installed from the real manifest, so a permission missing there shows.
        asked = manifest(APP, "https://example.com")["authorization"]["permissions"]
        self.permissions = {permission["name"] for permission in asked["resourceSpecific"]}
        self.roles = {"Files.ReadWrite.All", "Chat.Read.WhereInstalled"}
        self.targeting, self.page_size = True, 500
        self.calls, self.violations, self.statuses = [], [], []
        self.gate, self._deliveries = Gate(self), Tasks()
        self._in_order = defaultdict(asyncio.Lock)

    async def __aenter__(self):
        app, gate = web.Application(client_max_size=2**27), self.gate
        app.router.add_post("/{tenant}/oauth2/v2.0/token", gate.guard(gate.sign_in))
        app.router.add_get("/v1/.well-known/keys", gate.guard(gate.list_keys))
        app.add_routes([*Connector(self).routes(), *Graph(self).routes()])
        self._runner, self.url = await serve(app, cancel=False)
        self.service_url, self.port = f"{self.url}/amer/", PublicPort()
        self._token = self.token()
        self._client = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=15))
        return self

    async def __aexit__(self, *error):
        await self._deliveries.drain(0)
        await self._client.close()
        await self._runner.cleanup()
        self.port.close()

    @property
    def env(self):
        ids = {"TEAMS_APP_ID": APP, "TEAMS_TENANT_ID": TENANT, "TEAMS_APP_SECRET": self.secret}
        return ids | {"TEAMS_API_URL": self.url} | self.port.env

    def fail(self, name, how, times=1):
        self.gate.faults.append(fault := Fault(name, how, times))
        return fault

    def count(self, name):
        return sum(called == name for called, _ in self.calls)

    def token(self, key="teams", kid="k1", **changed):
        """A claim that is None is left out."""
        now = int(time.time())
        claims = {"iss": CONNECTOR, "aud": APP, "serviceurl": self.service_url, "nbf": now}
        claims = {k: v for k, v in (claims | {"exp": now + 3600} | changed).items() if v}
        return jwt.encode(claims, signing_key(key), headers={"kid": kid})

    async def post(self, activity, token=None):
        """The endpoint's status, or None if it is down."""
        headers = {"Authorization": f"Bearer {self._token if token is None else token}"}
        try:
            url = f"{self.port.url}/teams/messages"
            async with self._client.post(url, json=activity, headers=headers) as response:
                return response.status
        except aiohttp.ClientError:
            return None

    async def deliver(self, activity):
        async def in_order():
            async with self._in_order[activity["conversation"]["id"]]:
                self.statuses.append(await self.post(activity))

        delivery = self._deliveries.start(in_order(), "delivery")
        if self.waits:
            await delivery

    def activity(self, chat, user, type="message", thread="", **fields):
        data, conversation = {"tenant": {"id": TENANT}}, chat.id
        if chat.type == "channel":
            data |= {"team": {"id": TEAM}, "channel": {"id": chat.id}}
            conversation += f";messageid={thread}" if thread else ""
        where = {"id": conversation, "conversationType": chat.type, "tenantId": TENANT}
        return {
            "type": type,
            "id": f"f:{uuid.uuid4()}",
            "timestamp": stamp(time.time()),
            "localTimezone": "Europe/Oslo",
            "channelId": "msteams",
            "serviceUrl": self.service_url,
            "from": user.account,
            "recipient": BOT,
            "conversation": where,
            **fields,
            "channelData": data | fields.get("channelData", {}),
        }

    async def say(self, chat, user, text, *, mention=False, thread="", files=None, **more):
        """`files` holds new files' content by name, or files that exist."""
        hint, content = more.pop("hint", True), _content(text, [BOT] * mention + more.pop("to", []))
        folder = chat.name if chat.type == "channel" else user.name
        items = [
            self.add_item(name, file, user.oid, folder) if isinstance(file, bytes) else file
            for name, file in (files or {}).items()
        ]
        for item in items:
            if chat.type == "personal":
                kind = "application/vnd.microsoft.teams.file.download.info"
                info = {"content": {"downloadUrl": f"{self.url}/download/{item.id}"}}
                info |= {"contentType": kind, "name": item.name, "contentUrl": item.url}
                content["attachments"].append(info)
            elif hint:
                content["attachments"][0]["content"] += f'<attachment id="{item.id}"></attachment>'
        for name, entries in more.items():
            content[name] += entries
        said = self.store(chat, thread, user, content, files=items)
        await self._announce(chat, said, "message", **content)
        return said

    async def edit(self, chat, said, text):
        said.activity, said.edited = _content(text, said.mentioned), time.time()
        data = {"eventType": "editMessage"}
        await self._announce(chat, said, "messageUpdate", channelData=data, **said.activity)

    async def delete(self, chat, said):
        said.deleted, data = time.time(), {"eventType": "softDeleteMessage"}
        await self._announce(chat, said, "messageDelete", channelData=data)

    async def _announce(self, chat, said, type, **fields):
        hears_all = chat.type == "personal" or READ_MESSAGES[chat.type] in self.permissions
        if hears_all or BOT in said.mentioned:
            thread = said.thread or said.id
            await self.deliver(self.activity(chat, said.author, type, thread, id=said.id, **fields))

    async def _about(self, chat, user, said, type, **fields):
        assert said.only_for in (None, user.name), "Only its reader sees a targeted message."
        thread = said.thread or said.id
        await self.deliver(self.activity(chat, user, type, thread, replyToId=said.id, **fields))

    async def click(self, chat, user, said, label):
        data = said.card["actions"][said.buttons.index(label)]["data"]
        await self._about(chat, user, said, "message", value=data)

    async def react(self, chat, user, said, emoji, field="reactionsAdded"):
        await self._about(chat, user, said, "messageReaction", **{field: [{"type": emoji}]})

    async def consent(self, chat, said, action="accept"):
        """Answer the card that offers a file, and return that file."""
        [card], [user] = said.activity["attachments"], chat.members
        item = self.add_item(card["name"], b"", user.oid, user.name)
        info = {"name": item.name, "uploadUrl": f"{self.url}/session/{item.id}"}
        info |= {"contentUrl": item.url, "uniqueId": item.id, "fileType": "txt"}
        value = {"action": action, "context": card["content"][f"{action}Context"]}
        value |= {"uploadInfo": info} if action == "accept" else {}
        await self._about(chat, user, said, "invoke", name="fileConsent/invoke", value=value)
        return item

    async def update(self, chat, **fields):
        await self.deliver(self.activity(chat, chat.members[0], "conversationUpdate", **fields))


def _content(text, mentioned):
    """A message comes twice: as bare text, and as HTML."""
    tags = [f"<at>{who['name']}</at>" for who in mentioned]
    spans = "".join(_TAG.format(number, who["name"]) for number, who in enumerate(mentioned))
    html = f"<p>{spans}{escape(text)}</p>".replace("\n", "<br>")
    return {
        "text": " ".join([*tags, text]),
        "textFormat": "plain",
        "attachments": [{"contentType": "text/html", "content": html}],
        "entities": [
            {"type": "mention", "text": tag, "mentioned": who}
            for tag, who in zip(tags, mentioned, strict=True)
        ],
    }
