"""How a connection fails. The text is for the channel, so it never holds an address."""


class Down(Exception):
    """No session could be opened, or an open one no longer works."""

    def __init__(self, reason: str, *, slow: bool = False, detail: str = "") -> None:
        super().__init__(reason)
        self.slow = slow  # It hung, so nobody should wait for the next attempt.
        self.detail = detail  # For the operator only.


class Lost(Exception):
    """A call got no answer."""

    def __init__(self, reason: str, *, sent: bool) -> None:
        super().__init__(reason)
        self.sent = sent  # False only if the server certainly did not act on it.
