"""API tokens, and the API's description."""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Form, Request, Response

from tagmate.core.errors import TagmateError
from tagmate.web.console import tokens
from tagmate.web.console.desk import Desk, Done, Number
from tagmate.web.console.gates import Admin
from tagmate.web.console.reach import Reaching
from tagmate.web.console.tokens import API, Permission
from tagmate.web.console.views import Entry, page

router = Desk("API")
MENU = [Entry("API tokens", "/tokens", "key", 75)]


@router.page("/tokens")
async def tokens_page(request: Request, reach: Reaching) -> Response:
    return await _page(request, reach, "")


@router.page("/tokens", "POST")
async def create_token(
    request: Request,
    reach: Reaching,
    label: Annotated[str, Form(max_length=80)] = "",
    permission: Annotated[list[Permission] | None, Form()] = None,
    only: Annotated[list[str] | None, Form()] = None,
    days: Annotated[int, Form(ge=1, le=366)] = 90,
) -> Response:
    if not (label.strip() and permission):
        raise TagmateError("Give it a name, and at least one permission.")
    viewer = reach.viewer
    ids = {(await viewer.scope(folder)).channel_id for folder in only or () if folder} or None
    made = viewer.identity, label.strip(), permission, ids, days
    secret = await viewer.services.db.write(tokens.issue, *made)
    viewer.services.registry.redact.add(secret)
    return await _page(request, reach, secret)


@router.action("/tokens/{number}/revoke", None)
async def revoke_token(viewer: Admin, number: Number) -> Done:
    anyones = viewer.is_operator
    await viewer.services.db.write(tokens.revoke, number, viewer.identity, anyones=anyones)
    return Done("Revoked.")


@router.page(f"{API}/openapi.json")
async def describe_api(request: Request, _: Admin) -> dict[str, Any]:
    described: dict[str, Any] = request.app.openapi()
    return described | {"info": {"title": "Tagmate", "version": version("tagmate")}}


async def _page(request: Request, reach: Reaching, secret: str) -> Response:
    viewer = reach.viewer
    found = await viewer.services.db.read(
        tokens.listed, None if viewer.is_operator else viewer.identity
    )
    return await page(request, "tokens.html", reach=reach, found=found, secret=secret)
