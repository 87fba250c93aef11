"""Slack's limits on scopes, rates, sizes and shapes."""

import math
import time

# Method: (scope, calls a minute). A scope that starts with ":" depends on the kind of channel.
METHODS = {
    "agents.sessions.setStatus": ("assistant:write", 600),
    "apps.connections.open": (None, 1),
    "auth.test": (None, 600),
    "canvases.create": ("canvases:write", 20),
    "chat.appendStream": ("chat:write", 100),
    "chat.delete": ("chat:write", 50),
    "chat.postEphemeral": ("chat:write", 100),
    "chat.postMessage": ("chat:write", 60),
    "chat.startStream": ("chat:write", 20),
    "chat.stopStream": ("chat:write", 20),
    "chat.update": ("chat:write", 50),
    "conversations.history": (":history", 50),
    "conversations.info": (":read", 50),
    "conversations.members": (":read", 100),
    "conversations.replies": (":history", 50),
    "files.completeUploadExternal": ("files:write", 100),
    "files.getUploadURLExternal": ("files:write", 100),
    "files.info": ("files:read", 100),
    "reactions.add": ("reactions:write", 50),
    "users.conversations": (None, 20),
    "users.info": ("users:read", 100),
    "users.list": ("users:read", 20),
}
BURSTS = {"apps.connections.open": 10, "chat.postMessage": 10}
SCOPE_PREFIX = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}


class SlackError(Exception):
    def __init__(self, code, **more):
        self.body = {"ok": False, "error": code, **more}


def require(condition, code):
    if not condition:
        raise SlackError(code)


class Rates:
    def __init__(self, time_scale):
        self.time_scale, self._buckets = time_scale, {}

    def wait(self, method, channel):
        """Count a call. If it is one too many, the seconds for Retry-After."""
        per_minute, now = METHODS[method][1], time.monotonic()
        burst, per_second = BURSTS.get(method, per_minute), per_minute / 60 / self.time_scale
        key = (method, channel if method == "chat.postMessage" else None)
        left, then = self._buckets.get(key, (burst, now))
        left = min(burst, left + (now - then) * per_second)
        if left < 1:
            return math.ceil((1 - left) * 60 / per_minute) * self.time_scale
        self._buckets[key] = (left - 1, now)
        return None


def _sized(text, most):
    return isinstance(text, str) and 0 < len(text) <= most


def _text(item, most, kinds=("plain_text", "mrkdwn")):
    return isinstance(item, dict) and item.get("type") in kinds and _sized(item.get("text"), most)


def _button(item):
    return (
        item.get("type") == "button"
        and _text(item.get("text"), 75, ["plain_text"])
        and _sized(item.get("action_id", "-"), 255)
        and _sized(item.get("value", "-"), 2000)
        and item.get("style", "primary") in ("primary", "danger")
    )


def _block(block):
    elements = block.get("elements", [])
    match block.get("type"):
        case "markdown":
            return isinstance(block.get("text"), str) and block["text"].strip()
        case "section":
            return _text(block.get("text"), 3000)
        case "context":
            return 0 < len(elements) <= 10 and all(_text(item, 3000) for item in elements)
        case "actions":
            distinct = len({item.get("action_id") for item in elements}) == len(elements)
            return 0 < len(elements) <= 25 and distinct and all(map(_button, elements))
    return block.get("type") == "divider"


def check_content(args, most_text=40_000):
    blocks = args.get("blocks") or []
    require(isinstance(blocks, list), "invalid_blocks_format")
    require(len(blocks) <= 50 and all(map(_block, blocks)), "invalid_blocks")
    require(all(_sized(b.get("block_id", "-"), 255) for b in blocks), "invalid_blocks")
    markdown = sum(len(b["text"]) for b in blocks if b["type"] == "markdown")
    require(markdown <= 12_000, "msg_blocks_too_long")
    require(len(args.get("text") or "") <= most_text, "msg_too_long")
    if metadata := args.get("metadata"):
        named = "." not in metadata.get("event_type", ".")
        require(
            named and isinstance(metadata.get("event_payload"), dict), "invalid_metadata_format"
        )


def check_chunk(chunk):
    if chunk.get("type") == "task_update":
        known = chunk.get("status") in ("pending", "in_progress", "complete", "error")
        require(known and chunk.get("id") and _sized(chunk.get("title"), 256), "invalid_chunks")
    else:
        require(chunk.get("type") == "markdown_text" and chunk.get("text"), "invalid_chunks")
