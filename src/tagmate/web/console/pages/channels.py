"""The list of channels, and the files that are edited as text."""

import time
from dataclasses import dataclass
from typing import Annotated, get_args

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse

from tagmate.commands import files
from tagmate.commands.files import File, Name
from tagmate.commands.limits import outside_channels
from tagmate.core.chat import Role
from tagmate.core.errors import ConfigError
from tagmate.governance import usage
from tagmate.governance.filters import Filter
from tagmate.runtime.context import Scope
from tagmate.web import trial
from tagmate.web.console.desk import Desk, Done, Edit
from tagmate.web.console.gates import AdminScope, MemberScope, Operator, OperatorScope, SignedIn
from tagmate.web.console.tabs import CHANNEL, TABS, admin_tab, role_of, tab
from tagmate.web.console.viewer import is_chat
from tagmate.web.console.views import Entry, page

router = Desk("Channels")
MENU = [Entry("Channels", "/channels", "hash", 30, "member")]


@dataclass(frozen=True, slots=True)
class Listed:
    folder: str
    name: str
    platform: str
    kind: str
    joined: bool
    model: str
    problem: str  # Why its files can't be used.
    tokens_today: int
    usd_today: float


class Text(Edit):
    text: str


@router.reading("/channels")
async def list_channels(viewer: SignedIn) -> list[Listed]:
    """Those that you are in or lead, the busiest today first."""
    scopes = await viewer.scopes()
    today = await viewer.services.db.read(usage.report, ["channel"], Filter(since=time.time()))
    spent = {record["channel"]: (record["tokens"], record["usd"]) for record in today}
    found = []
    for scope in scopes.values():
        c = scope.channel
        if c.platform == "local" and (not is_chat(c) or c.id == trial.CHANNEL):
            continue
        about = c.folder, c.name, c.platform, c.kind, c.joined
        found.append(Listed(*about, *_state(scope), *spent.get(c.folder, (0, 0))))
    return sorted(found, key=lambda c: (not c.problem, -c.tokens_today, c.kind == "dm", c.name))


@router.page("/channels")
async def channels_page(
    request: Request,
    viewer: SignedIn,
    found: Annotated[list[Listed], Depends(list_channels)],
    q: str = "",
) -> Response:
    channels = {s.channel.folder: s.channel for s in (await viewer.scopes()).values()}
    wanted = q.strip().lstrip("#").casefold()
    found = [c for c in found if wanted in f"{c.name} {c.folder}".casefold()]
    return await page(request, "channels.html", found=found, channels=channels, q=q)


@router.page("/channels/default")
async def defaults_page(request: Request, viewer: Operator) -> Response:
    scope, names = outside_channels(viewer.services, viewer.person), get_args(Name)
    found = [await files.read_file(scope, name) for name in names]
    return await page(request, "defaults.html", found=found)


@router.action("/defaults/{name}", None)
async def replace_default(viewer: Operator, name: Name, body: Text) -> Done:
    return await _replace(outside_channels(viewer.services, viewer.person), name, body)


@router.page(CHANNEL)
async def channel_page(request: Request, scope: MemberScope) -> Response:
    role = role_of(request, scope)
    first = next(tab.name for tab in TABS if role >= tab.role)
    if role == Role.OPERATOR and _state(scope)[1]:
        first = "files"
    return RedirectResponse(f"{request.url.path}/{first}", 303)


@admin_tab(router, "instructions")
async def show_instructions(viewer: SignedIn, scope: AdminScope) -> File:
    await viewer.open(scope)
    return await files.read_file(scope, "CHANNEL.md")


@router.action(f"{CHANNEL}/instructions")
async def set_instructions(scope: AdminScope, body: Text) -> Done:
    return await _replace(scope, "CHANNEL.md", body)


@router.page(f"{CHANNEL}/files")
async def files_tab(request: Request, scope: OperatorScope) -> Response:
    found = [await files.read_file(scope, "tools.toml"), await files.read_file(scope, "BUDGET.md")]
    return await tab(request, scope, "files", found=found, problem=_state(scope)[1])


# `tools.toml` can name a command to run on this machine, so no token can write it.
@router.action(f"{CHANNEL}/files/{{name}}", None)
async def replace_file(scope: OperatorScope, name: Name, body: Text) -> Done:
    return await _replace(scope, name, body)


async def _replace(scope: Scope, name: Name, body: Text) -> Done:
    scope.seen = body.seen
    await files.replace_file(scope, name, body.text)
    return Done(f"Saved {name}. It applies from now on.")


def _state(scope: Scope) -> tuple[str, str]:
    """Its model, or what is wrong with its files."""
    try:
        return scope.config.llm.model or "", ""
    except ConfigError as error:
        return "", scope.services.clean(str(error))
