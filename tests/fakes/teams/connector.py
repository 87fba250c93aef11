"""The Bot Connector."""

import json
import time

from aiohttp import web

from tests.fakes.teams.gate import CONNECTOR, Refusal
from tests.fakes.teams.tenant import BOT, CARD, GROUP, TEAM, TENANT, Said

MOST_BYTES = 100_000
WRITES = ((7, 1), (8, 2), (60, 30), (1800, 3600))  # For a thread or chat: calls, seconds.
READS = ((14, 1), (16, 2), (120, 30), (3600, 3600))
ELEMENTS = {"TextBlock", "RichTextBlock"}  # Those that this fake can show.


class Connector:
    def __init__(self, teams):
        self._teams, self._gate = teams, teams.gate

    def routes(self):
        chat, one = "/conversations/{to}", "/conversations/{to}/activities/{id}"
        table = (
            ("POST", "/conversations", self.open_chat),
            ("POST", f"{chat}/activities", self.send),
            ("PUT", one, self.edit),
            ("DELETE", one, self.delete),
            ("PUT", f"{one}/reactions/{{emoji}}", self.react),
            ("GET", f"{chat}/members/{{who}}", self.member),
            ("GET", f"{chat}/pagedmembers", self.members),
            ("GET", f"/teams/{TEAM}", self.team),
            ("GET", f"/teams/{TEAM}/conversations", self.channels),
            ("GET", "/attachments/{id}/views/original", self.picture),
        )
        guard = self._gate.guard
        return [web.route(m, f"/amer/v3{path}", guard(h, CONNECTOR)) for m, path, h in table]

    def _where(self, to):
        chat_id, _, thread = to.partition(";messageid=")
        if not (chat := self._teams.chats.get(chat_id)) or (thread and thread not in chat.messages):
            raise Refusal(404, "ConversationNotFound")
        if thread and (chat.type != "channel" or chat.messages[thread].thread):
            self._malformed(400, "BadArgument", "only a channel's post has replies")
        return chat, thread

    def _existing(self, to, id):
        chat, thread = self._where(to)
        said = chat.messages.get(id)
        if not said or said.deleted or said.thread not in ("", thread):
            raise Refusal(404, "ActivityNotFoundInConversation")
        return said

    def _malformed(self, status, code, why):
        self._teams.violations.append(why)
        raise Refusal(status, code)

    async def _activity(self, request, to):
        body = await request.text()
        if len(body.encode("utf-16-le")) > MOST_BYTES:
            self._malformed(413, "MessageSizeTooBig", "an activity is too large")
        self._gate.spend(("write", to), WRITES)
        activity, chat = json.loads(body), self._where(to)[0]
        said, kinds = (
            Said("0", "", None, activity),
            [a["contentType"] for a in activity.get("attachments", ())],
        )
        words = json.dumps([activity.get("text"), said.card.get("body")], ensure_ascii=False)
        entities = said.card.get("msteams", activity).get("entities", ())
        problems = {
            "it is no message": activity.get("type") != "message",
            "it is empty": not (activity.get("text") or kinds),
            "Teams would split it": bool(activity.get("text")) + len(kinds) > 1,
            "its format is unknown": activity.get("textFormat", "xml")
            not in ("plain", "xml", "markdown"),
            "its card is too new": CARD in kinds and said.card["version"] > "1.5",
            "its card can't be shown": {b["type"] for b in said.card.get("body", ())} - ELEMENTS,
            "it has too many buttons": len(said.buttons) > 6,
            "a mention is not in its text": any(
                json.dumps(e["text"], ensure_ascii=False)[1:-1] not in words for e in entities
            ),
            "it mentions a stranger": any(not chat.member(who["id"]) for who in said.mentioned),
            "files are for personal chats": chat.type != "personal" and ".card.file." in str(kinds),
        }
        for why in filter(problems.get, problems):
            self._malformed(400, "BadSyntax", why)
        return activity

    async def send(self, request, to):
        activity, reader = await self._activity(request, to), None
        chat, thread = self._where(to)
        if request.query.get("isTargetedActivity") == "true":
            if not self._teams.targeting or chat.type == "personal":
                raise Refusal(400, "BadArgument")
            reader = chat.member(activity["recipient"]["id"]).name
        said = self._teams.store(chat, thread, None, activity, only_for=reader)
        return web.json_response({"id": said.id}, status=201)

    async def edit(self, request, to, id):
        activity, said = await self._activity(request, to), self._existing(to, id)
        if said.author:
            raise Refusal(403, "NotEnoughPermissions")
        said.activity, said.edited = activity, time.time()
        return {"id": id}

    async def delete(self, request, to, id):
        self._existing(to, id).deleted = time.time()
        return web.Response()

    async def react(self, request, to, id, emoji):
        self._existing(to, id).reactions.add(emoji)
        return web.Response()

    async def open_chat(self, request):
        wanted = await request.json()
        if wanted["bot"]["id"] != BOT["id"] or wanted["channelData"]["tenant"]["id"] != TENANT:
            self._malformed(400, "BadArgument", "a new chat names another bot or tenant")
        found = (chat.member(wanted["members"][0]["id"]) for chat in self._teams.chats.values())
        return {"id": self._teams.personal(next(filter(None, found))).id}

    async def member(self, request, to, who):
        self._gate.spend(("read", to), READS)
        if not (user := self._where(to)[0].member(who)):
            raise Refusal(404, "MemberNotFoundInConversation")
        return user.entry

    async def members(self, request, to):
        start, everyone = int(request.query.get("continuationToken", 0)), self._where(to)[0].members
        end = start + min(int(request.query["pageSize"]), self._teams.page_size)
        onward = str(end) if end < len(everyone) else None
        return {"members": [u.entry for u in everyone[start:end]], "continuationToken": onward}

    async def team(self, request):
        return {"id": TEAM, "name": "Acme", "aadGroupId": GROUP}

    async def channels(self, request):
        found = (chat for chat in self._teams.chats.values() if chat.type == "channel")
        return {
            "conversations": [{"id": c.id, "name": c.name, "type": c.membership} for c in found]
        }

    async def picture(self, request, id):
        return web.Response(body=self._teams.items[id].content, content_type="image/png")
