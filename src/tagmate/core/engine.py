"""What decides when, and where, a conversation is advanced."""

from typing import Protocol


class Engine(Protocol):
    """One advance at a time for each conversation. Runs are rows, so a lost wake loses nothing."""

    def wake(
        self, channel_id: int, conversation_id: int, at: float | None = None, urgent: bool = False
    ) -> None:
        """Advance it soon, or at a time. Urgent work does not wait for a free place."""

    def cancel(self, conversation_id: int) -> None:
        """Interrupt the advance in progress, if there is one."""

    async def drain(self, seconds: float) -> None:
        """The process is stopping. What is not done in time is taken up again later."""
