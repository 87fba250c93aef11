"""Our own agent loop. It knows no chat, storage, policy or provider."""

import asyncio
from itertools import groupby

from tagmate.core.backend import Turn
from tagmate.core.model import Response

_SIDE_BY_SIDE = 8


class Native:
    async def run(self, turn: Turn) -> Response:
        response = turn.response or await turn.ask()
        while response.calls:
            await _make_calls(turn)
            response = await turn.ask()
        return response


async def _make_calls(turn: Turn) -> None:
    """Neighbouring reads run side by side. Anything that writes runs alone and in order."""
    for read_only, group in groupby(await turn.open_calls(), key=lambda call: call[1]):
        positions = [position for position, _ in group]
        width = _SIDE_BY_SIDE if read_only else 1
        for start in range(0, len(positions), width):
            calls = map(turn.call, positions[start : start + width])
            # Let the others finish, so that a pause for one of them wastes no work.
            for outcome in await asyncio.gather(*calls, return_exceptions=True):
                if outcome is not None:
                    raise outcome
