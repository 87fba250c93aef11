"""The port of Tagmate's public listener, as a platform that calls it knows it."""

import socket
import sys


class PublicPort:
    def __init__(self):
        self._held = socket.socket()
        self._held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._held.bind(("127.0.0.1", 0))
        self.number = self._held.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.number}"
        self.env = {"TAGMATE_PUBLIC_PORT": str(self.number)}
        if sys.platform != "linux":  # Only Linux lets a listener share it, across restarts too.
            self._held.close()

    @property
    def open(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.number)) == 0

    def close(self):
        self._held.close()
