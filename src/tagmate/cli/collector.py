"""Imports make many objects and little garbage. Looking through them would slow every command."""

import gc

_RARELY = 300_000  # New objects between collections.
_USUALLY = 2000


def start_up() -> None:
    gc.set_threshold(_RARELY)


def settle() -> None:
    """For a process that runs long, or is ending: what is loaded by now is never looked at."""
    gc.freeze()
    gc.set_threshold(_USUALLY)
