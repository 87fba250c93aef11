"""Set-up: what is connected, the chat platforms, and pairing."""

import asyncio
import json
from dataclasses import dataclass, replace
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Request, Response

from tagmate.app import App
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.platform import Adapter, Pairs
from tagmate.governance import pairing
from tagmate.platforms.slack.manifest import manifest
from tagmate.web.console import connecting
from tagmate.web.console.gates import Operator
from tagmate.web.console.viewer import NotFound, Viewer
from tagmate.web.console.views import Entry, done, page

router = APIRouter(include_in_schema=False)
MENU = [Entry("Set-up", "/setup", "sliders", 80, shown_to="operator")]

Text = Annotated[str, Form()]

# Each platform's icon, and its variables with what to call them and how they begin.
_FORMS = {
    "slack": (
        "hash",
        {
            "SLACK_APP_TOKEN": ("App-level token", "xapp-…"),
            "SLACK_BOT_TOKEN": ("Bot token", "xoxb-…"),
        },
    ),
    "discord": ("game", {"DISCORD_BOT_TOKEN": ("Bot token", "")}),
    "telegram": ("plane", {"TELEGRAM_BOT_TOKEN": ("Bot token", "123456789:AA…")}),
    "teams": (
        "people",
        {
            "TEAMS_APP_ID": ("Application id", ""),
            "TEAMS_TENANT_ID": ("Tenant id", ""),
            "TEAMS_APP_SECRET": ("Client secret", ""),
        },
    ),
}


@dataclass(frozen=True, slots=True)
class Link:
    """A chat platform, and how things stand with it."""

    name: str
    adapter: Adapter
    icon: str
    fields: dict[str, tuple[str, str]]
    is_on: bool
    status: str = "Not connected"
    tone: str = ""
    problem: str = ""


@router.get("/setup")
async def overview(request: Request, viewer: Operator) -> Response:
    services, app = viewer.services, request.state.app
    names = dict.fromkeys((*_FORMS, *services.registry.adapters))
    problem = connecting.model_problem(services)
    return await page(
        request,
        "setup.html",
        model="" if problem else services.files.load("default").llm.model,
        links=[_link(app, name) for name in names if name in services.registry.adapters],
        pairings=await services.db.read(pairing.listing),
        pairs=any(isinstance(p, Pairs) for p in services.registry.platforms.values()),
        failed=services.clean(request.state.console.problem),
    )


@router.get("/setup/chats/{name}")
async def platform(request: Request, viewer: Operator, name: str) -> Response:
    query = urlencode({"new_app": 1, "manifest_json": json.dumps(manifest())})
    link, settings = _link(request.state.app, name), viewer.services.settings
    return await page(
        request,
        "setup_platform.html",
        link=link,
        saved={n: settings.env[n] * n.endswith("_ID") for n in link.fields if n in settings.env},
        new_slack_app=f"https://api.slack.com/apps?{query}",
        public=f"{settings.tagmate_public_host}:{settings.tagmate_public_port}",
        pairs=isinstance(viewer.services.registry.platforms.get(name), Pairs),
    )


@router.get("/setup/chats/{name}/checks")
async def checks(request: Request, viewer: Operator, name: str) -> Response:
    """Apart from its page, which must not wait for the platform."""
    link, services = _link(request.state.app, name), viewer.services
    found = await connecting.examine(link.adapter, services.settings.env) if link.is_on else ()
    clean = services.clean
    found = [replace(check, detail=clean(check.detail), fix=clean(check.fix)) for check in found]
    return await page(request, "setup_checks.html", link=link, checks=found)


@router.post("/setup/chats/{name}")
async def connect(request: Request, viewer: Operator, name: str) -> Response:
    link, form = _link(request.state.app, name), await request.form()
    given = {variable: str(form.get(variable, "")) for variable in link.fields}
    await connecting.connect(request.state.console, viewer, link.adapter, given)
    return done(request, f"/setup/chats/{name}", f"{link.adapter.title} accepted it.")


@router.post("/setup/chats/{name}/disconnect")
async def disconnect(request: Request, viewer: Operator, name: str) -> Response:
    link = _link(request.state.app, name)
    variables = (*link.fields, *link.adapter.variables)
    await connecting.disconnect(request.state.console, viewer, variables)
    return done(request, "/setup", f"{link.adapter.title} is disconnected.")


@router.get("/setup/teams-package")
async def teams_package(viewer: Operator, url: str = "") -> Response:
    content = await asyncio.to_thread(_teams_package, viewer, url)
    headers = {"Content-Disposition": 'attachment; filename="tagmate-teams.zip"'}
    return Response(content, headers=headers, media_type="application/zip")


@router.post("/setup/pair")
async def pair(request: Request, viewer: Operator, code: Text = "") -> Response:
    platform, colon, _ = code.strip().lower().partition(":")
    if colon and platform not in viewer.services.registry.adapters:
        raise TagmateError(f"No platform is called {platform[:40]!r}.")
    paired = await viewer.services.db.write(pairing.allow, viewer.person, code)
    said = f"Paired {paired.name or paired.id}. Everyone there can now use Tagmate."
    return done(request, "/setup", said)


@router.post("/setup/unpair")
async def unpair(request: Request, viewer: Operator, chat: Text = "") -> Response:
    gone = await viewer.services.db.write(pairing.revoke, viewer.person, chat)
    return done(request, "/setup", f"Unpaired {gone.name or gone.id}.")


def _link(app: App, name: str) -> Link:
    services = app.services
    if not (adapter := services.registry.adapters.get(name)):
        raise NotFound("There is no such chat platform.")
    icon, fields = _FORMS.get(name) or ("plug", {v: (v, "") for v in adapter.variables})
    link = Link(name, adapter, icon, fields, adapter.is_on(services.settings.env))
    if not link.is_on:
        return link
    if not services.leads:
        return replace(link, status="Served by the gateway", tone="info")
    for inbox, listener in zip(app.inboxes, app.listeners, strict=True):
        if inbox.name == name and not (listener.done() or inbox.problem):
            if inbox.is_connected:
                return replace(link, status="Connected", tone="ok")
            return replace(link, status="Connecting", tone="warn")
    return replace(link, status="Can't connect", tone="fail", problem=app.unheard.get(name, ""))


def _teams_package(viewer: Viewer, url: str) -> bytes:
    from tagmate.platforms.teams import package
    from tagmate.platforms.teams.settings import guid

    try:
        return package.package(
            package.manifest(guid(viewer.services.settings.env, "TEAMS_APP_ID"), url)
        )
    except ConfigError as error:
        raise ConfigError(str(error).replace("--url", "Your site")) from None
