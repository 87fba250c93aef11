"""Installing a coding agent and signing it in. Cancelling either ends it and changes no sign-in."""

import asyncio
import importlib
import importlib.metadata
import importlib.util
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from tagmate.coding import keeping, lending
from tagmate.coding.agents import PRODUCTS, Product
from tagmate.coding.connections import relay_of, sign_in_file
from tagmate.coding.definitions import CONNECTIONS, SIGN_IN, Connecting, connecting_for
from tagmate.config.channels import DEFAULT
from tagmate.config.editing import setting
from tagmate.config.text import read_text
from tagmate.core.chat import Person, Role
from tagmate.core.errors import TagmateError
from tagmate.governance import audit
from tagmate.governance.access import require
from tagmate.runtime.services import Services

_SECONDS = 15 * 60
_NETWORK = re.compile(r"PATH|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(?i:\w+_proxy)")
_INSTALLING = re.compile(r"HOME|TMPDIR|(PIP|UV|XDG)_\w+")
_ESCAPES = re.compile(r"\x1b(\[[0-9;?]*[A-Za-z]|\][^\x07\x1b]*(\x07|\x1b\\))")


@dataclass(frozen=True, slots=True)
class Step:
    """What a person should see now."""

    text: str
    url: str = ""
    code: str = ""  # To enter there.


Tell = Callable[[Step], None]


def product_of(name: str) -> tuple[str, Product]:
    agent = re.sub(r"^claude([ _]?code)?$", "claude-code", name.strip().lower())
    if agent not in PRODUCTS:
        raise TagmateError(f"The coding agents are {' and '.join(PRODUCTS)}.")
    return agent, PRODUCTS[agent]


def holder_of(product: Product, file: Path) -> str:
    """Whose sign-in the file holds, or "". Blocks. Only its maker knows if it is still valid."""
    try:
        credential = orjson.loads(read_text(file, str(file)))  # Before the SDK's slow import.
        return product.account().holder(credential)[:200]
    except (LookupError, TypeError, ValueError, AttributeError, TagmateError):
        return ""


async def install(services: Services, by: Person, name: str, tell: Tell) -> None:
    """Into the Python that Tagmate runs in. It also mends a version that Tagmate doesn't take."""
    require(by, Role.OPERATOR, "install a coding agent")
    agent, product = product_of(name)
    listed = (line.partition(";") for line in importlib.metadata.requires("tagmate") or ())
    wanted = [what.strip() for what, _, when in listed if product.extra in re.findall(r"\w+", when)]
    env = {k: v for k, v in services.settings.env.items() if _INSTALLING.fullmatch(k)}
    tell(Step(f"Installing {product.title}, which is a few hundred megabytes."))
    async with _started(services, [*installer(services), *wanted], env, "Installing") as child:
        async for line in child.lines():
            tell(Step(line))
    importlib.invalidate_caches()
    product.require()
    await services.db.write(audit.record, "agent_installed", by.id, None, None, agent=agent)


def installer(services: Services) -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "install", "--no-input", "--progress-bar=off"]
    path = os.pathsep.join(
        (str(Path(sys.executable).parent), services.settings.env.get("PATH", ""))
    )
    if uv := shutil.which("uv", path=path):
        return [uv, "pip", "install", "--python", sys.executable]
    raise TagmateError("Neither pip nor uv is here. Install one, or add the extra by hand.")


async def sign_in(
    services: Services, by: Person, name: str, tell: Tell, ask: Callable[[], Awaitable[str]]
) -> str:
    """Also to reconnect or change account: the old sign-in stands until there is a new one.

    `ask` gives the code that the person was shown in their browser. Returns whose account it is.
    """
    require(by, Role.OPERATOR, "sign a coding agent in")
    (agent, product), settings = product_of(name), services.settings
    account = await asyncio.to_thread(product.account)
    file = sign_in_file(settings, Connecting(), agent)
    relay = relay_of(settings, connecting_for(services.files.load(DEFAULT), agent))
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent, ignore_cleanup_errors=True) as folder:
        command, env = account.login(Path(folder), relay)
        tell(Step(f"Starting {product.title}'s sign-in."))
        async with _started(services, command, {"HOME": folder, **env}, "Signing in") as child:
            await _guide(child, tell, ask)
        holder = _adopt(product, Path(folder, file.name), file)
    await services.db.write(audit.record, "agent_signed_in", by.id, None, None, agent=agent)
    return holder


async def sign_out(services: Services, by: Person, name: str) -> None:
    """Only Tagmate's own: a sign-in in another folder is its owner's."""
    require(by, Role.OPERATOR, "sign a coding agent out")
    agent, product = product_of(name)
    if not (file := sign_in_file(services.settings, Connecting(), agent)).exists():
        raise TagmateError(f"Tagmate holds no sign-in for {product.title}.")
    file.unlink()
    await asyncio.to_thread(keeping.remove, lending.copies(services.settings, agent))
    await services.db.write(audit.record, "agent_signed_out", by.id, None, None, agent=agent)


async def choose(
    services: Services, by: Person, name: str, connection: str, folder: str = ""
) -> None:
    """Set the connection that channels inherit. `folder` is that of a sign-in which exists."""
    require(by, Role.OPERATOR, "choose a coding agent's connection")
    (agent, product), connection = product_of(name), connection.strip().lower()
    if connection not in CONNECTIONS[agent]:
        raise TagmateError(f"Choose from {', '.join(CONNECTIONS[agent])}.")
    if folder := folder.strip():
        file = sign_in_file(services.settings, Connecting.model_construct(folder=folder), agent)
        if not await asyncio.to_thread(holder_of, product, file):
            raise TagmateError(f"{file} holds no sign-in of {product.title}.")
    was = connecting_for(services.files.load(DEFAULT), agent)
    if was.base_url and connection != (was.connection or CONNECTIONS[agent][0]):
        raise TagmateError(f"First take base_url out of [{agent}] in channels/default/tools.toml.")
    change = setting(agent, {"connection": connection, "folder": folder or None})
    await asyncio.to_thread(services.files.edit_policy, DEFAULT, change)
    if was.folder and was.folder != folder:
        await asyncio.to_thread(keeping.remove, lending.copies(services.settings, agent))
    what = {"change": "choose a connection", "agent": agent, "connection": connection}
    await services.db.write(audit.record, "settings", by.id, None, None, **what)


def existing_sign_in(services: Services, agent: str) -> str:
    """The folder in which the agent keeps this user's own sign-in, if that is there. Not read."""
    home = services.settings.env.get("HOME", "")
    folder = Path(home, f".{PRODUCTS[agent].extra}")
    table = Connecting.model_construct(connection=SIGN_IN, folder=str(folder))
    return str(folder) if home and sign_in_file(services.settings, table, agent).is_file() else ""


def _adopt(product: Product, new: Path, file: Path) -> str:
    if not (holder := holder_of(product, new)):
        raise TagmateError(f"{product.title} left no sign-in that Tagmate can use.")
    new.chmod(0o600)
    new.replace(file)
    return holder


class _Child:
    def __init__(self, process: asyncio.subprocess.Process, clean: Callable[[str], str]) -> None:
        self.process, self._clean, self.last = process, clean, ""

    async def lines(self) -> AsyncIterator[str]:
        """A prompt counts as a line, though it has no end."""
        assert self.process.stdout
        rest = b""
        while piece := await self.process.stdout.read(1 << 16):
            *lines, rest = (rest + piece).split(b"\n")
            if rest.endswith(b"> ") or len(rest) > 1 << 16:
                lines, rest = [*lines, rest], b""
            for line in lines:
                if text := self._clean(_ESCAPES.sub("", line.decode(errors="replace"))).strip():
                    self.last = text[:2000]
                    yield self.last

    async def answer(self, ask: Callable[[], Awaitable[str]]) -> None:
        assert self.process.stdin
        self.process.stdin.write("".join((await ask()).split()).encode() + b"\n")


@asynccontextmanager
async def _started(
    services: Services, command: Sequence[str], env: Mapping[str, str], doing: str
) -> AsyncIterator[_Child]:
    """It gets none of Tagmate's secrets, and must end well."""
    network = {k: v for k, v in services.settings.env.items() if _NETWORK.fullmatch(k)}
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            env={"PATH": os.defpath, **network, **env},
            cwd="/",
            stdin=pipe,
            stdout=pipe,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise TagmateError(f"{doing} could not start: {error.strerror}.") from None
    try:
        async with asyncio.timeout(_SECONDS):
            yield (child := _Child(process, services.clean))
            if await process.wait():
                raise TagmateError(f"{doing} failed. {child.last[:300]}")
    except TimeoutError:
        raise TagmateError(f"{doing} was not finished in {_SECONDS // 60} minutes.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


async def _guide(child: _Child, tell: Tell, ask: Callable[[], Awaitable[str]]) -> None:
    """One agent shows a code to enter in the browser. The other asks for one from there."""
    url, answering = "", []
    try:
        async for line in child.lines():
            if found := re.search(r"https?://\S+$", line):
                url = url or found[0]
            elif url and re.fullmatch(r"[A-Z0-9]{3,8}-[A-Z0-9]{3,8}", line):
                tell(Step("Open this address, sign in and enter the code.", url, line))
            elif url and line.endswith(">"):
                tell(Step("Open this address, sign in, and paste the code that it gives.", url))
                answering.append(asyncio.create_task(child.answer(ask)))
    finally:
        for task in answering:
            task.cancel()
