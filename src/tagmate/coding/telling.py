"""What an agent is told: its instructions, and the part of the conversation that it lacks."""

from collections.abc import Sequence

from tagmate.coding.answering import MARK
from tagmate.coding.keeping import State
from tagmate.coding.site import Site
from tagmate.core import tokens
from tagmate.core.model import Response, Said
from tagmate.runtime import prompting, wording
from tagmate.runtime.context import Context
from tagmate.runtime.transcript import Block, Transcript
from tagmate.store.messages import Line

_ROOM = 60_000  # Tokens of history, which leaves an agent most of its context to work in.
_IMAGES = 20
_WORK = """\
# How you work here
Nobody watches your terminal. Only your last message is posted, so it must be the whole answer: \
wait for your commands and sub-agents, and never say that you will report back. Begin that \
message, and no other, with {mark}. The tools of the `tagmate` server belong to this channel.
You work in {folder}; follow its AGENTS.md or CLAUDE.md, if it has one. {workspace} holds the \
files that the whole channel keeps, so install and build elsewhere. Files from this thread are \
in {attachments}. Nobody can open a path: to deliver a file, call share_file."""
_CONFINED = (
    "You are in a sandbox. A connection to a host that was not granted waits for a person's "
    "approval, so give such a command a long time limit."
)
_INTERRUPTED = (
    "Your work on this request was interrupted, and the calls above are how far it had come. Go "
    "on from there. One that was not made may have been approved since: if it is still wanted, "
    "make it again exactly as it was."
)


async def instructions(ctx: Context, site: Site, attachments: str) -> str:
    places = {"folder": site.seen(site.folder), "workspace": site.seen(site.workspace)}
    work = [_WORK.format(attachments=attachments, mark=MARK, **places)]
    work += [_CONFINED] * site.confined
    return "\n\n".join((await prompting.instructions(ctx), "\n".join(work), *site.notes))


def can_resume(state: State, agent: str, transcript: Transcript) -> bool:
    """Not after a reset, a size or idle limit, another engine's turn or a restored backup."""
    entries = transcript.entries
    ours = (state.agent, state.epoch) == (agent, transcript.run.epoch) and state.conversation
    later = (x.response.model for id_, x in transcript.exchanges.items() if id_ > state.told)
    known = any((entry.id, entry.at) == (state.anchor, state.anchor_at) for entry in entries)
    return bool(ours) and known and all(name.partition("/")[0] == agent for name in later)


def opening(transcript: Transcript, window: Sequence[Line], state: State) -> Said:
    """All that came after the agent's last answer; for a new conversation, everything."""
    fresh = not state.conversation
    unseen = [line for line in window if line.id not in state.window]
    texts = [item.text for item in prompting.channel_window(unseen, _ROOM // 4)]
    if texts or fresh:
        texts.append("# The current conversation")
    if fresh and transcript.summary:
        summary = transcript.summary.body["text"]
        texts.append(wording.indented(f"Summary of its earlier part:\n{summary}"))
    blocks = [block for block in transcript.blocks(_ROOM) if block.entry_id > state.told]
    kept = _newest(blocks)
    texts += ["(Some of the earliest part is left out.)"] * (len(kept) < len(blocks))
    closing = [_INTERRUPTED] * any(x.response.calls for x in transcript.own)
    return _said(kept, texts, closing)


def since(transcript: Transcript, told: int) -> Said | None:
    """Messages and notes. The agent knows its own calls."""
    new = [block for block in transcript.blocks(_ROOM) if block.entry_id > told]
    blocks = [block for block in new if block.items and isinstance(block.items[0], Said)]
    return _said(blocks) if blocks else None


def contents(transcript: Transcript) -> set[tuple[int, str]]:
    """Each piece of it. One that is missing later on was edited or erased."""
    lines = {(-line.id, line.text) for line in transcript.thread if line.id in transcript.heard}
    return lines | {(entry.id, entry.body.get("text", "")) for entry in transcript.entries}


def _newest(blocks: Sequence[Block]) -> list[Block]:
    kept, size = [], 0
    for block in reversed(blocks):
        size += sum(tokens.likely(prompting.as_text(item)) for item in block.items)
        if block.pinned or size <= _ROOM:
            kept.append(block)
    return kept[::-1]


def _said(blocks: Sequence[Block], before: Sequence[str] = (), after: Sequence[str] = ()) -> Said:
    items = [item for block in blocks for item in block.items]
    images = [image for item in items if not isinstance(item, Response) for image in item.images]
    text = "\n".join((*before, *map(prompting.as_text, items), *after))
    return Said(text, tuple(images[-_IMAGES:]))
