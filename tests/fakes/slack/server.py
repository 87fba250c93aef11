"""The fake as tests hold it. The package's docstring describes it."""

import asyncio
import uuid

from aiohttp import web

from tagmate.platforms.slack.manifest import manifest
from tagmate.testing.loopback import serve, until
from tests.fakes.slack.events_api import EventsApi
from tests.fakes.slack.socket_mode import SocketMode
from tests.fakes.slack.web_api import Fault, WebApi
from tests.fakes.slack.workspace import ALICE, APP, BOT, TEAM, Workspace, buttons_in


class FakeSlack(Workspace):
    def __init__(
        self, agents=False, time_scale=0.02, stream_seconds=300, ack_seconds=3, http=False
    ):
        super().__init__()
        self.bot_token, self.app_token = "xoxb-fake-bot-token", "xapp-1-fake-app-token"
        # The app is installed from the real manifest, so a scope or event missing there shows.
        app = manifest(agents=agents)
        self.scopes = set(app["oauth_config"]["scopes"]["bot"])
        self.subscriptions = set(app["settings"]["event_subscriptions"]["bot_events"])
        self.agents_enabled, self.stream_seconds = agents, stream_seconds
        self.identity = {}  # Overrides fields of auth.test.
        self.page_size = 1000
        self.calls = []
        self.socket = SocketMode(ack_seconds, time_scale)
        self.http = EventsApi(time_scale) if http else None
        self._events = self.http or self.socket
        self._api = WebApi(self, time_scale)
        self.rates = self._api.rates
        self._mention_first = False

    async def __aenter__(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_route("*", "/api/{method}", self._api.handle)
        app.router.add_get("/socket", self.socket.handle)
        app.router.add_get("/files/{id}", self._api.download)
        app.router.add_post("/upload/{id}", self._api.upload)
        app.router.add_post("/respond/{id}", self._api.respond)
        self._runner, self.url = await serve(app, cancel=False)
        self.api_url = f"{self.url}/api/"
        return self

    async def __aexit__(self, *error):
        for fault in self._api.faults:
            fault.release()
        await self._events.close()
        await self._runner.cleanup()

    @property
    def env(self):
        if self.http:
            api = {"SLACK_BOT_TOKEN": self.bot_token, "SLACK_API_URL": self.api_url}
            return api | {"SLACK_SIGNING_SECRET": self.http.secret} | self.http.port.env
        return {
            "SLACK_BOT_TOKEN": self.bot_token,
            "SLACK_APP_TOKEN": self.app_token,
            "SLACK_API_URL": self.api_url,
        }

    @property
    def connected(self):
        return self.http.port.open if self.http else bool(self.socket.live)

    @property
    def unacked(self):
        return list(self._events.unacked.values())

    def called(self, method):
        return [call.args for call in self.calls if call.method == method]

    async def until(self, predicate, timeout=10):
        def explain():
            return f"The last calls: {[(call.method, call.error) for call in self.calls[-12:]]}"

        return await until(predicate, timeout, explain)

    async def emit(self, event, **wrapper):
        ids = {"team_id": TEAM, "api_app_id": APP, "event_id": f"Ev{uuid.uuid4().hex}"}
        event = {"event_ts": event.get("ts") or self.next_ts()} | event
        await self._events.send(
            "events_api", {"type": "event_callback", "event": event} | ids | wrapper
        )

    async def _emit_in(self, channel, event):
        kind = self.kind(channel)
        name = {"channel": "channels", "group": "groups"}.get(kind, kind)
        if event["type"] == "message":
            heard = self.joined(channel) and f"message.{name}" in self.subscriptions
            event = {"ts": self.next_ts(), "channel_type": kind} | event
        else:
            heard = event["type"] in self.subscriptions
        if heard:
            shared = bool(self.channels[channel].get("is_ext_shared"))
            await self.emit(event | {"channel": channel}, is_ext_shared_channel=shared)

    async def announce(self, channel, message):
        """A mention comes as two events, in either order."""
        events = [message]
        if f"<@{BOT}>" in message["text"] and self.kind(channel) != "im":
            self._mention_first = not self._mention_first
            events.insert(0 if self._mention_first else 1, message | {"type": "app_mention"})
        for event in events:
            await self._emit_in(channel, event)

    async def say(self, channel, user, text="", thread=None, files=None, **fields):
        if files:
            shared = [self.add_file(name, content) for name, content in dict(files).items()]
            fields = {"subtype": "file_share", "files": shared} | fields
        message = self.store(channel, user, {"text": text, **fields}, thread)
        await self.announce(channel, message)
        return message["ts"]

    async def mention(self, channel, user, text="", thread=None, files=None, **fields):
        return await self.say(channel, user, f"<@{BOT}> {text}".strip(), thread, files, **fields)

    async def edit(self, channel, ts, text=None, **fields):
        """Without `text` the message is not marked as edited, as when a link unfurls."""
        message = self.find(channel, ts)
        before = dict(message)
        if text is not None:
            message |= {"text": text, "edited": {"user": message.get("user"), "ts": self.next_ts()}}
        message |= fields
        change = {"subtype": "message_changed", "message": message, "previous_message": before}
        await self._emit_in(channel, {"type": "message", "hidden": True, **change})

    async def delete(self, channel, ts):
        await self._emit_in(channel, self.remove(channel, ts))

    async def react(self, channel, ts, user, emoji, added=True):
        kind = "reaction_added" if added else "reaction_removed"
        item = {"type": "message", "channel": channel, "ts": ts}
        event = {"type": kind, "user": user, "reaction": emoji, "item": item}
        if kind in self.subscriptions and "reactions:read" in self.scopes:
            await self.emit(event | {"item_user": self.find(channel, ts).get("user")})

    async def invite(self, channel):
        self.channels[channel]["is_member"] = True
        await self._emit_in(channel, {"type": "member_joined_channel", "user": BOT})
        await self.say(channel, BOT, "has joined", subtype="channel_join")
        self.messages[channel].popitem()  # It is no reply of the app's.

    async def kick(self, channel):
        self.channels[channel]["is_member"] = False
        await self._emit_in(channel, {"type": f"{self.kind(channel)}_left"})

    async def click(self, user, shown, label):
        assert shown.only_for in (None, user), "Only its reader sees an ephemeral."
        assert label in shown.buttons, f"No {label!r} among {shown.buttons}."
        container = {"type": "message", "channel_id": shown.channel, "message_ts": shown.ts}
        container["is_ephemeral"] = bool(shown.only_for)
        payload = {
            "type": "block_actions",
            "user": {"id": user, "team_id": self.people[user]["team_id"]},
            "channel": {"id": shown.channel},
            "container": container | ({"thread_ts": shown.thread} if shown.thread else {}),
            "actions": [buttons_in(shown.raw)[shown.buttons.index(label)]],
            "response_url": self._api.response_url(user, shown),
        }
        await self._events.send(
            "interactive", payload | ({} if shown.only_for else {"message": shown.raw})
        )

    async def press_stop(self, channel, thread, user=ALICE):
        assert self.status(channel, thread) == "processing", "Slack shows no Stop button now."
        streams = [reply.ts for reply in self.replies(channel, thread) if reply.streaming]
        for ts in streams:
            self.streams[ts]["ended"] = "stopped_by_user"
        event = {"thread_ts": thread, "user": user, "streaming_message_ts": streams}
        await self._emit_in(channel, {"type": "agent_session_stopped", **event})

    async def redeliver(self):
        for payload in list(self._events.sent):
            await self._events.send("events_api", payload)

    def fail(self, method, how, times=1, after=False, retry_after=0.05, when=lambda args: True):
        fault = Fault(method, how, times, after, retry_after, when)
        self._api.faults.append(fault)
        return fault

    def expire_streams(self):
        for stream in self.streams.values():
            stream["until"] = 0

    async def drop_socket(self):
        self.socket.drop()
        await asyncio.sleep(0)

    async def disconnect(self, reason="refresh_requested"):
        await self.socket.write({"type": "disconnect", "reason": reason})

    def silence_socket(self):
        """The socket stays open, but nothing passes, not even a pong."""
        self.socket.silent.update(self.socket.open)
