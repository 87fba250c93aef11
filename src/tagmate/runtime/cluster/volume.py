"""Finding out whether all of a cluster's processes have one DATA_DIR."""

import asyncio
import secrets
import socket
from pathlib import Path
from typing import Any

from tagmate.store.bus import Bus, publish
from tagmate.store.database import Tx

_ANSWER_SECONDS = 2


class Volume:
    """One writes a file with a new name, and the others say whether they see it."""

    def __init__(self, bus: Bus, data_dir: Path, role: str) -> None:
        self._bus, self._data_dir = bus, data_dir
        self._name = f"{role} on {socket.gethostname()}"
        self._asked, self._answers = "", list[tuple[str, bool]]()
        bus.handlers |= {"probe": self._answer, "probed": self._note}

    async def probe(self) -> list[tuple[str, bool]]:
        """Each other process that answers, and whether it shares this DATA_DIR."""
        self._asked, self._answers = secrets.token_hex(8), []
        path = self._path(self._asked)
        path.touch()
        try:
            self._bus.send("probe", self._asked)
            await asyncio.sleep(_ANSWER_SECONDS)
        finally:
            path.unlink()
        return self._answers

    def _path(self, token: str) -> Path:
        return self._data_dir / f".probe-{token}"

    def _answer(self, tx: Tx, token: str) -> None:
        if token != self._asked:
            publish(tx, "probed", (token, self._name, self._path(token).exists()))

    def _note(self, tx: Tx, body: Any) -> None:
        token, name, shared = body
        if token == self._asked:
            tx.then(self._answers.append, (name, shared))
