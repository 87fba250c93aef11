"""Facts that a channel keeps."""

from tagmate.runtime.plugins import Registry


def register(registry: Registry) -> None:
    """Add memory."""
