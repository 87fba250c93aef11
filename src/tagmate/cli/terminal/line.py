"""The terminal's end of a connection: one JSON object a line."""

import contextlib
import json
import queue
import secrets
import socket
import threading
from pathlib import Path
from typing import Any

from tagmate.core.errors import TagmateError

DOOR_FILE = "server.json"
MAX_LINE = 16 * 2**20  # Holds the longest post, even if every character is escaped.
_HANDSHAKE_SECONDS = 3

Frame = dict[str, Any]


def encode(frame: Frame) -> bytes:
    return json.dumps(frame).encode() + b"\n"


class Line:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._frames: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
        # Read in a thread, so that Ctrl-C can't cut a frame in two.
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, kind: str, **fields: object) -> None:
        with contextlib.suppress(OSError):  # `receive` reports the loss.
            self._socket.sendall(encode({"kind": kind, **fields}))

    def receive(self) -> Frame:
        if (frame := self._frames.get()) is None:
            raise TagmateError(
                "Tagmate stopped before it had answered. A request that it had stored goes on "
                "when the server next starts; ask in this channel for the result."
            )
        return frame

    def close(self) -> None:
        with self._socket, contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _read(self) -> None:
        with contextlib.suppress(OSError, ValueError), self._socket.makefile("rb") as lines:
            while line := lines.readline(MAX_LINE):
                self._frames.put(json.loads(line))
        self._frames.put(None)


def call_server(data_dir: Path) -> Line | None:
    """None if no server answers.

    A killed server leaves its file behind, and any program may then take the port. So nothing
    but the knock is sent until the other end has given the reply that only the file holds.
    """
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, OverflowError):
        door = json.loads((data_dir / DOOR_FILE).read_bytes())
        with socket.socket() as connection:
            connection.settimeout(_HANDSHAKE_SECONDS)
            connection.connect(("127.0.0.1", door["port"]))
            connection.sendall(f"{door['knock']}\n".encode())
            expected = f"{door['reply']}\n".encode()
            with connection.makefile("rb", buffering=0) as lines:
                reply = lines.readline(len(expected))
            if secrets.compare_digest(reply, expected):
                connection.settimeout(None)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return Line(connection.dup())
    return None
