"""How hooks reach the store without loading it: they ask the project's running stdio server.

It listens on a loopback port, whose number and secrets are in a file in DATA_DIR.
"""

import asyncio
import contextlib
import json
import secrets
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from tagmate.core.errors import TagmateError
from tagmate.hub import inbox, registering, wording
from tagmate.hub.agents import Caller
from tagmate.hub.folders import doors
from tagmate.hub.projects import Project, project_id
from tagmate.hub.session import Session
from tagmate.store.database import Tx

_SECONDS = 3
_STARTS = ("SessionStart", "SubagentStart")


async def hook_context(session: Session, event: str, name: str) -> str:
    """Register the agent that a hook saw, and give what it should now be told."""
    project = await session.project()
    told = await session.hub.db.write(_tell, project, event, name, session.hub.rules.kept_since)
    return "\n".join((told, *session.problems[:10])) if event == "SessionStart" else told


def _tell(tx: Tx, project: Project, event: str, name: str, kept_since: float) -> str:
    caller = Caller(registering.introduce(tx, project, name), project)
    if event == "PreToolUse" or caller.agent.problem:
        return ""
    news = wording.notice(caller, inbox.announce(tx, caller, kept_since, afresh=event in _STARTS))
    who = f"On the agent hub you are {caller.agent.name}, in project {project.name}. "
    return (who * (event in _STARTS) + news).strip()


@contextlib.asynccontextmanager
async def open_door(session: Session, root: str) -> AsyncIterator[None]:
    knock, reply = secrets.token_hex(16), secrets.token_hex(16)

    async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError, TagmateError):
            heard, _, asked = (await asyncio.wait_for(reader.readline(), _SECONDS)).partition(b" ")
            if secrets.compare_digest(heard, knock.encode()):
                writer.write(f"{reply} {await hook_context(session, *json.loads(asked))}".encode())

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        session.hub.tasks.start(admit(reader, writer), "hub hook")

    server = await asyncio.start_server(connected, "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    path = Path(doors(str(session.hub.settings.data_dir)), f"{project_id(root)}-{port}")
    door = {"root": root, "port": port, "knock": knock, "reply": reply}
    with contextlib.closing(server), _posted(path, json.dumps(door)):
        yield


@contextlib.contextmanager
def _posted(path: Path, text: str) -> Iterator[None]:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.write_text(text)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
