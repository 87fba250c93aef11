"""People: who can sign in."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from tagmate.core.chat import Person, Role
from tagmate.store.local_people import all_accounts
from tagmate.web.console import accounts
from tagmate.web.console.gates import Operator
from tagmate.web.console.viewer import Viewer
from tagmate.web.console.views import Entry, done, page

router = APIRouter(include_in_schema=False)
MENU = [Entry("People", "/people", "people", 70, shown_to="operator")]

Text = Annotated[str, Form()]
RoleName = Annotated[Literal["member", "admin", "operator"], Form()]


@router.get("/people")
async def everyone(request: Request, viewer: Operator) -> Response:
    return await _show(request, viewer)


@router.post("/people")
async def invite(
    request: Request, viewer: Operator, name: Text = "", role: RoleName = "member"
) -> Response:
    db = viewer.services.db
    made = await db.write(accounts.invite, viewer.person, name, Role[role.upper()])
    return await _show(request, viewer, *made)


@router.post("/people/{person_id}/link")
async def new_link(request: Request, viewer: Operator, person_id: str) -> Response:
    made = await viewer.services.db.write(accounts.new_link, viewer.person, person_id)
    return await _show(request, viewer, *made)


@router.post("/people/{person_id}/role")
async def set_role(request: Request, viewer: Operator, person_id: str, role: RoleName) -> Response:
    db = viewer.services.db
    person = await db.write(accounts.set_role, viewer.person, person_id, Role[role.upper()])
    return done(request, "/people", f"{person.name}'s role is now {role}.")


@router.post("/people/{person_id}/remove")
async def remove(request: Request, viewer: Operator, person_id: str) -> Response:
    person = await viewer.services.db.write(accounts.remove, viewer.person, person_id)
    return done(request, "/people", f"{person.name} is removed and signed out.")


async def _show(
    request: Request, viewer: Viewer, invited: Person | None = None, path: str = ""
) -> Response:
    return await page(
        request,
        "people.html",
        accounts=await viewer.services.db.read(all_accounts),
        invited=invited,
        link=request.state.console.url + path,
        days=accounts.INVITATION_DAYS,
        is_reachable=bool(viewer.services.settings.tagmate_console_url),
    )
