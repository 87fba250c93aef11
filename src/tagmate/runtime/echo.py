"""Finding an erased message's wording in what the teammate wrote afterwards.

Sources tell which results quote a message, but a model can repeat it anywhere: in a reply, a
tool's arguments or a file. Only hashes of the words are needed to find that.
"""

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import compress, count, islice
from typing import Any
from zlib import crc32

import orjson

from tagmate.recall.english import STOPWORDS

BLOT = "[erased]"
PHRASE = 4  # This many words in a row are a quotation, if two of them say something.
LONG_PHRASE = 8  # Nobody writes this many of another's words in a row by chance.
NAME = 0  # In place of a message's id: a person's name, which any run may know.

# Scripts without spaces count by the character.
_DENSE = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"([^\W_{_DENSE}]+|[{_DENSE}])")
_SECRET = re.compile(
    r"\b(?:pass(?:word|phrase|code)|pwd?|secret|code ?name)\b(?: is\b| ?[:=])\W{0,4}([^\W_]{4,})",
    re.IGNORECASE,
)
_OPENING = re.compile(r"(?:^|[.!?:\n])\W{0,8}([^\W_]+)\b(?! [A-Z])")
_ROUND = re.compile(r"(?:19|20)\d\d|\d{1,2}0+|\d{1,2}(?:st|nd|rd|th|am|pm)")
_EVERYDAY = STOPWORDS | {
    *("erased", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"),
    *("january", "february", "march", "april", "june", "july", "august", "september"),
    *("october", "november", "december"),
}


def _codes(words: Iterable[str]) -> list[int]:
    return list(map(crc32, map(str.encode, map(str.lower, words))))


def _phrases(codes: Sequence[int]) -> Iterator[int]:
    return map(hash, zip(*(islice(codes, n, None) for n in range(PHRASE)), strict=False))


def fingerprint(said: Iterable[tuple[int, str]]) -> bytes:
    """What `Echo` is made from: each message's id, its words, and those that are distinctive."""
    packed = array("I")
    for message_id, text in said:
        words = _WORD.findall(text)
        marked = _distinctive(text, words, is_name=message_id == NAME)
        packed.extend((message_id, len(words), len(marked), *_codes(words), *_codes(marked)))
    return packed.tobytes()


def _distinctive(text: str, words: Sequence[str], *, is_name: bool) -> list[str]:
    """Names, numbers, codes and passwords. An ordinary word is anyone's to use."""
    odd = [word for word in words if len(word) >= 4 and not (word.isalpha() and word.islower())]
    if odd and not is_name:
        for first in _OPENING.findall(text):  # Its capital is only the sentence's.
            if first in odd and first.isalpha() and first.istitle():
                odd.remove(first)
    odd += _SECRET.findall(text) + [word for word in words if len(word) >= 16]
    return [word for word in odd if word.lower() not in _EVERYDAY and not _ROUND.fullmatch(word)]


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
        self._said: dict[int, tuple[array[int], array[int]]] = {}
        self._words: set[int] = set()
        self._phrases: set[int] = set()
        self._read: tuple[set[int], set[int]] | None = None  # The part that a writer had read.
        for packed in fingerprints:
            codes, at = array("I", packed), 0
            while at < len(codes):
                message_id, length, marks = codes[at : at + 3]
                words = codes[at + 3 : (at := at + 3 + length)]
                marked = codes[at : (at := at + marks)]
                self._words.update(marked)
                self._phrases.update(_phrases(words))
                if known := self._said.get(message_id):
                    words, marked = known[0] + array("I", [0]) + words, known[1] + marked
                self._said[message_id] = words, marked

    @property
    def messages(self) -> Mapping[int, object]:
        return self._said

    def having_read(self, message_ids: Iterable[int]) -> "Echo":
        """For a writer that had read only these. Of the rest, just what can't be chance goes:
        it came by a way that is not recorded, such as a file or a connector."""
        narrow, words, phrases = copy(self), set[int](), set[int]()
        for said, marked in (self._said[n] for n in {NAME, *message_ids} if n in self._said):
            words.update(marked)
            phrases.update(_phrases(said))
        narrow._read = words, phrases
        return narrow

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
        codes = _codes(words := _WORD.findall(text))
        if self._words.isdisjoint(codes) and (
            len(codes) < PHRASE or self._phrases.isdisjoint(_phrases(codes))
        ):
            return text
        parts = _WORD.split(text)  # Words are at the odd places.
        alone = compress(count(), map(self._words.__contains__, codes))
        gone = {n for n in alone if self._tells(words[n], codes[n], sparing)}
        for start, end in _spans(map(self._phrases.__contains__, _phrases(codes))):
            if self._quotes(words[start:end], codes[start:end]):
                gone.update(range(start, end))
        for n in gone:
            parts[2 * n : 2 * n + 2] = ("", "") if n - 1 in gone else (parts[2 * n], BLOT)
        return "".join(parts) if gone else text

    def _tells(self, word: str, code: int, sparing: bool) -> bool:
        if self._read and code not in self._read[0]:
            return len(word) >= 8 and not (word.isalpha() or word.isdigit())
        return not sparing or len(word) >= (12 if word.isalpha() else 6)

    def _quotes(self, words: Sequence[str], codes: Sequence[int]) -> bool:
        if len(words) >= LONG_PHRASE:
            return True
        if self._read and self._read[1].isdisjoint(_phrases(codes)):
            return False
        return sum(word.lower() not in STOPWORDS for word in words) >= 2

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


def _spans(begins_phrase: Iterable[bool]) -> list[tuple[int, int]]:
    """From where to where each stretch of phrases goes."""
    spans: list[tuple[int, int]] = []
    for n in compress(count(), begins_phrase):
        start = spans.pop()[0] if spans and spans[-1][1] == n + PHRASE - 1 else n
        spans.append((start, n + PHRASE))
    return spans
