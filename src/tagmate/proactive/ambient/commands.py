"""The `ambient` chat commands, and their words, which the CLI shares."""

from collections.abc import Callable
from datetime import datetime, tzinfo

from tagmate.core.chat import MENTION, Place
from tagmate.core.errors import TagmateError
from tagmate.core.spelling import GAP, phrase, shortened
from tagmate.proactive import cron
from tagmate.proactive.ambient import changes
from tagmate.proactive.ambient.changes import Decision, Status
from tagmate.proactive.ambient.policy import Policy, policy_of
from tagmate.runtime import wording
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry

_MOST_IN_CHAT = 50
_DONE = {
    "dropped": "dropped it",
    "held": "held back",
    "quiet": "stayed quiet",
    "react": "reacted",
    "reply": "replied",
    "task": "started a task",
    "nudge": "nudged",
}


def status_lines(status: Status) -> list[str]:
    policy, pace = status.policy, status.pace
    if policy.mode == "off":
        return ["Ambient mode is off. I speak only when asked."]
    beat = cron.in_words(policy.heartbeat, policy.zone) if policy.heartbeat else "off"
    quiet = f"{policy.quiet_hours} ({policy.zone})" if policy.quiet_hours else "none"
    return [
        "Ambient mode is on a dry run: I post nothing, and record what I would have done."
        if policy.dry
        else f"Ambient mode is on. I give people {policy.wait_minutes:g} minutes to answer first.",
        f"- Posts: {pace.last_hour} of {pace.per_hour} in the last hour, "
        f"{pace.last_day} of {pace.per_day} in the last day"
        + " (lowered, as my latest posts were ignored or got a 👎)"
        * pace.lowered,
        f"- Heartbeat: {beat}",
        f"- Quiet hours: {quiet}",
        f"- Tokens today: {status.spent:,} of {status.share:,}",
    ]


def decision_line(decision: Decision, zone: tzinfo, quote: Callable[[str], str]) -> str:
    did = _DONE[decision.action]
    if decision.dry and decision.action not in ("dropped", "held", "quiet"):
        did = f"would have {did}"
    about = "recent activity"
    if decision.said is not None:
        who = wording.name(decision.author_name or "")
        about = f"{who}'s {quote(_excerpt(decision.said, 70))} ({decision.matter})"
    said = f" with {quote(_excerpt(decision.text, 800))}" if decision.text else ""
    reason = decision.reason or "The reason went with an edited or deleted message."
    when = datetime.fromtimestamp(decision.at, zone)
    return f"{when:%a %d %b %H:%M}, {about}: {did}{said}{' (👎)' * decision.disliked}. {reason}"


def _excerpt(text: str, limit: int) -> str:
    return shortened(MENTION.sub(lambda found: f"@{found[2] or found[1]}", text), limit)


async def _status(ctx: Context) -> str:
    return "\n".join(status_lines(await changes.status(ctx)))


async def _switch(ctx: Context, mode: str) -> str:
    chosen = Policy.model_validate({"mode": mode}).mode
    lines = status_lines(await changes.set_mode(ctx, chosen))
    return "\n".join(lines) + "\n\n`ambient log` shows what I decide, and why." * (chosen != "off")


async def _log(ctx: Context, count: str = "10") -> str:
    """Within a thread, it is about that thread."""
    if not 0 < int(count) <= _MOST_IN_CHAT:
        raise TagmateError(f"Ask for 1 to {_MOST_IN_CHAT} decisions.")
    thread, asked = ctx.place.thread, ctx.run.message_id
    here = await changes.decisions(ctx, int(count), thread) if thread and asked else []
    zone, lines = policy_of(ctx.config, ctx.channel).zone, []
    for decision in here or await changes.decisions(ctx, int(count)):
        line = decision_line(decision, zone, lambda text: f"`{text.replace('`', ' ')}`")
        place = Place(ctx.channel, decision.thread or "")
        link = decision.key and ctx.platform.link(place, decision.key)
        lines.append(f"- {line} [Open]({link})" if link else f"- {line}")
    if not lines:
        return "I have made no unprompted decisions here."
    return "\n".join((f"In this {'thread' if here else 'channel'}, newest first ({zone}):", *lines))


def register(registry: Registry) -> None:
    def said(*words: str) -> str:
        return phrase(f"ambient(?:{GAP}mode)?", *words)

    add = registry.command
    add(f"{said()}|{said('status')}", "ambient", "Show whether I speak up unasked")(_status)
    usage = "ambient on|dry-run|off"
    add(said("(?P<mode>on|off|dry[-_ –‑]?run)"), usage, "Switch that (admins)")(_switch)
    log = "log|why|decisions"
    add(said(log), "ambient log", "Show what I decided unasked, and why")(_log)
    add(said(log, "(?P<count>[0-9]{1,6})"), "", "")(_log)
