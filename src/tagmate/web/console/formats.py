"""Figures and addresses, as templates show them."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from fastapi import Request

from tagmate.config.amounts import dollars, spelt
from tagmate.governance.filters import iso
from tagmate.governance.run_log import one_line

_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)


def compact(count: float) -> str:
    for size, letter in ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{letter}" if count < size * 999 else f"{count:.2g}"
    return f"{count:.0f}"


def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def exact(text: str) -> str:
    """Characters that could hide or reorder a text are spelt out, for whoever must judge it."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def gist(detail: Mapping[str, Any] | None, between: str = ", ") -> str:
    if detail is None:
        return "(erased)"
    shown = {k: iso(v) if isinstance(v, float) and 1e9 < v < 1e10 else v for k, v in detail.items()}
    text = between.join(f"{k}: {value}" for k, value in shown.items() if value not in (None, ""))
    return text[:10_000] if "\n" in between else one_line(text, 160)


def link(request: Request, path: str = "", **changes: object) -> str:
    """This page's address, or another's, with its query changed and back at the newest."""
    query = {**request.query_params, "before": None, **changes}
    kept = urlencode({name: value for name, value in query.items() if value})
    return f"{path or request.url.path}?{kept}".rstrip("?")


def filters() -> dict[str, Callable[..., Any]]:
    named = words, exact, gist, compact, duration, counted, link, dollars, spelt, one_line
    return {function.__name__: function for function in named} | {
        "stamp": lambda moment: datetime.fromisoformat(moment).timestamp(),
    }
