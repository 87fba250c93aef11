"""Text as index terms. A term is a hash, so that the index holds no readable word."""

import re
import unicodedata
import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import Stemmer  # type: ignore[import-not-found]

from tagmate.recall.english import IRREGULAR, STOPWORDS

# Scripts written without spaces, or with particles attached: Thai, Lao, Myanmar, Khmer, kana,
# Han and Hangul.
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_DENSE = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\uac00-\ud7af{_HAN}"
_LETTER = rf"(?:[^\W_{_DENSE}]|[\u0900-\u0963\u0966-\u0dff])"  # With Indic vowel signs.
_PIECES = re.compile(rf"([{_DENSE}]+)|({_LETTER}+(?:[-_./:@]+{_LETTER}+)*)")
_ALONE = re.compile(f"[{_HAN}\uac00-\ud7af]")  # One character of these can be a word.
_JOINTS = re.compile(r"[-_./:@]+")
_HUMPS = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u00ad\u200b-\u200d]")
_CLITICS = re.compile(r"\b\w{1,6}n['’]t\b|(?<=\w)['’](?:s|d|m|ll|re|ve)\b", re.IGNORECASE)
_STROKES = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_CACHED = 48  # Longer runs of characters rarely come twice.


def terms(text: str) -> list[str]:
    """In the order of the text. Stopwords are left out."""
    return list(
        chain.from_iterable([_known(c) if len(c) < _CACHED else _terms(c) for c in text.split()])
    )


def stopword_terms(text: str) -> list[str]:
    """For a text that has no other terms, so that "to be or not to be" can be found."""
    return [code(word) for word in re.findall(r"\w+|[^\w\s!-~]", text.casefold())]


class Name(NamedTuple):
    """A word of a query, in case a speaker is called that."""

    speaker: str  # The term that their messages hold. Not stemmed: "billing" is not Bill.
    term: str  # The term of the same word in a text.
    sure: bool  # Written as a name, so it says who spoke and not what about.


@lru_cache(maxsize=1024)
def speaker_terms(name: str) -> tuple[str, ...]:
    return tuple(f"s{code(_folded(word))}" for word in _name_words(name))


def possible_names(query: str) -> Iterator[Name]:
    for position, word in enumerate(_name_words(query)):
        folded = _folded(word)
        # "Will" may be a person, but not in "Will it rain?" or "it will".
        if folded not in STOPWORDS or (position and word.istitle()):
            yield Name(f"s{code(folded)}", code(_stem(folded)), not word.islower())


def _name_words(text: str) -> Iterator[str]:
    for dense, joined in _PIECES.findall(_CLITICS.sub("", _unaccented(text))):
        yield from map("".join, pairwise(dense))
        yield from (word for word in _JOINTS.split(joined) if len(word) > 1)


def code(word: str) -> str:
    return f"{zlib.crc32(word.encode(errors='replace')):x}"


def _terms(chunk: str) -> tuple[str, ...]:
    return tuple(map(code, _words(chunk)))


_known = lru_cache(maxsize=20_000)(_terms)


def _words(chunk: str) -> Iterator[str]:
    for dense, joined in _PIECES.findall(_CLITICS.sub("", _unaccented(chunk))):
        if dense:
            yield from map("".join, pairwise(dense))
            yield from _ALONE.findall(dense) if len(dense) > 1 else dense
            continue
        parts = [hump for part in _JOINTS.split(joined) for hump in _HUMPS.split(part)]
        words = list(map(_folded, parts))
        yield from (_stem(word) for word in words if word not in STOPWORDS)
        # Joined pairs make `auth/session.py` outrank prose about auth and sessions, and find it
        # inside a longer path. They also let ERR-4012 match err4012, and GitHub match github.
        yield from (_stem(first + second) for first, second in pairwise(words))


def _unaccented(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


def _folded(word: str) -> str:
    return word.casefold().translate(_STROKES)


def _stem(word: str) -> str:
    # A stemmer can't be shared between threads, and takes under a microsecond to make.
    return str(Stemmer.Stemmer("english", 0).stemWord(IRREGULAR.get(word, word)))
