"""The run that asks the model, and holds its choices to the limits as they stand afterwards."""

import time
from collections.abc import Sequence
from typing import Any

from tagmate.core.chat import MENTION, Place, Role
from tagmate.core.errors import NotAllowed
from tagmate.core.platform import Post
from tagmate.delivery.parcels import Address
from tagmate.governance import audit
from tagmate.proactive.ambient import asking, limits, looking, record, screening
from tagmate.proactive.ambient.asking import Choice, Reading
from tagmate.proactive.ambient.policy import Policy, policy_of
from tagmate.proactive.ambient.screening import Candidate
from tagmate.proactive.ambient.signs import named
from tagmate.proactive.ambient.tables import ACTIVITY, AMBIENT, TASK, sources
from tagmate.runtime import wording
from tagmate.runtime.context import Context
from tagmate.runtime.hearing import Ended
from tagmate.runtime.timers import start_run
from tagmate.store.channels import change_conversation, open_conversation
from tagmate.store.database import Row, Tx, upsert
from tagmate.store.messages import Line
from tagmate.store.runs import BESIDE, is_unfinished

_REVIEWED = 80  # The newest messages of a burst of activity.
_LONGEST_TEXT, _LONGEST_REASON = 800, 300
_CITE = upsert(sources).on_conflict_do_nothing()  # After a crash, a run may get this far again.
_UNREADABLE = "The model's answer could not be read."
_TASK = (
    "Nobody has tagged you. <@{author}>'s message of {when} in this conversation has had no "
    "answer. Look into it. Reply, briefly, only with something solid that helps. If you find "
    "nothing, or someone has dealt with it, call stay_silent."
)


async def perform(ctx: Context) -> str:
    policy = policy_of(ctx.config, ctx.channel)
    if policy.mode == "off":
        return ""
    reading = await ctx.db.read(_read, ctx, policy)
    answer = None
    if reading.candidates:
        prompt = asking.prompt(ctx.run.kind, reading, policy, ctx.config.instructions)
        answer = asking.choices((await ctx.ask_background(prompt, ctx.run.kind)).text)
    await ctx.db.write(_apply, ctx, reading, answer)
    return ""


async def admit_task(ctx: Context) -> None:
    """A task can wait a day for approval, and the channel may have changed its mind."""
    if policy_of(ctx.config, ctx.channel).mode != "on":
        raise NotAllowed("Ambient mode is off.")


def _taken(tx: Tx, ctx: Context) -> Sequence[Row]:
    found = tx.all(looking.TAKEN, {"channel": ctx.channel_id, "run": ctx.run.id})
    return sorted(found, key=lambda item: (item.stage == ACTIVITY, item.message_id))


def _read(tx: Tx, ctx: Context, policy: Policy) -> Reading:
    taken, spoken = _taken(tx, ctx), record.spoken(tx, ctx.channel_id, policy.dry)
    items = [item for item in taken if item.stage != ACTIVITY]
    items += [item for item in taken if item.stage == ACTIVITY][-_REVIEWED:]
    raised = [act.message_id for act in spoken if record.was_raised(act)][:8]
    return Reading(
        [candidate for item in items if (candidate := screening.load(tx, item))],
        [line for id_ in raised if (line := screening.find_line(tx, ctx.channel_id, id_))],
        limits.pace(tx, policy, spoken).lowered,
    )


def _apply(tx: Tx, ctx: Context, reading: Reading, answer: dict[int, Choice] | None) -> None:
    if not is_unfinished(tx, ctx.run.id):
        raise Ended
    policy = looking.current_policy(tx, ctx.services, ctx.channel_id)
    lines = reading.lines
    # The answer may repeat a message that has changed since, so what is left is asked anew.
    if not policy or any(screening.find_line(tx, ctx.channel_id, x.id) != x for x in lines):
        return
    taken = {(item.message_id, item.stage): item for item in _taken(tx, ctx)}
    speaker, reviewed = _Speaker(tx, ctx, policy), []
    for n, candidate in enumerate(reading.candidates, 1):
        item, choice = candidate.item, (answer or {}).get(n)
        if item.stage == ACTIVITY:
            reviewed.append((candidate, choice))
        elif taken.pop((item.message_id, item.stage), None):
            speaker.settle(candidate, choice)
    if reviewed:
        speaker.review(reviewed, answer is not None)
    for item in taken.values():
        screening.unwatch(tx, item)
    if reading.candidates:
        tx.run(_CITE, [{"message_id": x.id, "run_id": ctx.run.id} for x in lines])


class _Speaker:
    def __init__(self, tx: Tx, ctx: Context, policy: Policy) -> None:
        self._tx, self._ctx, self._policy = tx, ctx, policy

    def review(self, reviewed: Sequence[tuple[Candidate, Choice | None]], readable: bool) -> None:
        for candidate, choice in reviewed:
            if choice and choice.action.lower() == "nudge":
                return self.settle(candidate, choice)
        why = f"Nothing to raise in {len(reviewed)} messages." if readable else _UNREADABLE
        return self._note(reviewed[0][0].item, "quiet", why, message_id=None)

    def settle(self, candidate: Candidate, choice: Choice | None) -> None:
        tx, item = self._tx, candidate.item
        action = choice.action.lower() if choice else ""
        if not choice or not _is_usable(item, action, choice.text):
            self._note(item, "quiet", _UNREADABLE)
        elif action == "quiet":
            self._note(item, "quiet", choice.reason)
        else:
            spoken = record.spoken(tx, item.channel_id, self._policy.dry)
            candidate = screening.load(tx, item) or candidate
            if why := screening.dropped_because(tx, candidate, spoken):
                self._note(item, "dropped", why)
            elif why := limits.held_because(tx, self._policy, spoken):
                return looking.hold(tx, item, why, self._policy)
            else:
                self._speak(candidate, action, choice)
        return screening.unwatch(tx, item)

    def _speak(self, candidate: Candidate, action: str, choice: Choice) -> None:
        tx, ctx, line = self._tx, self._ctx, candidate.line
        text = "" if action == "task" else ctx.services.clean(choice.text)
        people = _who(candidate, choice.person) if action == "nudge" else {}
        if people:
            names = " ".join(f"<@{id_}|{wording.name(name)}>" for id_, name in people.items())
            unnamed = MENTION.sub(lambda found: "" if found[1] in people else found[0], text)
            text = f"{names} {unnamed.lstrip(' ,:')}"
        done: dict[str, object] = {}
        if not self._policy.dry:
            done = self._act(line, action, text, people)
            audit.record_for(tx, ctx.run, "unprompted", choice=action, message=line.key)
        self._note(candidate.item, action, choice.reason, text=text, **done)

    def _act(self, line: Line, action: str, text: str, people: dict[str, str]) -> dict[str, object]:
        tx, ctx, services = self._tx, self._ctx, self._ctx.services
        if action == "react":
            tx.then(services.outbox.react, ctx.channel, line.key, text.strip(":"))
            return {}
        if action == "task":
            when = time.strftime("%Y-%m-%d %H:%M", time.gmtime(line.at))
            where: dict[str, Any] = {"lane": BESIDE + AMBIENT, "thread": line.thread}
            instruction = _TASK.format(author=line.author_id, when=when)
            task = start_run(tx, services, ctx.channel_id, TASK, instruction=instruction, **where)
            return {"task_id": task}
        place = Place(ctx.channel, line.thread)
        address = Address(f"{ctx.run.key}-m{line.id}", ctx.channel_id, place, ctx.run.id)
        services.outbox.put(tx, address, Post(text), people)
        if action == "reply":  # A nudge invites none: the answer to it is for the team.
            talk = open_conversation(tx, ctx.channel_id, line.thread)
            change_conversation(tx, talk, replied_at=time.time())
        return {"post": address.key}

    def _note(self, item: Row, action: str, reason: str, **more: object) -> None:
        reason = " ".join(self._ctx.services.clean(reason).split())[:_LONGEST_REASON]
        more["run_id"] = self._ctx.run.id
        record.note(self._tx, item, action, reason or "No reason given.", self._policy.dry, **more)


def _is_usable(item: Row, action: str, text: str) -> bool:
    if action == ("reply" if item.stage == AMBIENT else "nudge"):
        return 0 < len(text) <= _LONGEST_TEXT
    if action == "react":
        return item.stage == AMBIENT and text.strip(":") in asking.EMOJI
    return action == "quiet" or (action == "task" and item.stage == AMBIENT)


def _who(candidate: Candidate, chosen: str) -> dict[str, str]:
    """Code knows whose promise it is. Otherwise the model may choose, among those involved."""
    line, matter = candidate.line, candidate.item.matter
    author = {line.author_id: line.author_name}
    if matter == "promise":
        return author
    involved: dict[str, str] = {}
    for other in asking.shown(candidate):
        if other.author_role >= Role.MEMBER:
            involved = named(other.text) | involved | {other.author_id: other.author_name}
    chosen = chosen.strip("<@>").partition("|")[0]
    if chosen in involved:
        return {chosen: involved[chosen]}
    asked = dict(list(named(line.text).items())[:3])
    return asked or ({} if matter in ("question", "trouble") else author)
