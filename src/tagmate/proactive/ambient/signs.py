"""The code filters: what a message leaves open, and whether later ones have closed it."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from tagmate.core.chat import MENTION, Role
from tagmate.proactive.ambient import phrases
from tagmate.proactive.ambient.deadlines import deadline
from tagmate.recall.terms import terms
from tagmate.store.messages import Line

Matter = Literal["question", "trouble", "promise", "deadline", "stalled"]

_READ = 1500  # Characters, from each end of a long message.
_AT_ONCE = 180  # Seconds within which the next message in a channel is taken as the reply.
_NOT_SAID = re.compile(
    r"```.*?(?:```|$)|`[^`\n]*`|(?m:^>[^\n]*)|https?://\S+|\"[^\"\n]{8,200}\"|“[^“”\n]{8,200}”",
    re.DOTALL,
)
_EMOJI = re.compile(r":[a-z0-9_+-]{1,40}:")
_SENTENCES = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")


class Sign(NamedTuple):
    matter: Matter
    by: datetime | None = None


def own_words(text: str) -> str:
    """In lower case, without code, quotations, links and mentions."""
    if len(text) > 2 * _READ:
        text = f"{text[:_READ]}\n{text[-_READ:]}"
    text = _NOT_SAID.sub(" ", MENTION.sub("", unicodedata.normalize("NFC", text)))
    return (
        re.sub(r"[^\S\n]+", " ", re.sub("[*~\ufeff]", "", text)).lower().replace("’", "'").strip()
    )


def signs(text: str, said: datetime) -> list[Sign]:
    """At most one matter for now, and then at most one for later."""
    words = own_words(text)
    sentences = [s.strip() for s in _SENTENCES.split(words) if s and not phrases.SOCIAL.found(s)]
    found = []
    if any(map(_asks, sentences)) and not phrases.RHETORICAL.found(words):
        found.append(Sign("question"))
    elif any(map(phrases.TROUBLE.found, sentences)) and not _reports_done(words):
        found.append(Sign("trouble"))
    if later := _for_later(sentences, deadline(" ".join(sentences), said)):
        found.append(later)
    return found


def _asks(sentence: str) -> bool:
    """A word or two, such as "really?", asks nothing that could be answered by itself."""
    long_enough = len(sentence.split()) > 2 or len(terms(sentence)) > 2
    return long_enough and phrases.ASKING.found(sentence)


def _for_later(sentences: Sequence[str], by: datetime | None) -> Sign | None:
    for said in sentences:
        promises = phrases.PROMISING.found(said) or (by and phrases.FIRST_PERSON.found(said))
        if promises and not said.endswith("?") and not phrases.NO_PROMISE.found(said):
            return Sign("promise", by)
    if by and any(phrases.DEADLINE.found(s) and not phrases.PAST.found(s) for s in sentences):
        return Sign("deadline", by)
    return Sign("stalled") if any(map(phrases.STALLED.found, sentences)) else None


def closed_by(matter: str, line: Line, later: Sequence[Line]) -> Line | None:
    """The message that deals with it. `later` holds its thread's and the channel's next ones."""
    subject = topic(line.text)
    for position, other in enumerate(later):
        if other.author_role == Role.BOT:
            continue
        words, own = own_words(other.text), other.author_id == line.author_id
        threaded = bool(line.thread) and other.thread == line.thread
        if not threaded and not _follows(line, subject, other, position == 0):
            continue
        if _reports_done(words) and (matter != "deadline" or own):
            return other
        if matter in ("question", "trouble"):
            if _answers(other, words) if not own else phrases.THANKS.found(words) and position > 0:
                return other
        elif (matter == "promise" and own and ("://" in other.text or other.files)) or (
            matter == "stalled" and threaded and _answers(other, words)
        ):
            return other
    return None


def _follows(line: Line, subject: set[str], other: Line, next_one: bool) -> bool:
    """Whether a message outside its thread takes it up."""
    if line.author_id in named(other.text):
        return True
    if len(subject & topic(other.text)) >= min(2, max(1, len(subject) - 1)):
        return True
    soon = other.at - line.at <= _AT_ONCE
    answering = phrases.ANSWERING.found(own_words(other.text))
    return (soon and (next_one or answering)) or other.author_id in named(line.text)


def _answers(other: Line, words: str) -> bool:
    """Not "+1", "no idea", an emoji or only a question in return."""
    if "://" in other.text or "`" in other.text or other.files:
        return True
    if phrases.NO_ANSWER.found(words) and len(terms(phrases.NO_ANSWER.removed(words))) < 4:
        return False
    told = (s for s in _SENTENCES.split(_EMOJI.sub("", words)) if not s.endswith(("?", "？")))
    return any(re.search(r"\w", sentence) for sentence in told)


def _reports_done(words: str) -> bool:
    clauses = re.split(r"(?<=[.!?,;。])\s*|\n", words)
    return any(phrases.DONE.found(c) and not phrases.NOT_YET.found(c) for c in clauses)


def topic(text: str) -> set[str]:
    return set(terms(own_words(text)))


def named(text: str) -> dict[str, str]:
    return dict(MENTION.findall(text))
