"""Microsoft Graph, and the storage behind it."""

import base64
from collections import defaultdict

from aiohttp import web

from tests.fakes.teams.gate import GRAPH, Refusal
from tests.fakes.teams.tenant import ADMIN, APP, GROUP

MESSAGE_READS = ((1, 1),)  # For a channel or chat: calls, seconds.
READ_MESSAGES = {
    "channel": "ChannelMessage.Read.Group",
    "groupChat": "ChatMessage.Read.Chat",
    "personal": "Chat.Read.WhereInstalled",
}


class Graph:
    def __init__(self, teams):
        self._teams, self._gate = teams, teams.gate

    def routes(self):
        team, guard = f"/teams/{GROUP}", self._gate.guard
        channel = f"{team}/channels/{{chat}}"
        table = (
            (team, self.team_settings),
            (f"{team}/members", self.team_members),
            (channel, self.channel_settings),
            (f"{channel}/members", self.channel_members),
            (f"{channel}/filesFolder", self.folder),
            (f"{channel}/messages", self.history),
            (f"{channel}/messages/{{id}}", self.message),
            (f"{channel}/messages/{{root}}/replies", self.replies),
            (f"{channel}/messages/{{root}}/replies/{{id}}", self.message),
            ("/chats/{chat}/messages", self.history),
            ("/chats/{chat}/messages/{id}", self.message),
            ("/shares/{share}/driveItem", self.shared_item),
        )
        upload = "/v1.0/drives/drive/items/{folder}:/{name}:/content"
        return [
            *(web.get(f"/v1.0{path}", guard(handler, GRAPH)) for path, handler in table),
            web.put(upload, guard(self.upload, GRAPH)),
            # These addresses carry their own permission, and no token may be sent to them.
            web.get("/download/{id}", guard(self.download)),
            web.put("/session/{id}", guard(self.upload_session)),
        ]

    def _need(self, *any_of):
        if not (self._teams.permissions | self._teams.roles).intersection(any_of):
            raise Refusal(403, "Forbidden")

    def _readable(self, graph_id):
        chat = self._teams.chats.get(graph_id)
        chat = chat or next((c for c in self._teams.chats.values() if c.graph_id == graph_id), None)
        if not chat:
            raise Refusal(404, "NotFound")
        self._need(READ_MESSAGES[chat.type])
        self._gate.spend(("graph", chat.id), MESSAGE_READS)
        return chat

    def _page(self, url, found, show):
        if (top := int(url.query.get("$top", 20))) > 50:
            self._teams.violations.append("$top is over 50")
            raise Refusal(400, "BadRequest")
        start = int(url.query.get("$skiptoken", 0))
        end = start + min(top, self._teams.page_size)
        page = {"value": [show(said) for said in found[start:end]]}
        if end < len(found):
            page["@odata.nextLink"] = str(url.update_query({"$skiptoken": end}))
        return page

    def _threads(self, chat):
        """Replies by their root's id, newest first. Top-level messages are under ""."""
        threads = defaultdict(list)
        for said in reversed(chat.messages.values()):
            if not said.only_for:
                threads[said.thread].append(said)
        return threads

    async def history(self, request, chat):
        threads = self._threads(self._readable(chat))

        def show(root):
            if request.query.get("$expand") != "replies":
                return root.in_graph()
            url = request.url.with_query(None) / root.id / "replies"
            page = self._page(url, threads[root.id], lambda said: said.in_graph())
            more = {"replies@odata.nextLink": page.get("@odata.nextLink")}
            return root.in_graph() | {"replies": page["value"]} | more

        roots = sorted(threads[""], key=lambda r: -max(m.changed for m in (r, *threads[r.id])))
        return self._page(request.url, roots, show)

    async def replies(self, request, chat, root):
        found = self._threads(self._readable(chat))[root]
        return self._page(request.url, found, lambda said: said.in_graph())

    async def message(self, request, chat, id, root=""):
        said = self._readable(chat).messages.get(id)
        if not said or said.thread != root:
            raise Refusal(404, "NotFound")
        return said.in_graph()

    async def team_settings(self, request):
        self._need("TeamSettings.Read.Group")
        return {"id": GROUP, "visibility": self._teams.visibility}

    async def channel_settings(self, request, chat):
        self._need("ChannelSettings.Read.Group")
        chat = self._teams.chats[chat]
        return {"id": chat.id, "displayName": chat.name, "membershipType": chat.membership}

    async def team_members(self, request):
        self._need("TeamMember.Read.Group")
        return {"value": [{"userId": ADMIN.oid, "roles": ["owner"]}]}

    async def channel_members(self, request, chat):
        self._need("ChannelMember.Read.Group")
        owner, *others = self._teams.chats[chat].members
        rest = [{"userId": user.oid, "roles": []} for user in others]
        return {"value": [{"userId": owner.oid, "roles": ["owner"]}, *rest]}

    async def folder(self, request, chat):
        self._need("Files.Read.All", "Files.ReadWrite.All")
        return {"id": self._teams.chats[chat].name, "parentReference": {"driveId": "drive"}}

    async def shared_item(self, request, share):
        self._need("Files.Read.All", "Files.ReadWrite.All")
        url = base64.urlsafe_b64decode(share.removeprefix("u!") + "==").decode()
        if not (item := next((i for i in self._teams.items.values() if i.url == url), None)):
            raise Refusal(404, "itemNotFound")
        return {
            "size": len(item.content),
            "createdBy": {"user": {"id": item.owner}},
            "parentReference": {"driveId": "drive", "id": item.folder},
            "@microsoft.graph.downloadUrl": f"{self._teams.url}/download/{item.id}",
        }

    async def upload(self, request, folder, name):
        self._need("Files.ReadWrite.All")
        same = [i for i in self._teams.items.values() if (i.folder, i.name) == (folder, name)]
        if same and request.query.get("@microsoft.graph.conflictBehavior") != "rename":
            self._teams.violations.append("an upload replaced a file")
        name = name.replace(".", " 1.") if same else name
        item = self._teams.add_item(name, await request.read(), APP, folder)
        return {"name": item.name, "webUrl": item.url}

    async def download(self, request, id):
        return web.Response(body=self._teams.items[id].content)

    async def upload_session(self, request, id):
        content = await request.read()
        if request.headers.get("Content-Range") != f"bytes 0-{len(content) - 1}/{len(content)}":
            raise Refusal(416, "invalidRange")
        self._teams.items[id].content = content
        return {"id": id}
