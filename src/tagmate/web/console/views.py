"""How a route answers: with a page, or with where to go next."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tagmate.core.chat import Channel
from tagmate.web.console import formats
from tagmate.web.console.guard import cookie_name, set_cookie
from tagmate.web.console.markup import Inert, plain
from tagmate.web.console.viewer import Viewer

HERE = Path(__file__).parent


@dataclass(frozen=True, slots=True)
class Entry:
    """A line of the menu. It hides a link; the route's gate is what refuses."""

    title: str
    path: str
    icon: str
    order: int  # From 50 on, it is under "Manage".
    shown_to: Literal["anyone", "chatter", "member", "admin", "operator"] = "admin"


def templates() -> Environment:
    made = Environment(
        loader=FileSystemLoader(HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    # A thread is drawn again for each few words of an answer, and only those words are new.
    made.filters |= {"markdown": lru_cache(256)(Inert()), "plain": plain, "when": _when}
    made.filters |= {"number": "{:,}".format, "bytes": _bytes, "channel": _channel, "hue": _hue}
    made.filters |= formats.filters()
    made.globals["asset"] = lru_cache(None)(_asset)
    return made


async def page(request: Request, template: str, status: int = 200, /, **values: object) -> Response:
    viewer: Viewer | None = request.state.viewer
    is_update = "x-live" in request.headers
    notice = "" if is_update else unquote(request.cookies.get(cookie_name(request, "notice"), ""))
    menu = await menu_of(request, viewer) if viewer else ()
    shared = {"request": request, "viewer": viewer, "menu": menu, "notice": notice}
    html = request.app.state.templates.get_template(template).render(shared | values)
    # Files that people edit can hold what no encoding can.
    response = HTMLResponse(html.encode(errors="replace"), status)
    if notice:
        set_cookie(request, response, "notice", "", 0)
    return response


def done(request: Request, path: str, notice: str = "") -> Response:
    """After a change: go to `path`, and say `notice` there."""
    if from_script(request):
        response = Response(status_code=204, headers={"X-Go": quote(path, safe="/?=&#%:+")})
    else:
        response = RedirectResponse(path, 303)
    if notice:
        set_cookie(request, response, "notice", quote(notice[:300], errors="replace"), 60)
    return response


def from_script(request: Request) -> bool:
    return "x-csrf-token" in request.headers


async def menu_of(request: Request, viewer: Viewer) -> Sequence[Entry]:
    shown = {"anyone": True, "chatter": viewer.chats_here, "operator": viewer.is_operator}
    shown["admin"] = await viewer.is_admin()
    shown["member"] = shown["chatter"] or shown["admin"]
    return [entry for entry in request.app.state.menu if shown[entry.shown_to]]


def _asset(name: str) -> str:
    """Its address changes with its content, so browsers can keep it for good."""
    return f"/static/{name}?v={zlib.crc32((HERE / 'static' / name).read_bytes()):x}"


def _when(at: float, style: Literal["ago", "clock", "full"] = "ago") -> Markup:
    """The browser rewrites it in its own time zone."""
    moment = datetime.fromtimestamp(at, UTC)
    tag = Markup('<time datetime="{}" data-style="{}">{}</time>')
    return tag.format(f"{moment:%Y-%m-%dT%H:%M:%SZ}", style, f"{moment:%d %b %Y, %H:%M} UTC")


def _bytes(size: int) -> str:
    if size < 1024:
        return f"{size} B"
    return f"{size / 1024:.0f} KB" if size < 2**20 else f"{size / 2**20:.1f} MB"


def _channel(channel: Channel) -> str:
    if channel.kind == "dm":
        return channel.name or f"DM {channel.id}"
    return f"#{channel.name or channel.id}"


def _hue(key: str) -> int:
    return zlib.crc32(key.encode(errors="replace")) % 6
