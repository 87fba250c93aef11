"""A conversation's journal and messages, read together as what the model sees."""

import base64
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tagmate.core.chat import MENTION, Person, Role
from tagmate.core.model import Image, Item, Response, Said, ToolCall, ToolResult
from tagmate.core.tokens import likely
from tagmate.runtime import wording
from tagmate.runtime.tool import Output
from tagmate.store.journal import Entry
from tagmate.store.messages import Line
from tagmate.store.runs import Run

MAX_UNLOCKED = 48  # Providers take 128 tools at most; the oldest make way.
NOT_RUN = "This call was not made: the work was interrupted first."
UNKNOWN = (
    "The work was interrupted during this call, so its outcome is unknown: it may or may not "
    "have taken effect. Don't repeat it without checking, and tell the user if it matters."
)


@dataclass(slots=True)
class Exchange:
    """A response, and what has become of its calls."""

    entry: Entry
    response: Response
    begun: set[int] = field(default_factory=set)
    results: dict[int, dict[str, Any]] = field(default_factory=dict)

    @property
    def open(self) -> list[int]:
        return [n for n in range(len(self.response.calls)) if n not in self.results]

    def items(self) -> Iterator[Item]:
        """Every call gets a result here, even one that never had it: providers insist."""
        if self.response.text or self.response.calls:
            yield self.response
        for n, call in enumerate(self.response.calls):
            if body := self.results.get(n):
                yield ToolResult(call.id, call.name, body["text"], body["failed"], _images(body))
            else:
                yield ToolResult(call.id, call.name, UNKNOWN if n in self.begun else NOT_RUN, True)


@dataclass(frozen=True, slots=True)
class Block:
    """The smallest piece that a summary can stand in for."""

    items: tuple[Item, ...]
    entry_id: int
    message_id: int | None = None
    pinned: bool = False  # What this run was asked always stays word for word.


class Transcript:
    def __init__(self, run: Run, entries: Sequence[Entry], thread: Sequence[Line]) -> None:
        self.run = run
        self.thread = thread
        self.entries: list[Entry] = []
        self.exchanges: dict[int, Exchange] = {}
        self.summary: Entry | None = None
        self.heard: set[int] = set()
        self.marks = set(run.marks)
        self.unlocked: list[str] = []
        self._last: Entry | None = None
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        body = entry.body
        self.marks.update(body.get("marks", ()))
        if unlocks := body.get("unlocks"):
            kept = [name for name in self.unlocked if name not in unlocks]
            self.unlocked = [*kept, *unlocks][-MAX_UNLOCKED:]
        if entry.kind == "intent":
            self.exchanges[body["response"]].begun.add(body["position"])
        elif entry.kind == "result":
            self.exchanges[body["response"]].results[body["position"]] = body
        elif entry.kind == "summary":
            self.summary = entry
        else:
            if entry.run_id == self.run.id:
                self._last = entry
            if entry.kind == "heard":
                self.heard.update(body["messages"])
            elif entry.kind == "response":
                self.exchanges[entry.id] = Exchange(entry, _response(body))

    @property
    def started(self) -> bool:
        return self._last is not None

    @property
    def just_heard(self) -> list[Line] | None:
        """The requests read in the run's last entry, if that is what it was."""
        if not self._last or self._last.kind != "heard":
            return None
        return [line for line in self.thread if line.id in self._last.body["asks"]]

    @property
    def in_hand(self) -> Exchange | None:
        """The run's last response, while it is an answer to give or has calls to make."""
        exchange = self.exchanges.get(self._last.id) if self._last else None
        return exchange if exchange and (exchange.open or not exchange.response.calls) else None

    @property
    def own(self) -> list[Exchange]:
        """This run's exchanges."""
        return [x for x in self.exchanges.values() if x.entry.run_id == self.run.id]

    @property
    def askers(self) -> list[Person]:
        """The authors of this run's request and steers."""
        heard = (e for e in self.entries if e.kind == "heard" and e.run_id == self.run.id)
        return [Person(id_, "", Role(role)) for e in heard for id_, role in e.body["askers"]]

    @property
    def people(self) -> dict[str, str]:
        """Who is in the conversation, and so may be notified: its speakers and those they name."""
        people = {self.run.requester.id: self.run.requester.name}
        for line in self.thread:
            if line.author_role > Role.BOT:
                people[line.author_id] = line.author_name
            if line.author_role >= Role.MEMBER and "<@" in line.text:
                people = dict(MENTION.findall(line.text)) | people
        return people

    def sizes(self) -> tuple[int, int]:
        """In tokens, as if nothing had been summarised: the messages, and the work on them."""
        said = [line.text for line in self.thread if line.id in self.heard]
        work = [entry.body.get("text", "") for entry in self.entries]
        work += (c.arguments for x in self.exchanges.values() for c in x.response.calls)
        return likely("".join(said)), likely("".join(work))

    def unheard(self, until: float) -> list[Line]:
        """Replies made in this transcript are already in it, as responses."""
        runs = {entry.run_id for entry in self.entries}
        return [
            line
            for line in self.thread
            if line.at <= until and line.id not in self.heard and line.run_id not in runs
        ]

    def blocks(self, longest: int) -> list[Block]:
        """All that no summary covers yet. No message is longer than `longest` characters."""
        through = self.summary.body["through"] if self.summary else 0
        covered = set(self.summary.body["messages"]) if self.summary else set()
        lines = {line.id: line for line in self.thread}
        blocks: list[Block] = []
        for entry in self.entries:
            mine = entry.run_id == self.run.id
            if entry.kind == "heard":
                cue = [Block((Said(entry.body["text"]),), entry.id, pinned=mine)]
                cue *= mine or entry.id > through
                for id_ in entry.body["messages"]:
                    # Small models answer whatever comes last, so that should be the request.
                    if id_ in entry.body["asks"]:
                        blocks += cue
                        cue = []
                    pinned = mine and id_ in entry.body["asks"]
                    if id_ in lines and (pinned or id_ not in covered):
                        said = Said(wording.line(lines[id_], longest))
                        blocks.append(Block((said,), entry.id, id_, pinned))
                blocks += cue
            elif entry.id <= through:
                continue
            elif entry.kind == "note":
                said = Said(wording.indented(entry.body["text"]), _images(entry.body))
                blocks.append(Block((said,), entry.id))
            elif entry.kind == "response":
                blocks.append(Block(tuple(self.exchanges[entry.id].items()), entry.id))
        return blocks


def response_body(response: Response, clean: Callable[[str], str]) -> dict[str, Any]:
    calls = [{"id": c.id, "name": c.name, "arguments": clean(c.arguments)} for c in response.calls]
    rest = {n: getattr(response, n) for n in ("model", "thinking", "truncated", "native")}
    return {"text": clean(response.text), "calls": calls, **rest}


def output_body(output: Output) -> dict[str, Any]:
    images = [(i.media_type, base64.b64encode(i.data).decode()) for i in output.images]
    extras = {"marks": sorted(output.marks), "unlocks": sorted(output.unlocks)}
    return {"text": output.text, "failed": output.failed, "images": images} | {
        key: value for key, value in (extras | {"receipt": output.receipt}).items() if value
    }


def _response(body: dict[str, Any]) -> Response:
    fields: dict[str, Any] = body | {"calls": tuple(ToolCall(**call) for call in body["calls"])}
    return Response(**fields)


def _images(body: dict[str, Any]) -> tuple[Image, ...]:
    return tuple(Image(kind, base64.b64decode(data)) for kind, data in body.get("images", ()))
