"""Skills."""

from tagmate.runtime.plugins import Registry


def register(registry: Registry) -> None:
    """Add skills."""
