"""The HTTP API. A handler gets the fake, the call, and the values in its path."""

import time

from tests.fakes.discord import world
from tests.fakes.discord.rules import check_message, effects, require, well_formed
from tests.fakes.discord.world import BOT

ROUTES = {}
MESSAGES = "/channels/{channel_id}/messages"
MESSAGE = MESSAGES + "/{message_id}"


def route(name):
    return lambda handler: ROUTES.setdefault(name, handler)


def _server(fake, id):
    require(id in fake.servers and BOT in fake.servers[id].members, 404, 10004, "Unknown Guild")
    return fake.servers[id]


def _room(fake, id, needs=0):
    require(id in fake.rooms, 404, 10003, "Unknown Channel")
    require(fake.rooms[id].allows(world.VIEW), 403, 50001, "Missing Access")
    require(fake.rooms[id].allows(needs), 403, 50013, "Missing Permissions")
    return fake.rooms[id]


def _message(room, id):
    require(id in room.messages, 404, 10008, "Unknown Message")
    return room.messages[id]


def _own(fake, channel_id, message_id):
    room = _room(fake, channel_id)
    require(_message(room, message_id)["author"]["id"] == BOT, 403, 50005, "Another's message")
    require(not room.archived, 400, 50083, "Thread is archived")
    return room


def _record(fake, room, raw, body, **more):
    fake.written.setdefault((room.server or room).id, {})[raw["id"]] = room, raw
    fake.effects[raw["id"]] = effects(body) | more
    return raw


async def _post(fake, room, body, files):
    check_message(body, files)
    reply_to = (body.get("message_reference") or {}).get("message_id")
    parts = {"components": body.get("components") or [], "flags": body.get("flags") or 0}
    id = await fake.say(
        room, BOT, body.get("content") or "", files=files, reply_to=reply_to, **parts
    )
    return _record(fake, room, room.messages[id], body)


@route("GET /users/{user_id}")
async def a_user(fake, call, user_id):
    require(user_id in world.NAMES, 404, 10013, "Unknown User")
    return world.user(user_id)


@route("GET /users/@me")
async def me(fake, call):
    return world.user(BOT)


@route("GET /applications/@me")
async def application(fake, call):
    return {"id": BOT, "flags": fake.content_intent << 19, **fake.application}


@route("GET /gateway/bot")
async def gateway(fake, call):
    left = {"total": 1000, "remaining": 1000 - fake.gateway.identifies, "max_concurrency": 1}
    limit = left | {"reset_after": fake.gateway.reset_after}
    return {"url": fake.gateway.url, "shards": 1, "session_start_limit": limit}


@route("GET /users/@me/guilds")
async def my_servers(fake, call):
    return [
        {"id": s.id, "name": s.name, "permissions": s.roles[s.id]["permissions"]}
        for s in fake.servers.values()
        if BOT in s.members
    ]


@route("GET /guilds/{guild_id}")
async def a_server(fake, call, guild_id):
    return _server(fake, guild_id).json()


@route("GET /guilds/{guild_id}/channels")
async def channels(fake, call, guild_id):
    return fake.describe(_server(fake, guild_id))["channels"]


@route("GET /guilds/{guild_id}/threads/active")
async def active_threads(fake, call, guild_id):
    return {"threads": fake.active(_server(fake, guild_id)), "members": []}


@route("GET /guilds/{guild_id}/members/{user_id}")
async def member(fake, call, guild_id, user_id):
    require(user_id in _server(fake, guild_id).members, 404, 10007, "Unknown Member")
    return fake.servers[guild_id].member(user_id)


@route("GET /channels/{channel_id}")
async def a_room(fake, call, channel_id):
    return _room(fake, channel_id).json()


@route("PATCH /channels/{channel_id}")
async def change_thread(fake, call, channel_id):
    await fake.archive(_room(fake, channel_id), call.body["archived"])
    return fake.rooms[channel_id].json()


@route("GET /channels/{channel_id}/thread-members/{user_id}")
async def thread_member(fake, call, channel_id, user_id):
    require(user_id in _room(fake, channel_id).members, 404, 10007, "Unknown Member")
    return {"id": channel_id, "user_id": user_id}


@route("GET /channels/{channel_id}/threads/archived/public")
async def archived_threads(fake, call, channel_id):
    parent = _room(fake, channel_id, world.HISTORY)
    found = [r for r in fake.rooms.values() if r.parent is parent and r.type == world.THREAD]
    return {"threads": [r.json() for r in found if r.archived], "members": [], "has_more": False}


@route(f"GET {MESSAGES}")
async def history(fake, call, channel_id):
    room, limit = _room(fake, channel_id), int(call.query.get("limit", 50))
    well_formed(0 < limit <= 100, "limit")
    after, before = int(call.query.get("after", -1)), int(call.query.get("before", 2**64))
    ids = sorted((id for id in room.messages if after < int(id) < before), key=int)
    ids = ids[:limit] if "after" in call.query else ids[-limit:]
    page = [fake.shown(room, room.messages[id]) for id in reversed(ids)]
    return page if room.allows(world.HISTORY) else []


@route(f"GET {MESSAGE}")
async def a_message(fake, call, channel_id, message_id):
    room = _room(fake, channel_id, world.HISTORY)
    return fake.shown(room, _message(room, message_id))


@route(f"POST {MESSAGES}")
async def send(fake, call, channel_id):
    needs = world.SEND_IN_THREADS if _room(fake, channel_id).parent else world.SEND
    needs |= world.ATTACH * bool(call.files) | world.HISTORY * ("message_reference" in call.body)
    room, nonce = _room(fake, channel_id, needs), call.body.get("nonce")
    require(room.type != world.FORUM, 400, 50008, "Cannot send messages in a non-text channel")
    if call.body.get("enforce_nonce") and nonce in fake.nonces:
        return _message(*fake.nonces[nonce])
    raw = await _post(fake, room, call.body, call.files)
    fake.nonces[nonce] = room, raw["id"]
    return raw | {"nonce": nonce}  # The history never has it.


@route(f"PATCH {MESSAGE}")
async def edit(fake, call, channel_id, message_id):
    room, body = _own(fake, channel_id, message_id), call.body
    check_message(body, {})
    parts = {name: body[name] for name in ("components", "flags") if name in body}
    await fake.edit(room, message_id, body["content"], **parts)
    return _record(fake, room, room.messages[message_id], body)


@route(f"DELETE {MESSAGE}")
async def delete(fake, call, channel_id, message_id):
    await fake.delete(_own(fake, channel_id, message_id), message_id)


@route(f"PUT {MESSAGE}/reactions/{{emoji_name}}/@me")
async def react(fake, call, channel_id, message_id, emoji_name):
    room = _room(fake, channel_id, world.REACT)
    require(not emoji_name.isascii(), 400, 10014, "Unknown Emoji")
    _message(room, message_id).setdefault("reactions", []).append({"emoji": {"name": emoji_name}})
    await fake.react(room, message_id, BOT, emoji_name)


@route(f"POST {MESSAGE}/threads")
async def open_thread(fake, call, channel_id, message_id):
    room = _room(fake, channel_id, world.OPEN_THREADS)
    require(room.type == world.TEXT, 400, 50024, "Cannot execute action on this channel type")
    well_formed(0 < len(call.body["name"]) <= 100, "name")
    _message(room, message_id)
    require(message_id not in fake.rooms, 400, 160004, "A thread has already been created")
    return (await fake.add_thread(room, call.body["name"], BOT, message_id)).json()


@route("POST /channels/{channel_id}/threads")
async def start_post(fake, call, channel_id):
    forum = _room(fake, channel_id, world.SEND)
    well_formed(forum.type == world.FORUM and 0 < len(call.body["name"]) <= 100, "post")
    thread = await fake.add_thread(forum, call.body["name"], BOT)
    await _post(fake, thread, call.body["message"], call.files)
    return thread.json()


@route("POST /interactions/{interaction_id}/{interaction_token}/callback")
async def answer_click(fake, call, interaction_id, interaction_token):
    click = fake.clicks.get(interaction_token)
    require(click and time.monotonic() < click["at"] + 3, 404, 10062, "Unknown interaction")
    require(not click["answered"], 400, 40060, "Interaction has already been acknowledged")
    click["answered"] = True


@route("POST /webhooks/{webhook_id}/{webhook_token}")
async def follow_up(fake, call, webhook_id, webhook_token):
    click, body = fake.clicks.get(webhook_token), call.body
    require(webhook_id == BOT and click and click["answered"], 404, 10015, "Unknown Webhook")
    if not body.get("flags", 0) & 64:
        return await _post(fake, click["room"], body, {})
    check_message(body, {})
    raw = body | {"id": fake.new_id(), "channel_id": click["room"].id, "attachments": []}
    return _record(fake, click["room"], raw, body, only_for=click["who"])
