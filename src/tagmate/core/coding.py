"""A coding agent keeps its own loop. Its back end only translates between that loop and a `Job`."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tagmate.core.errors import ModelError
from tagmate.core.model import Said, Thinking, Usage


@dataclass(frozen=True, slots=True)
class Brief:
    """What an agent starts with. Paths and addresses are as its process sees them."""

    model: str  # Empty for the agent's own default.
    thinking: Thinking | None
    instructions: str  # To add to the agent's own.
    said: Said  # What it has not read yet.
    resume: str  # Its own id of the conversation to go on with. Empty: start a new one.
    folder: str  # To work in.
    home: str  # Kept for as long as the conversation can be resumed.
    model_url: str  # The metering proxy, without `/v1`. Empty when the agent is signed in.
    tools_url: str  # Tagmate's tools, as an MCP server over HTTP.
    token: str  # For both, as a bearer token. It is worth nothing once the process has ended.
    attempts: int  # At a request whose stream breaks. The proxy repeats those that are refused.
    patience: float  # Seconds without a sign of life, after which the run is ended.
    options: Mapping[str, Any]  # From the connection, for this back end alone.


@dataclass(frozen=True, slots=True)
class Action:
    """Something that the agent is about to do by itself."""

    id: str
    # Tagmate's name for it where there is one, so that a channel's rules hold on every back end:
    # run_shell, read_file, write_file, start_subtask or web_search.
    tool: str
    arguments: Mapping[str, Any]  # Only what matters, so that a repeat of it is equal.
    step: str
    detail: str = ""  # Shown in the step, to the whole channel.
    read_only: bool = False
    boundary: str = ""  # Why it needs approval, if it reaches beyond the sandbox.


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    model: str  # The one that really wrote it.
    thinking: Thinking | None = None
    truncated: bool = False


class ConversationGone(ModelError):
    """The agent can't resume. It is started again, from Tagmate's own history."""


class Job(Protocol):
    """One process's work on a run. A method that has to end the run cancels `Agent.run`."""

    @property
    def brief(self) -> Brief: ...

    def give(self, name: str, content: str) -> str:
        """Before `start`: make a file that the process can read but not change. Gives its path."""

    async def start(
        self, command: Sequence[str], env: Mapping[str, str], needs: Sequence[Path]
    ) -> asyncio.subprocess.Process:
        """Start it confined, with pipes for input and output. It is killed when the job ends.

        The command begins with an absolute path, and gets none of Tagmate's environment. `needs`
        are its own files and folders, which it can read at their real paths.
        """

    def opened(self, conversation: str) -> None:
        """The agent's id of this conversation, as soon as it is known."""

    def write(self, text: str, *, sure: bool = True) -> None:
        """A piece of the answer, to show at once. "" is any other sign of life.

        Unless it is `sure` to be the answer, text is shown only if the agent has marked it as such.
        """

    def end_text(self) -> None:
        """What is written next replaces what was."""

    async def begin(self, action: Action) -> str | None:
        """Pass the gate, which may wait for a person. Gives the refusal, if there is one."""

    async def end(self, action_id: str, output: str, failed: bool) -> None:
        """What came of an action that was allowed. Any other id is ignored."""

    async def news(self) -> Said | None:
        """Call between the agent's steps. What it gives must reach the agent before its answer."""

    def before_results(self, hook: Callable[[], Awaitable[None]]) -> None:
        """Have this called before each of Tagmate's tools answers, as a chance to pass on news."""

    async def share(self, name: str, content: bytes) -> None:
        """Post a file that the agent made by itself, such as an image, if the gate allows."""

    async def used(self, model: str, usage: Usage, *, estimated: bool = False) -> None:
        """Only when signed in: charge one request. Also call it for one that is cut short."""


class Account(Protocol):
    """An agent's own sign-in and models. Methods may block, and none asks a server."""

    def models(self) -> Sequence[str]:
        """The default first."""

    def login(self, folder: Path, relay: str) -> tuple[Sequence[str], Mapping[str, str]]:
        """The command, and its variables, that signs in and leaves the credential in `folder`."""

    def holder(self, credential: Any) -> str:
        """Whose sign-in this JSON is. Raises LookupError, TypeError or ValueError if it is none."""


class Agent(Protocol):
    async def run(self, job: Job) -> Answer:
        """Work until the answer stands and no sub-agent is left, and let the process save and end.

        Raises ModelError for a failure, with a message that the channel may read.
        """
