"""An agent loop, and what the runtime gives it."""

from collections.abc import Sequence
from typing import Protocol

from tagmate.core.model import Response


class Turn(Protocol):
    """One stretch of work on a run. Each method journals what it does and reports progress.

    Any of them may raise to end or pause the run; a back end lets that through.
    """

    @property
    def response(self) -> Response | None:
        """The model's last response, if the run was interrupted while acting on it."""

    async def ask(self) -> Response:
        """Take in any steer, then make one metered model request."""

    async def open_calls(self) -> Sequence[tuple[int, bool]]:
        """The last response's calls that have no result, as (position, is read-only)."""

    async def call(self, position: int) -> None:
        """Pass one of those calls through the gate."""


class Backend(Protocol):
    async def run(self, turn: Turn) -> Response:
        """Work until the model gives its answer."""
