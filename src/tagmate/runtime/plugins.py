"""The registry: everything that a feature, built in or installed, can add."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

import structlog
from pydantic import TypeAdapter
from sqlalchemy.exc import DatabaseError

from tagmate.config.policy import core_schemas
from tagmate.config.settings import Settings
from tagmate.core.chat import Channel, Click, Message, Reaction
from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError
from tagmate.core.http import Handler, Route
from tagmate.core.model import Response
from tagmate.core.platform import Adapter, Platform, Post
from tagmate.core.report import Report
from tagmate.core.secrets import Redactor, cleaned
from tagmate.models.catalog import agent_of
from tagmate.runtime.tool import Output, Tool, from_function
from tagmate.store.database import Tx
from tagmate.store.messages import Line
from tagmate.store.runs import Run
from tagmate.store.timers import Timer

if TYPE_CHECKING:
    from tagmate.config.channels import ChannelConfig
    from tagmate.runtime.context import Context, Scope
    from tagmate.runtime.echo import Echo
    from tagmate.runtime.erasing import Erasure
    from tagmate.runtime.services import Services
    from tagmate.runtime.turn import RunTurn

log = structlog.get_logger()

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])
H = TypeVar("H", bound=Callable[..., Any])
Mover = Callable[["Services", Path, Report, Callable[[int, int], object]], Awaitable[None]]

# A command copied from `help` arrives as code, and one typed with emphasis as bold.
_FORMATTED = re.compile(r"([`*_]{1,3}+)(.{1,2000}?)\1[.!?]*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Command:
    pattern: re.Pattern[str]
    usage: str
    summary: str
    run: Callable[..., Awaitable[str]]


@dataclass(frozen=True, slots=True)
class Kind:
    """A kind of run. Kinds differ in their trigger and in these few points."""

    name: str
    speaks: Literal["always", "optional", "never"]
    urgent: bool = False  # It does not wait for a free place among the runs.
    # Does the work instead of the agent loop, and returns the reply.
    perform: Callable[["Context"], Awaitable[str]] | None = None
    # Called whenever the run starts or goes on. It raises to end it.
    admit: Callable[["Context"], Awaitable[None]] | None = None
    discreet: bool = False  # Only its answer is posted: no progress, and no word of a failure.
    # The tokens that it may still take, if it has a share of the channel's budget.
    allowance: Callable[[Tx, Run, "ChannelConfig"], int] | None = None
    model: Callable[["Context"], str] | None = None  # A coding agent, whatever the channel's model.
    unattended: bool = False  # Nobody is there to approve, so whatever would ask is denied.


class Coder(Protocol):
    """Runs the coding agents. `model` is such as "codex" or "claude-code/opus"."""

    async def run(self, turn: "RunTurn", model: str) -> Response: ...

    async def check(self, config: "ChannelConfig", model: str) -> None:
        """Raises ConfigError if the channel could not use it."""

    def helper(self, config: "ChannelConfig") -> str:
        """The same provider's model for background work, or "" if there is none."""


class Hooks(list[H]):
    """A list of functions that adds to itself when used as a decorator."""

    def __call__(self, hook: H) -> H:
        self.append(hook)
        return hook


class Registry:
    """Handed to each plugin's `register` function, which should only register."""

    def __init__(self, settings: Settings, redact: Redactor) -> None:
        self.settings, self.redact = settings, redact
        self.tools: dict[str, Tool] = {}
        self.commands: list[Command] = []
        self.kinds: dict[str, Kind] = {}
        self.jobs: dict[str, Callable[[Tx, Services, Timer], None]] = {}
        self.leading_jobs: list[str] = []  # Those that only the leading server does.
        self.adapters: dict[str, Adapter] = {}  # Installed, whether or not they have a token.
        self.platforms: dict[str, Platform] = {}
        self.left_out: dict[str, str] = {}  # Platforms that could not be opened, and why.
        self.routes: dict[str, Route] = {}
        self.schemas = core_schemas()
        # What a button does, by its action. The post returned is shown to the clicker alone.
        self.actions: dict[str, Callable[[Scope, Click], Awaitable[Post | None]]] = {}
        self.failures: dict[str, str] = {}
        self.movers: dict[str, Mover] = {}  # For `tagmate import`, by the other tool's name.
        self.parts: dict[type, Any] = {}  # What a plugin holds in memory, for the console to show.
        self.coders: dict[str, Coder] = {}  # By agent.
        # Tools that depend on the channel. Asked before every model request, so keep it quick.
        self.toolset: Hooks[Callable[[Context], Awaitable[Iterable[Tool]]]] = Hooks()
        # Standing text, after CHANNEL.md. It should rarely change: prompts are cached.
        self.section: Hooks[Callable[[Context], Awaitable[str]]] = Hooks()
        # A note for the model about the requests that a run has just read.
        self.briefing: Hooks[Callable[[Context, Sequence[Line]], Awaitable[Output | None]]] = (
            Hooks()
        )
        # Rewrites a tool's result before it is journalled.
        self.result_filter: Hooks[Callable[[Context, Tool, Output], Awaitable[Output]]] = Hooks()
        # Told of each new message, with its stored id, once it is safely stored.
        self.on_message: Hooks[Callable[[Scope, Message, int], Awaitable[None]]] = Hooks()
        # Told of reactions by those who may ask. None is stored, so one can be missed.
        self.on_reaction: Hooks[Callable[[Scope, Reaction], Awaitable[None]]] = Hooks()
        # Told of each new message, in the transaction that stores it. It holds up replies.
        self.on_stored: Hooks[Callable[[Tx, Scope, Message, int], None]] = Hooks()
        # Told of another bot's new message, in the transaction that stores it.
        self.on_bot_message: Hooks[Callable[[Tx, Scope, Message, int], None]] = Hooks()
        # Finds the run, beside a channel's thread, that should get what is said there next.
        self.awaiting: Hooks[Callable[[Tx, int, str], Run | None]] = Hooks()
        # Told that the teammate was invited to a channel.
        self.on_join: Hooks[Callable[[Services, int, Channel], Awaitable[None]]] = Hooks()
        # Reads in the channels' files after an import, and returns what is wrong with them.
        self.after_import: Hooks[Callable[[Services], Awaitable[Iterable[str]]]] = Hooks()
        # Takes over another tool's pending task, by instruction and time, or raises why not.
        self.on_imported_task: Hooks[Callable[[Scope, str, float], Awaitable[None]]] = Hooks()
        # These two share the transaction that ends the run, or that edits or erases.
        self.after_run: Hooks[Callable[[Tx, Services, Run], None]] = Hooks()
        self.eraser: Hooks[Callable[[Tx, Services, Erasure], None]] = Hooks()
        # Soon after an erasure in a channel, for what is too slow for its transaction.
        self.sweeper: Hooks[Callable[[Services, int, Echo], Awaitable[None]]] = Hooks()
        self.on_start: Hooks[Callable[[Services], Awaitable[None]]] = Hooks()
        self.on_stop: Hooks[Callable[[], Awaitable[None]]] = Hooks()
        self.doctor: Hooks[Callable[[], Awaitable[Iterable[Check]]]] = Hooks()

    def tool(self, **options: Any) -> Callable[[F], F]:
        """Offer `async def name(ctx, typed, arguments)`. Options are the fields of `Tool`."""

        def register(function: F) -> F:
            self.add_tool(from_function(function, **options))
            return function

        return register

    def add_tool(self, tool: Tool) -> None:
        _add(self.tools, tool.name, tool)

    def command(self, pattern: str, usage: str, summary: str) -> Callable[[F], F]:
        """Answer messages that match all of `pattern`, with no model call.

        The function gets the context and the pattern's named groups. After a crash it may be
        called again.
        """

        def register(function: F) -> F:
            compiled = re.compile(rf"(?:{pattern})[.!?]*", re.IGNORECASE | re.DOTALL)
            self.commands.append(Command(compiled, usage, summary, function))
            return function

        return register

    def job(self, name: str, *, leading: bool = False) -> Callable[[H], H]:
        """Do `def job(tx, services, timer)` when a timer of this name is due.

        It shares the transaction that removes the timer, so it happens exactly once. Slow work
        belongs in a run that it starts. A `leading` job waits for a server; no terminal does it.
        """

        def register(function: H) -> H:
            _add(self.jobs, name, function)
            self.leading_jobs += [name] * leading
            return function

        return register

    def route(
        self, method: str, path: str, limit: int = 2**20, needed: Callable[[], bool] | None = None
    ) -> Callable[[Handler], Handler]:
        """Answer this address of the public listener with `async def handle(request)`."""

        def register(handle: Handler) -> Handler:
            _add(self.routes, f"{method} {path}", Route(method, path, handle, limit, needed))
            return handle

        return register

    def add_kind(self, kind: Kind) -> None:
        _add(self.kinds, kind.name, kind)

    def add_adapter(self, name: str, adapter: Adapter) -> None:
        _add(self.adapters, name, adapter)

    @property
    def switched_on(self) -> dict[str, Adapter]:
        return {name: a for name, a in self.adapters.items() if a.is_on(self.settings.env)}

    def add_platform(self, platform: Platform) -> None:
        _add(self.platforms, platform.name, platform)

    def add_policy(self, name: str, schema: Any) -> None:
        """Let `tools.toml` have a `[name]` table, or `[[name]]` for a list, of this type."""
        _add(self.schemas, name, TypeAdapter(schema))

    def coder(self, model: str | None) -> Coder | None:
        """None if the name is not a coding agent's."""
        if (agent := agent_of(model)) and agent not in self.coders:
            raise ConfigError(f"The plugin that runs {agent} is not installed.")
        return self.coders.get(agent)

    def clean(self, text: str) -> str:
        return cleaned(self.redact, text)

    @property
    def menu(self) -> dict[str, str]:
        """The first word of each command that `help` lists, with its first summary."""
        menu: dict[str, str] = {}
        for command in self.commands:
            if command.usage:
                menu.setdefault(command.usage.split()[0].lower(), command.summary)
        return menu

    def find_command(self, text: str) -> tuple[Command, dict[str, str]] | None:
        formatted = _FORMATTED.fullmatch(text)
        for spelling in (text, formatted[2]) if formatted else (text,):
            for command in self.commands:
                if found := command.pattern.fullmatch(spelling):
                    return command, {k: v for k, v in found.groupdict().items() if v is not None}
        return None

    def load(self, name: str, register: Callable[["Registry"], object]) -> None:
        """A plugin that raises is left out whole."""
        before = {k: copy(v) for k, v in vars(self).items() if isinstance(v, dict | list)}
        try:
            register(self)
        except (Exception, SystemExit) as error:
            vars(self).update(before)
            self.report(name, error)

    def report(self, name: str, error: BaseException) -> None:
        self.failures[name] = self.redact(f"{type(error).__name__}: {error}")
        log.error("a plugin failed", plugin=name, exc_info=error)

    async def attempt(
        self, hook: Callable[..., Awaitable[Any]], *args: object, seconds: float | None = None
    ) -> Any:
        """Call a hook. If it raises or takes too long, report that and give None."""
        try:
            return await (asyncio.wait_for(hook(*args), seconds) if seconds else hook(*args))
        except (Exception, SystemExit) as error:
            self.report(hook.__module__, error)
            return None

    def attempt_now(self, hook: Callable[..., None], *args: object) -> bool:
        """The same, for hooks that share a transaction. A database failure still undoes it."""
        try:
            hook(*args)
        except DatabaseError:
            raise
        except Exception as error:
            self.report(hook.__module__, error)
            return False
        return True


def _add(table: dict[str, Any], name: str, value: object) -> None:
    if name in table:
        raise ValueError(f"{name} is already registered")
    table[name] = value
