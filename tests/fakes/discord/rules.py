"""What Discord refuses: malformed messages, and too many requests."""

import re
import time
from collections import deque

from tests.fakes.discord.world import buttons

INVALID_BODY, EMPTY_MESSAGE, TOO_LARGE = 50035, 50006, 40005
MOST_FILE = 10 * 2**20
# Requests, and the seconds that they are counted over, for each channel.
BUCKETS = {
    "POST /channels/{channel_id}/messages": (5, 5),
    "PATCH /channels/{channel_id}/messages/{message_id}": (5, 5),
    "DELETE /channels/{channel_id}/messages/{message_id}": (5, 1),
    "GET /channels/{channel_id}/messages": (5, 1),
    "PUT /channels/{channel_id}/messages/{message_id}/reactions/{emoji_name}/@me": (1, 0.25),
}
USUAL_BUCKET = (50, 1)


class Refusal(Exception):
    def __init__(self, status, code, message, **more):
        self.status, self.code, self.body = status, code, {"code": code, "message": message, **more}


def require(condition, status, code, message):
    if not condition:
        raise Refusal(status, code, message)


def well_formed(condition, message):
    require(condition, 400, INVALID_BODY, f"Invalid Form Body: {message}")


def check_message(body, files):
    content, rows, keys = body.get("content") or "", body.get("components") or [], buttons(body)
    require(content.strip() or files or rows, 400, EMPTY_MESSAGE, "Cannot send an empty message")
    well_formed(len(content) <= 2000, "content is over 2,000 characters")
    well_formed(len(str(body.get("nonce", ""))) <= 25, "nonce is too long")
    well_formed(len(rows) <= 5 and all(0 < len(r["components"]) <= 5 for r in rows), "rows")
    well_formed(
        all(0 < len(k["label"]) <= 80 and len(k["custom_id"]) <= 100 for k in keys), "button"
    )
    well_formed(len({key["custom_id"] for key in keys}) == len(keys), "custom_id is repeated")
    require(all(len(f) <= MOST_FILE for f in files.values()), 413, TOO_LARGE, "Too large")


def effects(body):
    """What posting this does. An edit that leaves a switch out turns it back on."""
    content, allowed = body.get("content") or "", body.get("allowed_mentions")
    kinds = allowed.get("parse", []) if allowed else ["everyone", "roles", "users"]
    crowd = "everyone" in kinds and re.search("@everyone|@here", content)
    named = re.findall("<@([0-9]+)>", content)
    return {
        "pings_all": bool(crowd or ("roles" in kinds and "<@&" in content)),
        "pings": [id for id in named if "users" in kinds or id in allowed.get("users", ())],
        "previews": "http" in content and not (body.get("flags") or 0) & 4,
    }


class Rates:
    def __init__(self, time_scale):
        self.time_scale = time_scale
        self._all, self._buckets = deque(maxlen=50), {}

    def take(self, route, major):
        """The headers of a request that is let through."""
        now = time.monotonic()
        if len(self._all) == 50 and (wait := self._all[0] + self.time_scale - now) > 0:
            raise limited(wait, everywhere=True)
        self._all.append(now)
        size, window = BUCKETS.get(route, USUAL_BUCKET)
        left, resets_at = self._buckets.get((route, major), (0, 0))
        if now >= resets_at:
            left, resets_at = size, now + window * self.time_scale
        if not left:
            raise limited(resets_at - now)
        self._buckets[route, major] = left - 1, resets_at
        figures = {"Limit": size, "Remaining": left - 1, "Reset-After": f"{resets_at - now:.3f}"}
        return {f"X-RateLimit-{name}": str(value) for name, value in figures.items()}


def limited(wait, everywhere=False):
    more = {"retry_after": round(wait + 0.001, 3), "global": everywhere}
    return Refusal(429, 0, "You are being rate limited.", **more)
