"""How the code filters do on labelled threads."""

from datetime import UTC, datetime

from tagmate.core.chat import Role
from tagmate.proactive.ambient.signs import closed_by, signs


def passes(lines):
    """Whether anything in a thread is still open at its end, so that the heartbeat would ask."""
    return any(
        not closed_by(sign.matter, line, lines[n + 1 :])
        for n, line in enumerate(lines)
        if line.author_role >= Role.MEMBER
        for sign in signs(line.text, datetime.fromtimestamp(line.at, UTC))
    )


def score(threads):
    """The share that passes, of those that deserve attention and of the rest."""
    groups = ([passes(t.lines) for t in threads if t.deserves == side] for side in (True, False))
    return tuple(sum(group) / len(group) for group in groups)
