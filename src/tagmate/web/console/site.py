"""The console as an application: its pages, and how it says no."""

import contextlib
import importlib
import pkgutil
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from tagmate.core.errors import Changed, NotAllowed, TagmateError
from tagmate.store.database import StoreError
from tagmate.web.console import pages, views
from tagmate.web.console.gates import Stranger, gates_of
from tagmate.web.console.guard import Guard
from tagmate.web.console.listener import Console
from tagmate.web.console.viewer import NotFound, NotYours, Viewer
from tagmate.web.serving import serve

__all__ = ["application", "routes", "serve"]

_STATUSES = {
    Changed: 409,
    Stranger: 401,
    NotFound: 404,
    NotAllowed: 403,
    StoreError: 503,
    TagmateError: 400,
}


class _Assets(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "max-age=31536000, immutable"
        return response


def application(console: Console) -> ASGIApp:
    site = FastAPI(title="Tagmate", openapi_url=None, docs_url=None, redoc_url=None)
    for route in routes():
        if not gates_of(route.dependant):
            raise TypeError(f"{route.path} must say who may use it: see console.gates.")
    for module in _modules():
        site.include_router(module.router)
    site.mount("/static", _Assets(directory=views.HERE / "static"))
    entries = [entry for module in _modules() for entry in getattr(module, "MENU", ())]
    site.state.menu = sorted(entries, key=lambda entry: entry.order)
    site.state.templates = views.templates()
    for kind in (TagmateError, HTTPException, RequestValidationError, Exception):
        site.add_exception_handler(kind, _refuse)
    return Guard(site, console)


def routes() -> Iterator[APIRoute]:
    for module in _modules():
        for route in module.router.routes:
            if not isinstance(route, APIRoute):
                raise TypeError(f"{module.__name__} must add its routes to its own `router`.")
            yield route


def _modules() -> list[ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(pages.__path__))
    return [importlib.import_module(f"{pages.__name__}.{name}") for name in names]


async def _refuse(request: Request, error: Exception) -> Response:
    status, why = _explain(error)
    why = request.state.app.services.clean(why)
    # A stranger's request must not cost a write.
    if (viewer := request.state.viewer) and _is_refusal(error, viewer):
        route = f"{request.method} {request.scope['route'].path}"
        folder = request.path_params.get("folder") or request.query_params.get("channel")
        with contextlib.suppress(StoreError):  # They are refused all the same.
            await viewer.note_refusal(route, folder, why)
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": why}, status)
    if status == 401 and request.method == "GET":
        return RedirectResponse("/sign-in", 303)
    return await views.page(request, "error.html", status, status=status, why=why)


def _is_refusal(error: Exception, viewer: Viewer) -> bool:
    if isinstance(error, NotFound):  # Whoever sees everything can only have mistyped.
        return isinstance(error, NotYours) and not viewer.sees_everything
    return isinstance(error, NotAllowed) and not error.audited


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        unknown = error.status_code == 404 and error.detail == "Not Found"
        return error.status_code, "There is no such page." if unknown else error.detail
    if isinstance(error, RequestValidationError):  # Without the input, which may be a secret.
        return 422, " ".join(f"{e['loc'][-1]}: {e['msg']}." for e in error.errors()[:5])
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return status, str(error)
    return 500, "Something broke. The log has the details."  # The server logs it.
