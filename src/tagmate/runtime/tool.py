"""What a tool is, and how one is made from a typed function."""

import inspect
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_type_hints

import orjson
from pydantic import ConfigDict, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from tagmate.config.policy import Rule
from tagmate.core.errors import ToolError
from tagmate.core.model import Image, ToolSpec

if TYPE_CHECKING:
    from tagmate.runtime.context import Context
    from tagmate.store.database import Tx

Arguments = Mapping[str, Any]

# Marks say what a conversation has read. They stay with it, and guards can look at them.
UNTRUSTED = "untrusted"  # Text from outside the team, such as a web page.
PRIVATE = "private"  # Data from a connector or a source.


@dataclass
class Suspend(Exception):
    """A read-only tool raises this to put its run aside. It is called again when the run goes on.

    `park` gets a transaction and the seconds worked so far, and leaves the run waiting.
    """

    park: Callable[["Tx", float], None]


@dataclass(frozen=True, slots=True)
class Output:
    """A tool's result, when it is more than text."""

    text: str
    images: tuple[Image, ...] = ()
    failed: bool = False
    sources: Collection[int] = ()  # Ids of stored messages that the text repeats.
    marks: Collection[str] = ()
    unlocks: Collection[str] = ()  # On-demand tools to offer from now on.
    receipt: str = ""  # A line for people, shown under the reply.


@dataclass(frozen=True, slots=True)
class Tool:
    spec: ToolSpec
    run: Callable[["Context", Arguments], Awaitable[str | Output]]
    step: str  # What people see while it runs, such as "Searching the web".
    # It changes nothing, so it may run beside others, and again after a crash.
    read_only: bool = False
    rule: Rule = "allow"  # Unless the channel says otherwise.
    on_demand: bool = False  # Its schema is sent only once unlocked. It can always be called.
    marks: Collection[str] = ()
    detail: str = ""  # A short argument that the whole channel may see in the step.
    # Raises ToolError for bad arguments, before anyone is asked to approve them.
    validate: Callable[[Arguments], Arguments] | None = None
    # Gives a reason to ask for approval even where the rule is "allow".
    guard: Callable[["Context", Arguments], Awaitable[str | None]] | None = None
    when: Callable[["Context"], bool] | None = None  # Whether it exists for this run.

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", self.name):
            raise ValueError(f"{self.name!r} is not a tool name that every model accepts")

    @property
    def name(self) -> str:
        return self.spec.name

    def parse(self, arguments: str) -> Arguments:
        try:
            parsed = orjson.loads(arguments.strip() or "{}")
        except orjson.JSONDecodeError as error:
            raise ToolError(f"The arguments are not valid JSON: {error}") from None
        if not isinstance(parsed, dict):
            raise ToolError("The arguments must be a JSON object.")
        return self.validate(parsed) if self.validate else parsed


def from_function(function: Callable[..., Awaitable[str | Output]], **options: Any) -> Tool:
    """The name, docstring and typed parameters after the context describe it to the model."""
    hints = get_type_hints(function, include_extras=True)
    parameters = list(inspect.signature(function).parameters.values())
    # A plain function would take effect when called, and then be reported as having failed.
    if not inspect.iscoroutinefunction(function) or not parameters:
        raise TypeError(f"write the tool as `async def {function.__name__}(ctx, …)`")
    if untyped := [p.name for p in parameters[1:] if p.name not in hints]:
        raise TypeError(f"{function.__name__} needs a type for {', '.join(untyped)}")
    fields: dict[str, Any] = {
        p.name: (hints[p.name], ... if p.default is p.empty else p.default) for p in parameters[1:]
    }
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    model = create_model(function.__name__, __config__=config, **fields)
    schema = model.model_json_schema(schema_generator=_Lean)
    del schema["title"]

    def validate(arguments: Arguments) -> Arguments:
        try:
            return dict(model.model_validate(arguments))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"Bad arguments. {'; '.join(problems)}") from None

    description = options.pop("description", None) or " ".join((function.__doc__ or "").split())
    spec = ToolSpec(function.__name__, description, schema)
    options.setdefault("step", f"Using {function.__name__}")
    return Tool(spec, lambda ctx, args: function(ctx, **args), validate=validate, **options)


class _Lean(GenerateJsonSchema):
    """Schemas are sent with every request, so they carry nothing that a model has no use for."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        described = super().default_schema(schema)
        return {k: v for k, v in described.items() if k != "default" or v not in (None, "")}
