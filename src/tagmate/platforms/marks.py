"""Where a message has no field for its key, its text carries 40 bits of it, invisibly."""

import hashlib
import re

_INVISIBLE = "\u2061\u2062\u2063\u2064"


def mark(key: str) -> str:
    number = int.from_bytes(hashlib.sha256(key.encode()).digest()[:5])
    return "".join(_INVISIBLE[number >> shift & 3] for shift in range(0, 40, 2))


def unmarked(text: str) -> str:
    return re.sub(f"[{_INVISIBLE}]", "", text)
