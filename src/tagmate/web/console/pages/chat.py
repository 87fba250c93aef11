"""Chat: the whole teammate, in local channels."""

import asyncio
import re
import secrets
import time
from collections.abc import Sequence
from math import inf
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response, UploadFile
from fastapi.responses import FileResponse, RedirectResponse

from tagmate.core.chat import Click, Deletion, File, Message, Person, Place, Role
from tagmate.core.errors import NotAllowed, TagmateError
from tagmate.core.news import chat_in
from tagmate.governance import audit
from tagmate.platforms.local import files
from tagmate.platforms.local.names import local_channel
from tagmate.runtime.board import note_key, remove_post, stored_post
from tagmate.runtime.context import Scope
from tagmate.runtime.intake import MAX_MESSAGE
from tagmate.store.channels import is_known, save_channel
from tagmate.store.database import Tx
from tagmate.store.local_people import Account, all_accounts
from tagmate.store.messages import files_in, find_message, thread_lines
from tagmate.web import trial
from tagmate.web.console import talk
from tagmate.web.console.connecting import model_problem
from tagmate.web.console.gates import MemberScope, Operator, SignedIn
from tagmate.web.console.viewer import NotFound, Viewer, is_chat
from tagmate.web.console.views import Entry, done, page

router = APIRouter(include_in_schema=False)
MENU = [Entry("Chat", "/chat", "chat", 10, shown_to="chatter")]

MAX_FILES = 10
_HOME = local_channel("general")
_TAG = re.compile(r"(?<![\w<])@tagmate\b[,:]?", re.IGNORECASE)

Text = Annotated[str, Form()]


def _room(scope: MemberScope) -> Scope:
    if not is_chat(scope.channel):
        raise NotFound("That channel is in another chat, so talk to Tagmate there.")
    return scope


Room = Annotated[Scope, Depends(_room)]


@router.get("/chat")
async def enter(viewer: SignedIn) -> Response:
    if not viewer.chats_here:
        raise NotAllowed("Local channels are for people whom the operator has invited.")
    if not await viewer.services.db.read(is_known, _HOME):
        await viewer.services.db.write(save_channel, _HOME)
    return RedirectResponse(f"/chat/{_HOME.folder}", 303)


@router.post("/chat/new")
async def add_channel(request: Request, viewer: Operator, name: Text = "") -> Response:
    """Each channel has a budget of its own, so adding one is the operator's to do."""
    channel = local_channel("-".join(name.split()))
    if channel.id == trial.CHANNEL:
        raise TagmateError(f"#{trial.CHANNEL} is where checks are recorded. Choose another name.")

    def add(tx: Tx) -> None:
        if not is_known(tx, channel):
            audit.record(tx, "channel_added", viewer.person.id, save_channel(tx, channel))

    await viewer.services.db.write(add)
    return done(request, f"/chat/{channel.folder}")


@router.get("/chat/{folder}")
async def channel(request: Request, scope: Room, older: float = inf) -> Response:
    return await _show(request, scope, older, thread="")


@router.get("/chat/{folder}/t/{thread}")
async def thread(
    request: Request, scope: Room, thread: str, older: float = inf, before: float = inf
) -> Response:
    place = Place(scope.channel, thread)
    shown = await talk.thread_of(scope, request.state.app.board, place, _me(scope).id, before)
    return await _show(request, scope, older, thread=thread, shown=shown, is_latest=before == inf)


@router.post("/chat/{folder}/say")
async def say(
    request: Request,
    scope: Room,
    text: Text = "",
    thread: Text = "",
    ask: Annotated[bool, Form()] = False,
    attached: list[UploadFile | str] | None = None,
) -> Response:
    text, tags = _TAG.subn("Tagmate", text.replace("\r\n", "\n").strip())
    text = re.sub(r"^Tagmate\s+", "", text) if tags else text
    uploads = [file for file in attached or () if not isinstance(file, str) and file.filename]
    if not (text or uploads):
        raise TagmateError("Write something first, or attach a file.")
    if len(text) > MAX_MESSAGE:
        raise TagmateError(f"That is over {MAX_MESSAGE:,} characters. Attach it as a file.")
    if len(uploads) > MAX_FILES:
        raise TagmateError(f"A message can have up to {MAX_FILES} files.")
    addressed, me = ask or bool(tags), _me(scope)
    if addressed and (refusal := scope.services.refusal(scope.channel, me)):
        raise NotAllowed(refusal)
    if thread and not await scope.db.read(_exists, scope.channel_id, thread):
        raise NotFound("That thread is gone. Start a new one.")
    key = secrets.token_hex(8)
    place, kept = Place(scope.channel, thread or key), [await _keep(scope, f) for f in uploads]
    text = _with_mentions(text, await scope.db.read(all_accounts)) if "@" in text else text
    message = Message(place, key, me, text, time.time(), addressed, files=tuple(kept))
    if thread:
        await scope.db.write(remove_post, note_key(thread, me.id))
    await request.state.app.local.receive(message)
    return _back(request, scope, place.thread)


@router.post("/chat/{folder}/t/{thread}/click")
async def click(request: Request, scope: Room, thread: str, button: Text = "") -> Response:
    """Intake authorises a click, as it does on any platform. No button only dismisses a note."""
    place, me, app = Place(scope.channel, thread), _me(scope), request.state.app
    action, _, value = button.partition(" ")
    await scope.db.write(remove_post, note_key(thread, me.id))
    if action:
        await app.local.receive(Click(place, me, action[:100], value[:500], "console"))
    return _back(request, scope, thread)


@router.post("/chat/{folder}/m/{key}/delete")
async def delete(request: Request, scope: Room, key: str) -> Response:
    message = await scope.db.read(find_message, scope.channel_id, key)
    if not message or message.deleted:
        raise NotFound("That message is gone already.")
    if message.author_id != _me(scope).id:
        scope.require(Role.ADMIN, "delete someone else's message")
        await scope.db.write(audit.record, "message_deleted", _me(scope).id, scope.channel_id)
    await request.state.app.local.receive(Deletion(scope.channel, key))
    left = await scope.db.read(_exists, scope.channel_id, message.thread)
    return _back(request, scope, message.thread if left else "")


@router.get("/chat/{folder}/m/{key}/files/{number}")
async def download(scope: Room, key: str, number: int) -> Response:
    """A file is found through its message, so no address names a path."""
    data_dir = scope.services.settings.data_dir
    file = await scope.db.read(_file_of, scope.channel_id, key, number)
    if file is None:
        raise NotFound("That file is gone.")
    path = (
        files.attached_path(data_dir, scope.channel, file)
        if file.id
        else files.shared_path(data_dir, scope.channel, key, file.name)
    )
    if not await asyncio.to_thread(path.is_file):
        raise NotFound("That file is gone.")
    headers = {"Content-Security-Policy": "default-src 'none'; sandbox"}
    if talk.is_picture(file):
        return FileResponse(
            path, 200, headers, filename=file.name, content_disposition_type="inline"
        )
    return FileResponse(path, 200, headers, "application/octet-stream", filename=file.name)


async def _show(request: Request, scope: Scope, older: float, **values: object) -> Response:
    viewer: Viewer = request.state.viewer
    threads, more = await scope.db.read(talk.latest_threads, scope.channel_id, older)
    known = (room.channel for room in (await viewer.scopes()).values())
    rooms = sorted((c for c in known if is_chat(c) and c.id != trial.CHANNEL), key=lambda c: c.name)
    values |= {"rooms": rooms, "here": scope.channel, "threads": threads, "more": more}
    values |= {"me": _me(scope), "problem": model_problem(scope.services, scope.channel.folder)}
    values |= {"topic": chat_in(scope.channel.folder), "is_picture": talk.is_picture}
    return await page(request, "chat.html", **values)


def _me(scope: Scope) -> Person:
    """Not `scope.person`, which can't be told while one of the channel's files is broken."""
    return scope.directors[0]


def _back(request: Request, scope: Scope, thread: str) -> Response:
    scope.services.news.publish(chat_in(scope.channel.folder))
    return done(request, f"/chat/{scope.channel.folder}" + f"/t/{thread}" * bool(thread))


def _exists(tx: Tx, channel_id: int, thread: str) -> bool:
    return bool(thread_lines(tx, channel_id, thread, limit=1))


async def _keep(scope: Scope, upload: UploadFile) -> File:
    base = re.split(r"[/\\]", upload.filename or "")[-1]
    name = "".join(filter(str.isprintable, base))[-120:].strip() or "file"
    where = scope.services.settings.data_dir, scope.channel, name
    return await asyncio.to_thread(files.keep_attached, *where, await upload.read())


def _with_mentions(text: str, accounts: Sequence[Account]) -> str:
    people = {account.person.name.lower(): account.person for account in accounts}
    names = "|".join(map(re.escape, sorted(people, key=len, reverse=True)))

    def mention(found: re.Match[str]) -> str:
        person = people.get((found[1] or "").lower())
        return f"<@{person.id}|{person.name}>" if person else found[0]

    return re.sub(rf"`[^`]*`|(?<![\w<])@({names})(?!\w)", mention, text, flags=re.IGNORECASE)


def _file_of(tx: Tx, channel_id: int, key: str, number: int) -> File | None:
    if (shown := stored_post(tx, channel_id, key)) and shown.file:
        return File("", shown.file)
    message = find_message(tx, channel_id, key)
    found = files_in(message.files) if message else []
    return found[number] if 0 <= number < len(found) else None
