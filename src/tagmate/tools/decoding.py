"""A file's bytes as text, for attachments and sources alike."""

import codecs

_LOSSY = "\n[This is not UTF-8: \ufffd stands for letters in another encoding, such as cp1252.]"


def decode(content: bytes) -> str | None:
    """With plain line ends. None if it is not text."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    head = text[:8000]
    # A stray NUL, as in a database's export, does not make it binary.
    if "\0" in head and head.count("\0") + head.count("\ufffd") > 2 + len(head) // 100:
        return None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def caveat(text: str) -> str:
    """What a reader must be told if some of it was lost."""
    return _LOSSY * ("\ufffd" in text)
