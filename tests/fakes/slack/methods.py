"""The Web API's methods: `chat.update` is `chat_update`."""

import time

from tests.fakes.slack.rules import SCOPE_PREFIX, SlackError, check_chunk, check_content, require
from tests.fakes.slack.workspace import BOT, BOT_ID, TEAM

TYPES = {"public_channel": "channel", "private_channel": "group", "im": "im", "mpim": "mpim"}
STATUSES = ("processing", "active", "suspended", "closed")


def _content(args):
    return {key: args[key] for key in ("text", "blocks", "metadata") if key in args}


class Methods:
    def __init__(self, slack):
        self.slack = slack

    def need(self, scope):
        if scope not in self.slack.scopes:
            raise SlackError("missing_scope", needed=scope)

    def channel(self, args, key="channel", member=True):
        channel, slack = args.get(key), self.slack
        require(channel in slack.channels, "channel_not_found")
        require(slack.joined(channel) or slack.kind(channel) == "channel", "channel_not_found")
        require(slack.joined(channel) or not member, "not_in_channel")
        return channel

    def page(self, key, items, args):
        start = int(args.get("cursor") or 0)
        end = start + min(int(args.get("limit") or 100), self.slack.page_size)
        more = end < len(items)
        cursor = {"next_cursor": str(end) if more else ""}
        return {key: items[start:end], "has_more": more, "response_metadata": cursor}

    def between(self, messages, args):
        oldest, latest = float(args.get("oldest") or 0), float(args.get("latest") or "inf")
        return [m for m in messages if oldest < float(m["ts"]) < latest]

    def message_page(self, messages, args):
        if str(args.get("include_all_metadata")).lower() not in ("1", "true"):
            messages = [{k: v for k, v in m.items() if k != "metadata"} for m in messages]
        return self.page("messages", messages, args)

    async def auth_test(self, args):
        ids = {"team_id": TEAM, "user_id": BOT, "bot_id": BOT_ID}
        names = {"url": "https://example.slack.com/", "team": "Example", "user": "tagmate"}
        return ids | names | self.slack.identity

    async def apps_connections_open(self, args):
        return {"url": self.slack.url.replace("http", "ws") + "/socket"}

    async def users_info(self, args):
        require(args.get("user") in self.slack.people, "user_not_found")
        return {"user": self.slack.people[args["user"]]}

    async def users_list(self, args):
        return self.page("members", list(self.slack.people.values()), args)

    async def users_conversations(self, args):
        slack = self.slack
        kinds = [TYPES[name] for name in args.get("types", "public_channel").split(",")]
        for kind in kinds:
            self.need(f"{SCOPE_PREFIX[kind]}:read")
        found = [
            {key: value for key, value in info.items() if key != "is_member"}
            for channel, info in slack.channels.items()
            if slack.joined(channel) and slack.kind(channel) in kinds
        ]
        return self.page("channels", found, args)

    async def conversations_info(self, args):
        return {"channel": self.slack.channels[self.channel(args, member=False)]}

    async def conversations_members(self, args):
        info = self.slack.channels[self.channel(args, member=False)]
        staff = [id for id, user in self.slack.people.items() if not user.get("is_restricted")]
        return self.page("members", list(info.get("members", staff)), args)

    async def conversations_history(self, args):
        top = [
            m
            for m in self.slack.messages[self.channel(args)].values()
            if m.get("thread_ts", m["ts"]) == m["ts"] or m.get("subtype") == "thread_broadcast"
        ]
        top.sort(key=lambda m: -float(m["ts"]))
        return self.message_page(self.between(top, args), args)

    async def conversations_replies(self, args):
        channel = self.channel(args)
        root = self.slack.find(channel, args.get("ts"), "thread_not_found")
        others = (m for m in self.slack.messages[channel].values() if m is not root)
        replies = [m for m in others if m.get("thread_ts") == root["ts"]]
        return self.message_page([root, *self.between(replies, args)], args)

    async def chat_postMessage(self, args):
        channel = self.channel(args)
        require(not self.slack.channels[channel].get("is_archived"), "is_archived")
        require(args.get("text") or args.get("blocks"), "no_text")
        check_content(args)
        ts = await self.slack.say(channel, BOT, thread=args.get("thread_ts"), **_content(args))
        return {"channel": channel, "ts": ts}

    async def chat_postEphemeral(self, args):
        channel, slack = self.channel(args), self.slack
        require(args.get("user") in slack.people, "user_not_in_channel")
        require(args.get("text") or args.get("blocks"), "no_text")
        require("metadata" not in args, "invalid_arguments")
        check_content(args)
        message = {"ts": slack.next_ts(), "thread_ts": args.get("thread_ts", ""), **_content(args)}
        slack.whispers.append(slack.show(channel, message, only_for=args["user"]))
        return {"message_ts": message["ts"]}

    def own(self, args, refusal):
        message = self.slack.find(self.channel(args), args.get("ts"))
        require(message.get("user") == BOT, refusal)
        return message

    async def chat_update(self, args):
        self.own(args, "cant_update_message")
        require(not self.slack.is_streaming(args["ts"]), "streaming_state_conflict")
        require(args.get("text") or args.get("blocks"), "no_text")
        check_content(args, most_text=4000)
        await self.slack.edit(args["channel"], args["ts"], **_content(args))
        return {"channel": args["channel"], "ts": args["ts"]}

    async def chat_delete(self, args):
        self.own(args, "cant_delete_message")
        await self.slack.delete(args["channel"], args["ts"])
        return {}

    async def chat_startStream(self, args):
        channel, slack = self.channel(args), self.slack
        require(slack.agents_enabled, "feature_disabled")
        slack.find(channel, args.get("thread_ts"), "invalid_thread_ts")
        if slack.kind(channel) != "im":
            require(args.get("recipient_user_id"), "missing_recipient_user_id")
            require(args.get("recipient_team_id"), "missing_recipient_team_id")
        until = time.monotonic() + slack.stream_seconds
        stream = {"mode": None, "text": "", "tasks": {}, "until": until, "ended": None}
        content = self.extend(stream, args)
        ts = slack.next_ts()
        slack.streams[ts] = stream
        slack.sessions[channel, args["thread_ts"]] = "processing"
        await slack.say(channel, BOT, thread=args["thread_ts"], ts=ts, **content)
        return {"channel": channel, "ts": ts}

    def extend(self, stream, args):
        """Add a call's text and tasks to a stream, and return its message's content."""
        chunks, text = args.get("chunks") or [], args.get("markdown_text") or ""
        require(not (chunks and text), "cannot_provide_both_markdown_text_and_chunks")
        mode = "chunks" if chunks else "text" if text else stream["mode"]
        require(stream["mode"] in (None, mode), "streaming_mode_mismatch")
        for chunk in chunks:
            check_chunk(chunk)
        text = stream["text"] + text + "".join(chunk.get("text", "") for chunk in chunks)
        require(len(text) <= 12_000, "msg_too_long")
        stream |= {"mode": mode, "text": text}
        stream["tasks"] |= {c["id"]: c | {"type": "task_card"} for c in chunks if "id" in c}
        body = [{"type": "markdown", "text": text}] if text else []
        return {"text": text, "blocks": [*stream["tasks"].values(), *body]}

    def open_stream(self, args):
        self.own(args, "message_not_owned_by_app")
        stream = self.slack.streams.get(args["ts"], {})
        error = stream.get("ended") or "message_not_in_streaming_state"
        require(self.slack.is_streaming(args["ts"]), error)
        return stream

    async def chat_appendStream(self, args):
        stream = self.open_stream(args)
        require(args.get("chunks") or args.get("markdown_text"), "invalid_arguments")
        require("blocks" not in args and "metadata" not in args, "invalid_arguments")
        await self.slack.edit(args["channel"], args["ts"], **self.extend(stream, args))
        return {"channel": args["channel"], "ts": args["ts"]}

    async def chat_stopStream(self, args):
        stream, slack = self.open_stream(args), self.slack
        check_content(args)
        require(args.get("session_status", "active") in STATUSES, "invalid_arguments")
        content = self.extend(stream, args)
        for task in stream["tasks"].values():
            task["status"] = "complete" if task["status"] == "complete" else "error"
        content["blocks"] += args.get("blocks") or []
        stream["ended"] = "message_not_in_streaming_state"
        thread = slack.find(args["channel"], args["ts"])["thread_ts"]
        slack.sessions[args["channel"], thread] = args.get("session_status", "active")
        await slack.edit(args["channel"], args["ts"], **_content(args) | content)
        return {"channel": args["channel"], "ts": args["ts"]}

    async def agents_sessions_setStatus(self, args):
        require(self.slack.agents_enabled, "feature_disabled")
        require(args.get("status") in STATUSES and args.get("thread_ts"), "invalid_arguments")
        self.slack.sessions[self.channel(args, "channel_id"), args["thread_ts"]] = args["status"]
        return {}

    async def reactions_add(self, args):
        channel, ts = self.channel(args), args.get("timestamp")
        require(args["name"] not in self.slack.reactions(channel, ts), "already_reacted")
        self.slack.find(channel, ts).setdefault("reactions", []).append({"name": args["name"]})
        return {}

    async def files_info(self, args):
        require(args.get("file") in self.slack.files, "file_not_found")
        return {"file": self.slack.files[args["file"]]}

    async def files_getUploadURLExternal(self, args):
        require(args.get("filename") and 0 < int(args["length"]) <= 10**9, "invalid_arguments")
        file = self.slack.add_file(args["filename"], b"")
        file["size"] = int(args["length"])
        return {"file_id": file["id"], "upload_url": f"{self.slack.url}/upload/{file['id']}"}

    async def files_completeUploadExternal(self, args):
        channel, slack = self.channel(args, "channel_id"), self.slack
        check_content(args)
        files = [slack.files[file["id"]] for file in args["files"]]
        require(all(len(slack.contents[f["id"]]) == f["size"] for f in files), "file_not_found")
        fields = {"files": files, "blocks": args.get("blocks"), "subtype": "file_share"}
        await slack.announce(channel, slack.store(channel, BOT, fields, args.get("thread_ts")))
        return {"files": [{"id": file["id"]} for file in files]}

    async def canvases_create(self, args):
        document = args.get("document_content", {})
        require(document.get("type") == "markdown", "invalid_arguments")
        canvas_id = f"F0CANVAS{len(self.slack.canvases)}"
        self.slack.canvases[canvas_id] = {
            "channel": self.channel(args, "channel_id"),
            "title": args.get("title"),
            "markdown": document["markdown"],
        }
        return {"canvas_id": canvas_id}
