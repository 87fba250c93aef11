"""Errors, split by who reads them."""


class TagmateError(Exception):
    """A person reads this: it names the cause in plain words and, where it can, the fix."""


class ConfigError(TagmateError):
    """A setting or a channel file can't be used."""


class NotAllowed(TagmateError):
    """This person may not do that."""

    audited = False


class Declined(TagmateError):
    """A command was refused or mistyped. Saying so is its answer, and no failure of Tagmate's."""


class Changed(TagmateError):
    """What a change was based on has been changed by someone else."""


class LimitReached(TagmateError):
    """A budget or a run limit stops the work."""


class ModelError(TagmateError):
    """A model request failed."""

    def __init__(
        self,
        message: str,
        *,
        transient: bool = False,
        retry_after: float | None = None,
        overflow: bool = False,
        billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.transient = transient  # The same request may work a little later.
        self.retry_after = retry_after
        self.overflow = overflow  # The prompt is larger than the model's context.
        self.billed = billed  # The provider may have worked on it, so the meter charges for it.


class ToolError(Exception):
    """The model reads this as a tool's result, and can try something else."""


class PlatformError(TagmateError):
    """A platform refused a call, and would refuse it again."""


class RateLimited(PlatformError):
    """The call had no effect, and may be repeated after a wait."""

    def __init__(self, retry_after: float) -> None:
        super().__init__(f"The chat platform asked for a pause of {retry_after:g} s.")
        self.retry_after = retry_after


class Unclear(PlatformError):
    """No proper answer came. The call may or may not have taken effect."""


class MessageGone(PlatformError):
    """The message to change no longer exists."""


class BadMarkup(PlatformError):
    """The content was refused; it may pass as plain text."""


class NotPrivate(PlatformError):
    """There is no way to show this to one person alone."""


class StreamEnded(PlatformError):
    """The native stream is over or not available. Its message, if any, can still be edited."""


class Deposed(TagmateError):
    """Another process has taken over as the one that serves."""
