"""The code filters: what a message leaves open, and whether later ones have closed it."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from tagmate.core.chat import MENTION, Role
from tagmate.proactive.ambient import phrases
from tagmate.proactive.ambient.deadlines import deadline, undated
from tagmate.recall.terms import terms
from tagmate.store.messages import Line

Matter = Literal["question", "trouble", "promise", "deadline", "stalled", "loose end"]

_READ = 1500  # Characters, from each end of a long message.
_AT_ONCE = 180  # Seconds within which the next message in a channel is taken as the reply.
_TERSE = 6  # Words. So short a message makes sense only as a reply.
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
    asks = bool(found) and found[0].matter == "question"
    later = _for_later(sentences, said, asks=asks)
    if later and not (later.matter == "loose end" and (found or phrases.RHETORICAL.found(words))):
        found.append(later)
    return found


def _asks(sentence: str) -> bool:
    """A word or two, such as "really?", asks nothing that could be answered by itself."""
    long_enough = len(sentence.split()) > 2 or len(terms(sentence)) > 2
    return long_enough and phrases.ASKING.found(sentence)


def _for_later(sentences: Sequence[str], said: datetime, *, asks: bool) -> Sign | None:
    plans = [s for s in sentences if not phrases.NO_PROMISE.found(s)]
    by = deadline(" ".join(plans), said)
    for plan in plans:
        promises = phrases.PROMISING.found(plan) or (by and phrases.FIRST_PERSON.found(plan))
        if promises and not plan.endswith("?"):
            return Sign("promise", by)
    coming = [s for s in plans if by and not s.endswith("?") and not phrases.PAST.found(s)]
    if by and any(map(phrases.DEADLINE.found, coming)):
        return Sign("deadline", by)
    if any(map(phrases.STALLED.found, sentences)):
        return Sign("stalled")
    # No list holds every way to set a date, so any day ahead is worth a look as it nears.
    dates = (deadline(sentence, said) for sentence in coming if not asks)
    ahead = [date for date in dates if date and date.date() > said.date()]
    if ahead:
        return Sign("deadline", min(ahead))
    return Sign("loose end") if any(map(_is_loose, plans)) else None


def _is_loose(sentence: str) -> bool:
    if len(terms(sentence)) <= 2 or _reports_done(sentence):
        return False
    # "Looks good, but it needs a test" is still open.
    rest = re.split(r"\b(?:but|though|however)\b", sentence)[-1]
    return not phrases.CONTENT.found(rest) and (
        phrases.UNSETTLED.found(sentence) or phrases.AMISS.found(sentence)
    )


def closed_by(
    matter: str, line: Line, later: Sequence[Line], *, presume: bool = False
) -> Line | None:
    """The message that deals with it. `later` holds its thread's and the channel's next ones.

    With `presume`, whatever another person says straight afterwards counts as a reply. That suits
    the quick look, which must not butt in. The heartbeat wants evidence, as questions get buried.
    """
    subject = topic(line.text)
    for position, other in enumerate(later):
        threaded = bool(line.thread) and other.thread == line.thread
        next_one = position == 0 and (presume or len(other.text.split()) <= _TERSE)
        if (
            other.author_role != Role.BOT
            and (threaded or _follows(line, subject, other, next_one))
            and _closes(matter, line, other, threaded, first=position == 0)
        ):
            return other
    return None


def _closes(matter: str, line: Line, other: Line, threaded: bool, *, first: bool) -> bool:
    words, own = own_words(other.text), other.author_id == line.author_id
    if _reports_done(words) and (matter != "deadline" or own):
        return True
    if matter == "promise":  # A link that comes with the promise is background, not the result.
        return own and other.at - line.at > _AT_ONCE and ("://" in other.text or bool(other.files))
    if matter != "question" and len(words.split()) < 3 and not own:  # "Yikes" settles nothing.
        return False
    if matter == "stalled":
        return threaded and _answers(other, words)
    if matter == "deadline":
        return False
    if phrases.ECHOING.found(words) and matter != "question":  # More of the same is no remedy.
        return False
    if own:  # Thanks for an answer, unlike "any news? thanks".
        return not first and phrases.THANKS.found(words) and not phrases.ASKING.found(words)
    return _answers(other, words)


def _follows(line: Line, subject: set[str], other: Line, next_one: bool) -> bool:
    """Whether a message outside its thread takes it up."""
    if line.author_id in named(other.text) or is_about(subject, other):
        return True
    soon = other.at - line.at <= _AT_ONCE
    if soon and (next_one or phrases.ANSWERING.found(own_words(other.text))):
        return True
    return other.author_id in named(line.text)


def is_about(subject: set[str], other: Line) -> bool:
    return len(subject & topic(other.text)) >= min(2, max(1, len(subject) - 1))


def _answers(other: Line, words: str) -> bool:
    """Not "+1", "no idea", a passing emoji or only a question in return."""
    if "://" in other.text or "`" in other.text or other.files or words in (":+1:", "👍"):
        return True
    if phrases.NO_ANSWER.found(words) and len(terms(phrases.NO_ANSWER.removed(words))) < 6:
        return False
    told = (s for s in _SENTENCES.split(_EMOJI.sub("", words)) if not s.endswith(("?", "？")))
    return any(re.search(r"\w", sentence) for sentence in told)


def _reports_done(words: str) -> bool:
    clauses = re.split(r"(?<=[.!?,;。])\s*|\n", words)
    return any(phrases.DONE.found(c) and not phrases.NOT_YET.found(c) for c in clauses)


def topic(text: str) -> set[str]:
    return set(terms(own_words(text)))


def says_the_same(text: str, other: str) -> bool:
    """Mostly the same words, and not about another ticket, order or link."""
    ours, theirs = (set(terms(undated(own_words(said)))) for said in (text, other))
    one, two = _identifiers(text), _identifiers(other)
    return len(ours & theirs) > 0.5 * len(ours | theirs) and (one <= two or two <= one)


def _identifiers(text: str) -> set[str]:
    return set(re.findall(r"https?://\S+|\d+", undated(MENTION.sub("", text[:_READ]).lower())))


def named(text: str) -> dict[str, str]:
    return dict(MENTION.findall(text))
