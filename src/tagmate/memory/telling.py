"""Facts as lines for people, in chat and in a terminal."""

import time
from collections.abc import Sequence

from tagmate.core.spelling import shortened
from tagmate.memory.rows import Fact

_HOW = {"tool": " through the agent", "curation": " from the conversation"}


def line(fact: Fact, longest: int | None = 300) -> str:
    where = " > ".join(filter(None, ("workspace" * fact.workspace_wide, fact.topic)))
    return f"`{fact.id}` {f'({where}) ' * bool(where)}{shortened(fact.text, longest)}"


def proposal(new: Fact, old: Fact | None) -> str:
    """In full: nobody can approve what they were not shown."""
    if not old:
        return line(new, None)
    what = f"Change “{shortened(old.text, 300)}” to" if new.text else "Forget"
    return f"`{new.id}` {what}: {shortened(new.text or old.text, None)}"


def version(fact: Fact) -> str:
    when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(fact.at))
    action = "set back" if fact.action == "undone" else fact.action
    what = f"{action} by {fact.author_name}{_HOW.get(fact.via, '')}"
    if fact.via == "deletion":
        what = "taken back, as its message was deleted or edited"
    text = shortened(fact.text, 300) or "(erased)" * (fact.state == "active")
    return f"`{fact.id}` {when}, {what}{': ' * bool(text)}{text}"


def remembered(fact: Fact, new: bool) -> str:
    return f"{'Remembered' if new else 'Already remembered'}: {line(fact)}"


def outcome(heading: str, facts: Sequence[Fact]) -> str:
    def now(fact: Fact) -> str:
        if fact.state == "gone":
            return f"`{fact.id}` is not in memory"
        return line(fact) + " (waiting for review)" * (fact.state == "pending")

    if not facts[1:]:
        return f"{heading}: {now(facts[0])}"
    more = [f"- and {len(facts) - 20} more"] * (len(facts) > 20)
    return "\n".join((f"{heading}:", *(f"- {now(fact)}" for fact in facts[:20]), *more))
