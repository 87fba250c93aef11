"""A turn that did not complete, in words for the channel."""

import contextlib
import re

import orjson

from tagmate.backends.codex.rpc import Json
from tagmate.core.errors import ModelError

_SIGN_IN = "Codex's sign-in no longer works. The operator can run `tagmate coding sign-in codex`."


def failure_of(turn: Json, *, signed_in: bool) -> ModelError:
    error = turn.get("error") or {}
    kind, message = error.get("codexErrorInfo"), error.get("message") or "Its turn was cut short."
    if kind == "contextWindowExceeded":
        return ModelError("This thread is too long for Codex. Start a new one.", overflow=True)
    if signed_in and (kind == "unauthorized" or re.search(r"\b401\b", message)):
        return ModelError(_SIGN_IN)
    # Codex repeats other requests by itself, but not one that a stream reports as overloaded.
    busy = kind in ("serverOverloaded", "flexUnavailable")
    return ModelError(f"Codex failed: {_plain(message)[:500]}", transient=busy)


def _plain(message: str) -> str:
    """It passes on an error's whole body, or adds the address that it asked."""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return str(orjson.loads(message)["error"]["message"])
    return re.sub(r"^unexpected status \d+[^:]*: |, url: .*", "", message, flags=re.DOTALL)
