"""Writing facts. A version, its sources, its search entry and its audit row go in together."""

import re
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, update

from tagmate.core.chat import Person
from tagmate.core.errors import TagmateError
from tagmate.core.secrets import REDACTED
from tagmate.governance import audit
from tagmate.memory import rows
from tagmate.memory.markdown import digest, tidy
from tagmate.memory.rows import Fact, State, Via
from tagmate.memory.tables import facts, sources, versions
from tagmate.recall import Document, put_document, remove_document
from tagmate.recall.terms import terms
from tagmate.runtime.services import Services
from tagmate.store.database import Tx, upsert
from tagmate.store.schema import messages

MAX_FACT = 1000  # Characters. A line that a person wrote in the file may be longer.
MAX_FACTS = 10_000
MAX_PENDING = 100
MAX_WORKSPACE = 4000  # Characters in all, so that they fit in every channel's prompt.

_PASSWORD = re.compile(
    r"\b(?:password|passphrase|passcode|passwd|(?:api|secret|private)[ _-]?key)\b"
    r"(?: (?:for|of|to) [^.:=\n]{1,40}?)?(?: is(?: now)?:? | ?[:=] ?)[`'\"]?"
    r"(?!https?:|1password|op:|<)(?=\S{0,60}\d)\S{6}",
    re.IGNORECASE,
)
_f, _v, _m = facts.c, versions.c, messages.c
_NEW_FACT = insert(facts).returning(_f.id)
_NEW_VERSION = insert(versions).returning(_v.id)
_MAKE_CURRENT = update(facts).where(_f.id == bindparam("fact"))
_CITE = upsert(sources).on_conflict_do_nothing()
_CITING = select(sources).where(sources.c.message_id == bindparam("message"))
_NEWEST_MESSAGE = select(func.max(_m.id))
_TEXTS = select(_m.id, _m.text).where(_m.id.in_(bindparam("ids", expanding=True)), ~_m.deleted)
_COUNT = (
    select(func.count())
    .join_from(facts, versions, _v.id == _f.version)
    .where(_f.shelf == bindparam("shelf"), _v.state == bindparam("state"))
)
_RESTORING = ("undone", "erased")  # Such a version only repeats an earlier one.


def checked(services: Services, text: str, longest: int = MAX_FACT) -> str:
    """The text as it would be kept. Raises TagmateError if it can't be."""
    text = tidy(services.clean(text))
    if len(text) > longest:
        raise TagmateError(f"A fact has at most {MAX_FACT:,} characters. Shorten or split it.")
    if not (text := re.sub(r"^[-*•]\s+", "", text)).strip("-*_=+# \t\n"):
        raise TagmateError("There is nothing to remember: the fact is empty.")
    if REDACTED in text or _PASSWORD.search(text):
        raise TagmateError("That holds a secret, and I don't keep those. Say where it is stored.")
    return text


@dataclass(slots=True)
class Pen:
    """One change by one author, in one transaction."""

    tx: Tx
    channel_id: int
    author: Person
    via: Via
    run_id: int | None = None
    change: str = field(default_factory=lambda: secrets.token_hex(8))

    def remember(
        self, shelf: str, text: str, cited: Collection[int] = (), *, review: bool = False
    ) -> tuple[Fact, bool]:
        """The fact, and whether anything changed."""
        known = rows.alike(self.tx, shelf, text)
        if known and (review or known[0].state == "active"):
            self.confirm(known[0], cited)
            return known[0], False
        if known and not known[0].amends:  # A person says what was waiting for review.
            return self.write(known[0], "added", text, cited=cited), True
        state: State = "pending" if review else "active"
        self._check_room(shelf, state)
        return self.create(shelf, text, state, cited=cited), True

    def revise(
        self, fact: Fact, text: str, cited: Collection[int] = (), *, review: bool = False
    ) -> Fact:
        """Correct a fact or, with no text, forget it. For review, that is only proposed."""
        if text == fact.text:
            return fact
        if review:
            for waiting in rows.in_state(self.tx, [fact.shelf], "pending"):
                if (waiting.amends, waiting.text) == (fact.version, text):
                    return waiting
            self._check_room(fact.shelf, "pending")
            return self.create(fact.shelf, text, "pending", cited=cited, amends=fact.version)
        if not text:
            return self.write(fact, "forgotten", "", "gone")
        for twin in rows.alike(self.tx, fact.shelf, text):
            if twin.id != fact.id and twin.state == "active" and twin.topic == fact.topic:
                self.write(fact, "forgotten", "", "gone")
                return twin
        return self.write(fact, "corrected", text, cited=cited)

    def decide(self, proposal: Fact, approved: bool) -> Fact:
        cited = rows.sources_of(self.tx, proposal)
        if not approved:
            return self.write(proposal, "rejected", "", "gone")
        if not (old := rows.amended(self.tx, proposal)):
            return self.write(proposal, "approved", proposal.text, cited=cited)
        now = rows.by_id(self.tx, old.id)
        if not now or now.state != "active" or now.digest != old.digest:
            raise TagmateError(f"Fact {old.id} has changed since {proposal.id} was proposed.")
        self.write(proposal, "approved", "", "gone")
        return self.revise(now, proposal.text, cited)

    def undo(self, version: Fact) -> Fact:
        self.tx.run(update(versions).where(_v.id == version.version).values(undone=True))
        return self._restore(version, "undone")

    def erase(self, message_id: int, still_said: Collection[str]) -> bool:
        """Take out what rests on this message alone, unless an edit left its words standing."""
        tx, erased = self.tx, []
        for row in tx.all(_CITING, {"message": message_id}):
            this = update(versions).where(_v.id == row.version_id)
            if row.terms and set(row.terms.split()).issubset(still_said):
                # The edit is news to it, so curation may correct it from there.
                tx.run(this.where(_v.heard == message_id).values(heard=message_id - 1))
                continue
            link = sources.c.message_id == message_id, sources.c.version_id == row.version_id
            tx.run(delete(sources).where(*link))
            [version] = rows.history(tx, _v.id == row.version_id)
            if not rows.sources_of(tx, version):
                erased.append(version)
        self.blank(erased)
        return bool(erased)

    def blank(self, erased: Sequence[Fact]) -> None:
        """Erase versions. Each fact goes back to the latest one that still stands."""
        tx = self.tx
        for version in erased:
            this = update(versions).where(_v.id == version.version)
            tx.run(this.values(text="", gist="", undone=True))
        for version in erased:
            self._audit("erased", version)
            if (now := rows.by_id(tx, version.id)) and now.version == version.version:
                self._restore(now, "erased")

    def confirm(self, fact: Fact, cited: Collection[int]) -> None:
        """It was said again. What a person wrote by hand never comes to depend on a message."""
        if rows.sources_of(self.tx, fact):
            self._cite(fact.version, fact.text, self._said(cited))

    def create(
        self,
        shelf: str,
        text: str,
        state: State = "active",
        *,
        topic: str = "",
        cited: Collection[int] = (),
        amends: int | None = None,
    ) -> Fact:
        values = {"channel_id": self.channel_id, "shelf": shelf, "version": 0, "amends": amends}
        fact = Fact(self.tx.one(_NEW_FACT, values).id, shelf, self.channel_id, amends, topic=topic)
        action = "added" if state == "active" else "proposed"
        return self.write(fact, action, text, state, cited=cited)

    def write(
        self,
        fact: Fact,
        action: str,
        text: str,
        state: State = "active",
        cited: Collection[int] = (),
    ) -> Fact:
        """Give a fact its next version."""
        tx = self.tx
        # In an erasure its sources may be deleted too, and their turn is yet to come.
        said = dict.fromkeys(cited, "") if action == "erased" else {}
        said |= self._said(cited, needed=not said)
        if state == "active" and fact.workspace_wide:
            others = (f.text for f in rows.in_state(tx, [fact.shelf]) if f.id != fact.id)
            if action != "erased" and len(text) + sum(map(len, others)) > MAX_WORKSPACE:
                raise TagmateError(
                    f"Workspace facts hold {MAX_WORKSPACE:,} characters in all. Forget one first."
                )
        # A person's word outranks all that was said before it; a model has read only its sources.
        read = max(cited, default=0) if self.via in ("tool", "curation") else 0
        new = fact._replace(
            state=state,
            text=text,
            digest=digest(fact.topic, text),
            action=action,
            via=self.via,
            author_name=self.author.name,
            at=time.time(),
            change=self.change,
            heard=fact.heard if action == "erased" else read or tx.one(_NEWEST_MESSAGE)[0] or 0,
            undone=False,
        )
        values = dict(zip(Fact._fields[5:], new[5:], strict=True))
        values |= {"fact_id": fact.id, "gist": rows.gist(text), "author_id": self.author.id}
        new = new._replace(version=tx.one(_NEW_VERSION, values).id)
        tx.run(_MAKE_CURRENT, {"fact": fact.id, "version": new.version})
        self._cite(new.version, text, said)
        if state == "active" and not fact.workspace_wide:
            put_document(
                tx, fact.channel_id, Document("fact", str(fact.id), text, fact.topic, new.at)
            )
        elif fact.state == "active":
            remove_document(tx, fact.channel_id, "fact", str(fact.id))
        if action != "erased":
            self._audit(action, new)
        return new

    def _restore(self, fact: Fact, action: str) -> Fact:
        """Go back to the latest version that still stands."""
        now = rows.by_id(self.tx, fact.id) or fact
        for earlier in standing(self.tx, _f.id == fact.id, limit=1):
            cited = rows.sources_of(self.tx, earlier)
            now = now._replace(topic=earlier.topic, heard=earlier.heard)
            return self.write(now, action, earlier.text, earlier.state, cited)
        return self.write(now, action, "", "gone")

    def _said(self, cited: Collection[int], needed: bool = True) -> dict[int, str]:
        found = self.tx.all(_TEXTS, {"ids": list(cited)}) if cited else ()
        said = {row.id: row.text for row in found}
        if needed and cited and not said:
            raise TagmateError("The message that this came from has been deleted.")
        return said

    def _cite(self, version: int, text: str, said: Mapping[int, str]) -> None:
        for message_id, words in said.items():
            taken = " ".join(set(terms(text)).intersection(terms(words)))
            self.tx.run(_CITE, {"message_id": message_id, "version_id": version, "terms": taken})

    def _check_room(self, shelf: str, state: State) -> None:
        count = self.tx.one(_COUNT, {"shelf": shelf, "state": state})[0]
        if state == "pending" and count >= MAX_PENDING:
            raise TagmateError(f"{count} changes are waiting already. Say `memory review`.")
        if count >= MAX_FACTS:
            raise TagmateError(f"Memory is full, at {MAX_FACTS:,} facts. Forget some first.")

    def _audit(self, action: str, fact: Fact) -> None:
        """No text goes into the audit record, which a deletion can't reach."""
        detail = {"change": action, "fact": fact.id, "version": fact.version, "via": self.via}
        where = self.channel_id, self.run_id
        audit.record(self.tx, "memory", self.author.id, *where, shelf=fact.shelf, **detail)


def standing(tx: Tx, *where: ColumnElement[bool], limit: int | None = None) -> Sequence[Fact]:
    """The changes that have been neither undone nor erased, the newest first."""
    return rows.history(tx, ~_v.undone, _v.action.not_in(_RESTORING), *where, limit=limit)
