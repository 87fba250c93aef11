"""Finding an erased message's wording in what the teammate wrote afterwards.

Sources tell which results quote a message, but a model can repeat it anywhere: in a reply, a
tool's arguments or a file. Only hashes of the words are needed to find that.
"""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, islice
from typing import Any
from zlib import crc32

import orjson

from tagmate.recall.english import STOPWORDS

BLOT = "[erased]"
PHRASE = 4  # This many words in a row are a quotation.

# Scripts without spaces count by the character.
_DENSE = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"([^\W_{_DENSE}]+|[{_DENSE}])")


def _codes(words: Iterable[str]) -> list[int]:
    return list(map(crc32, map(str.encode, map(str.lower, words))))


def _phrases(codes: Sequence[int]) -> Iterator[int]:
    return map(hash, zip(*(islice(codes, n, None) for n in range(PHRASE)), strict=False))


def fingerprint(texts: Iterable[str]) -> bytes:
    """What `Echo` is made from. A zero follows each text, so that no phrase spans two."""
    return array("I", _codes(_words(texts))).tobytes()


def _words(texts: Iterable[str]) -> list[str]:
    words = []
    for text in texts:
        words += _WORD.findall(text)
        words.append("")
    return words


class Echo:
    """Words and phrases that erased messages had, and that no remaining message has."""

    def __init__(self, fingerprints: Iterable[bytes] = (), since: float = 0) -> None:
        self.since = since  # Nothing written earlier can repeat them.
        self._words: set[int] = set()
        self._phrases: set[int] = set()
        for packed in fingerprints:
            codes = array("I", packed)
            self._words.update(codes)
            self._phrases.update(_phrases(codes))

    def __bool__(self) -> bool:
        return bool(self._words or self._phrases)

    def allow(self, texts: Iterable[str]) -> None:
        """These are still said, so their words are not the erased messages' alone."""
        codes = _codes(_words(texts))
        self._words.difference_update(codes)
        self._phrases.difference_update(_phrases(codes))

    def blot(self, text: str, *, sparing: bool = False) -> str:
        """The text with each echo replaced. Be `sparing` where one plain word may matter, as in
        code: then only phrases and code-like words go."""
        parts = _WORD.split(text)  # Words are at the odd places.
        codes = _codes(words := parts[1::2])
        alone = compress(count(), map(self._words.__contains__, codes))
        gone = {n for n in alone if _is_telling(words[n].lower(), sparing)}
        for n in compress(count(), map(self._phrases.__contains__, _phrases(codes))):
            gone.update(range(n, n + PHRASE))
        for n in gone:
            parts[2 * n : 2 * n + 2] = ("", "") if n - 1 in gone else (parts[2 * n], BLOT)
        return "".join(parts) if gone else text

    def blot_json(self, text: str) -> str:
        """JSON stays valid, and is searched without its escapes."""
        try:
            value = orjson.loads(text)
            blotted = self.blot_value(value)
            return text if blotted == value else orjson.dumps(blotted).decode()
        except (ValueError, TypeError, RecursionError):
            return self.blot(text)

    def blot_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.blot(k, sparing=True): self.blot_value(v) for k, v in value.items()}
        if isinstance(value, list):
            return list(map(self.blot_value, value))
        if isinstance(value, str):
            return self.blot_json(value) if value.startswith(("{", "[")) else self.blot(value)
        return BLOT if type(value) in (int, float) and BLOT in self.blot(str(value)) else value


def _is_telling(word: str, sparing: bool) -> bool:
    if sparing:
        return len(word) >= (12 if word.isalpha() else 6)
    return len(word) >= 4 and word not in STOPWORDS and word != "erased"
