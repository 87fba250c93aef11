"""A router on which each thing is written once, for a page and for the API alike.

A `reading` is an API route, and a page depends on the same function. An `action` is an API route
that takes JSON, and also the address, without the API's prefix, that a page's form posts to.
"""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from tagmate.config.text import MAX_FILE_BYTES
from tagmate.core.errors import NotAllowed
from tagmate.governance import audit
from tagmate.web.console.tokens import API, Permission
from tagmate.web.console.viewer import Viewer
from tagmate.web.console.views import done

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])

LARGEST = 2**31 - 1
Number = Annotated[int, Path(ge=1, le=LARGEST)]


def _split(value: object) -> object:
    """An empty field inherits, so a form has a word for the empty list."""
    if not isinstance(value, str):
        return value
    return [] if value.strip().lower() in ("nobody", "none") else value.replace(",", " ").split()


Names = Annotated[list[str], BeforeValidator(_split), Field(max_length=500)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", str_max_length=MAX_FILE_BYTES)


class Edit(Body):
    seen: str = Field(
        "", description="The `version` that was read. If the file has changed since, this is a 409."
    )

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True, exclude={"seen"})


@dataclass(frozen=True, slots=True)
class Done:
    message: str
    id: int | None = None  # Of what it made.


@dataclass(frozen=True, slots=True)
class Problem:
    detail: str


@dataclass(frozen=True)
class Needs:
    """What a token must have. Its owner's role is for the route's gate to check."""

    permission: Permission

    async def __call__(
        self, request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
    ) -> None:
        viewer: Viewer | None = request.state.viewer
        if viewer and viewer.token and self.permission not in viewer.token.permissions:
            raise NotAllowed(f"This token lacks the permission `{self.permission}`.")


class Desk(APIRouter):
    def __init__(self, topic: str) -> None:
        super().__init__()
        self._topic = topic

    def page(self, path: str, method: str = "GET") -> Callable[[F], F]:
        return self.api_route(path, methods=[method], include_in_schema=False)

    def reading(self, path: str, needs: Permission = "read", **options: Any) -> Callable[[F], F]:
        return self.api("GET", path, needs, **options)

    def api(self, method: str, path: str, needs: Permission, **options: Any) -> Callable[[F], F]:
        return self.api_route(
            API + path,
            methods=[method],
            tags=[self._topic],
            dependencies=[Depends(Needs(needs))],
            responses={"4XX": {"model": Problem, "description": "Refused, with the reason."}},
            openapi_extra={"x-permission": needs},
            generate_unique_id_function=lambda route: route.name,
            **options,
        )

    def action(
        self, path: str, needs: Permission | None = "write", to: str = ""
    ) -> Callable[[F], F]:
        """The function returns a `Done`, and may take a `body`. With no `needs`, no token can.

        A form's page is shown again afterwards, or else `to`, in which `{folder}` and `{id}` count.
        """

        def add(work: F) -> F:
            async def by_api(request: Request, **given: Any) -> Any:
                outcome = await work(**given)
                await note_token(request)
                return outcome

            async def by_form(request: Request, **given: Any) -> Response:
                outcome = await work(**given)
                target = to.format(id=outcome.id, **request.path_params) or _came_from(request)
                return done(request, target, outcome.message.replace("`", ""))

            self.page(path, "POST")(_shaped(by_form, work, form=True))
            if needs:
                self.api("POST", path, needs, response_model=Done)(_shaped(by_api, work))
            return work

        return add


async def note_token(request: Request) -> None:
    """The change itself is on the record in its owner's name. This says which token made it."""
    viewer: Viewer = request.state.viewer
    if viewer.token:
        detail = {"token": viewer.token.id, "route": request.scope["route"].name}
        await viewer.services.db.write(
            audit.record, "token_used", viewer.person.id, None, None, **detail
        )


def _shaped(route: F, work: Callable[..., Any], *, form: bool = False) -> F:
    """FastAPI reads a route's signature, so the wrapper takes on that of the work."""
    kind = inspect.Parameter.KEYWORD_ONLY
    taken = [inspect.Parameter("request", kind, annotation=Request)]
    for parameter in inspect.signature(work).parameters.values():
        annotation = parameter.annotation
        if form and parameter.name == "body":
            annotation = Annotated[annotation, Depends(_form_reader(annotation))]
        taken.append(parameter.replace(kind=kind, annotation=annotation))
    vars(route)["__signature__"] = inspect.Signature(taken)
    route.__name__, route.__doc__ = work.__name__, work.__doc__
    return route


def _form_reader(model: type[Body]) -> Callable[[Request], Awaitable[Body]]:
    async def read(request: Request) -> Body:
        form, values = await request.form(), {}
        for name, field in model.model_fields.items():
            if typed := [value for value in form.getlist(name) if isinstance(value, str)]:
                text = ",".join(typed)  # Ticked boxes share a name.
                values[name] = None if field.default is None and not text.strip() else text
        try:
            return model.model_validate(values)
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None

    return read


def _came_from(request: Request) -> str:
    try:
        url = urlsplit(request.headers.get("referer", ""))
    except ValueError:
        return "/"
    return f"{url.path}?{url.query}".rstrip("?") if re.match(r"/\w", url.path) else "/"
