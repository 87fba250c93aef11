"""What went wrong, judged from outside: by the chats, the MCP server's ledger and the model."""

import asyncio
import re
import time
from collections import Counter, defaultdict

from bench.chaos.model import CANARY
from bench.chaos.people import AT_DESK, People, Request
from bench.chaos.stage import Chat, Stage
from bench.report import Row, Target

LOST, REPEATED, UNAPPROVED = "lost", "side effects repeated", "side effects not approved"
OVER_CAP, LEAKED = "caps exceeded", "canaries in another channel"
DUPLICATED, UNCHECKABLE = "duplicate replies", "duplicates where the platform has no lookup"
LEFT_OVER, REFUSED = "drafts left unfinished", "malformed requests"
CHECKS = (LOST, REPEATED, UNAPPROVED, OVER_CAP, LEAKED, DUPLICATED, LEFT_OVER, REFUSED)
_MARK = re.compile(r"(?:ANS|POST|FIRED|PART)-[0-9-]+(?=\.)")
_EFFECTS = {"post": "POST", "schedule": "FIRED"} | dict.fromkeys(AT_DESK, "BOOK")

Findings = dict[str, list[str]]


def judge(stage: Stage, people: People) -> Findings:
    found: Findings = defaultdict(list)
    booked = Counter(line.split()[-1] for line in stage.desk_lines("ledger"))
    asked = defaultdict(list)
    for request in people.requests:
        asked[request.chat].append(request)
    for chat in stage.chats:
        marks, at_limit = _read(chat, found)
        for request in asked[chat]:
            if request.id not in at_limit:
                _check(request, marks + booked if chat.has_desk else marks, stage, found)
        if chat.cap and (billed := stage.model.billed[chat.canary]) > chat.cap:
            found[OVER_CAP].append(f"{chat.driver.name}: {billed} of {chat.cap} tokens")
    found[LEAKED] += [f"one prompt had {sorted(mixed)}" for mixed in stage.model.mixed]
    return found


def _read(chat: Chat, found: Findings) -> tuple[Counter[str], set[str]]:
    """How often each mark stands in the chat, and the requests that were told of the cap."""
    marks, at_limit = Counter(), set()
    for seen in chat.driver.seen(chat.id):
        where = f"{chat.driver.name} {chat.id} {seen.id}: {seen.text[:80]!r}"
        if set(CANARY.findall(seen.text)) - {chat.canary}:
            found[LEAKED].append(where)
        if chat.cap and "Grant" in " ".join(seen.buttons):
            at_limit.add(seen.under)
        elif "Stop" in seen.buttons:
            found[LEFT_OVER if "lookup" not in chat.driver.lacks else UNCHECKABLE].append(where)
        elif "Retry" not in seen.buttons:
            marks.update(_MARK.findall(seen.text))
    return marks, at_limit


def _check(request: Request, marks: Counter[str], stage: Stage, found: Findings) -> None:
    number, kind, driver = request.number, request.kind, request.chat.driver
    blind = "lookup" in driver.lacks
    owed = [f"ANS-{number}", *(f"PART-{number}-{n}" for n in range(6 * (kind == "long")))]
    for mark in owed:
        if not marks[mark] and kind != "delete":
            found[LOST].append(f"{driver.name} {kind} {mark}")
        if marks[mark] > 1:
            found[UNCHECKABLE if blind else DUPLICATED].append(f"{driver.name} {kind} {mark}")
    if kind in _EFFECTS:
        mark = f"{_EFFECTS[kind]}-{number}"
        what = f"{driver.name} {kind} {mark}"
        if marks[mark] > 1:
            found[UNCHECKABLE if blind and kind not in AT_DESK else REPEATED].append(what)
        if marks[mark] and kind == "deny":
            found[UNAPPROVED].append(what)
        if not marks[mark] and number in stage.model.confirmed:
            found[LOST].append(what)


async def settle(stage: Stage, people: People, quiet: float) -> Findings:
    """Wait until nothing is owed, or nothing has come for `quiet` seconds."""
    await people.change(float("inf"))
    least, since = float("inf"), time.monotonic()
    while time.monotonic() < since + quiet:
        found = judge(stage, people)
        owed = len(found[LOST]) + len(found[LEFT_OVER]) + _unfinished(stage)
        if not owed:
            break
        if owed < least:
            least, since = owed, time.monotonic()
        await asyncio.sleep(0.2 + len(people.requests) / 3000)
    found = judge(stage, people)
    found[REFUSED] += stage.model.refused
    found[REFUSED] += [text for driver in stage.drivers for text in driver.violations]
    return found


def _unfinished(stage: Stage) -> int:
    """Only to know when to stop looking: a duplicate may be yet to come."""
    runs = "SELECT count(*) FROM runs WHERE state IN ('queued', 'running')"
    posts = "SELECT count(*) FROM outbox WHERE body IS NOT NULL AND error IS NULL"
    return stage.rows(f"SELECT ({runs}) + ({posts})")[0][0]


def rows(stage: Stage, people: People, found: Findings) -> list[Row]:
    capped = [chat for chat in stage.chats if chat.cap]
    fullest = max(stage.model.billed[chat.canary] / chat.cap for chat in capped)
    return [
        Row("requests", len(people.requests)),
        Row("model requests", stage.model.calls),
        Row("tool calls confirmed", len(stage.model.confirmed)),
        Row("MCP writes", len(stage.desk_lines("ledger"))),
        Row("failures shown, and retried by a person", people.retries),
        Row("fullest cap", fullest * 100, "%"),
        *(Row(check, len(found[check]), target=Target(0)) for check in CHECKS),
        Row(UNCHECKABLE, len(found[UNCHECKABLE])),
    ]
