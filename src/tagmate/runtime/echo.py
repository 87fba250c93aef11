"""Finding an erased message's wording in what the teammate wrote afterwards.

Sources tell which results quote a message, but a model can repeat it anywhere: in a reply, a
tool's arguments or a file. Only hashes of the words are needed to find that.
"""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any
from zlib import crc32

import orjson

from tagmate.recall.english import STOPWORDS

BLOT = "[erased]"
PHRASE = 4  # This many words in a row are a quotation.

# Scripts without spaces count by the character.
_DENSE = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_DENSE}]+|[{_DENSE}]")


def _codes(text: str) -> list[int]:
    return list(map(crc32, map(str.encode, _WORD.findall(text.lower()))))


def _phrases(codes: Sequence[int]) -> Iterator[int]:
    return map(hash, zip(*(islice(codes, n, None) for n in range(PHRASE)), strict=False))


def fingerprint(texts: Iterable[str]) -> bytes:
    """What `Echo` is made from. A zero follows each text, so that no phrase spans two."""
    return array("I", [code for text in texts for code in (*_codes(text), 0)]).tobytes()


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
        codes = array("I", fingerprint(texts))
        self._words.difference_update(codes)
        self._phrases.difference_update(_phrases(codes))

    def blot(self, text: str, *, sparing: bool = False) -> str:
        """The text with each echo replaced. Be `sparing` where one plain word may matter, as in
        code: then only phrases and code-like words go."""
        codes = _codes(text)
        if self._words.isdisjoint(codes) and self._phrases.isdisjoint(_phrases(codes)):
            return text
        words = list(_WORD.finditer(text))
        codes = [crc32(word[0].lower().encode()) for word in words]
        gone = {
            n
            for n, code in enumerate(codes)
            if code in self._words and _is_telling(words[n][0].lower(), sparing)
        }
        for n, phrase in enumerate(_phrases(codes)):
            if phrase in self._phrases:
                gone.update(range(n, n + PHRASE))
        parts, kept_from = [], 0
        for n in sorted(gone):
            if n - 1 not in gone:
                parts += text[kept_from : words[n].start()], BLOT
            kept_from = words[n].end()
        return "".join((*parts, text[kept_from:]))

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
