"""Signing in with a one-time link, signing out, and where a visit begins."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from tagmate.core.errors import NotAllowed
from tagmate.web.console import sessions
from tagmate.web.console.connecting import model_problem
from tagmate.web.console.gates import Anyone, SignedIn
from tagmate.web.console.guard import ZONE_COOKIE, cookie_name, set_cookie
from tagmate.web.console.views import done, menu_of, page

router = APIRouter(include_in_schema=False)

_SPENT = "That link has been used, or has expired."


@router.get("/")
async def home(request: Request, viewer: SignedIn) -> Response:
    if viewer.is_operator and model_problem(viewer.services):
        return RedirectResponse("/setup/model", 303)
    if viewer.is_operator and (unheard := request.state.app.unheard):
        return RedirectResponse(f"/setup/chats/{min(unheard)}", 303)
    if not (menu := await menu_of(request, viewer)):
        raise NotAllowed("You are not an admin of any channel that Tagmate is in.")
    return RedirectResponse(menu[0].path, 303)


@router.get("/sign-in")
async def ways_in(request: Request, viewer: Anyone) -> Response:
    if viewer:
        return RedirectResponse("/", 303)
    return await page(request, "sign_in.html", who=None, problem="")


@router.get("/sign-in/{code}")
async def greet(request: Request, _: Anyone, code: str) -> Response:
    """Only looks at the link, since chat apps and mail filters open whatever they are sent."""
    if who := await request.state.app.services.db.read(sessions.find, "link", code):
        return await page(request, "sign_in.html", who=who, problem="")
    return await page(request, "sign_in.html", 410, who=None, problem=_SPENT)


@router.post("/sign-in/{code}")
async def sign_in(request: Request, _: Anyone, code: str) -> Response:
    db, zone = request.state.app.services.db, request.cookies.get(ZONE_COOKIE, "")
    # A stranger's guess must not cost a write.
    secret = await db.read(sessions.find, "link", code) and await db.write(
        sessions.redeem, code, zone
    )
    if not secret:
        raise NotAllowed(f"{_SPENT} Ask for a new one.")
    response = done(request, "/")
    set_cookie(request, response, "session", secret, sessions.SESSION_SECONDS)
    return response


@router.post("/sign-out")
async def sign_out(request: Request, viewer: SignedIn) -> Response:
    secret = request.cookies.get(cookie_name(request, "session"), "")
    await viewer.services.db.write(sessions.end, secret)
    response = done(request, "/sign-in", "You are signed out.")
    set_cookie(request, response, "session", "", 0)
    return response
