"""`tagmate ask` and `tagmate chat`."""

import contextlib
import os
import select
import stat
import sys
from pathlib import Path
from typing import Annotated

import typer

from tagmate.cli import common
from tagmate.core.errors import TagmateError

ChannelName = Annotated[str, typer.Option("--channel", "-c", help="The local channel.")]

_PIPE_SECONDS = 1


def register(app: typer.Typer) -> None:
    app.command()(ask)
    app.command()(chat)


def ask(
    ctx: typer.Context,
    words: Annotated[
        list[str] | None, typer.Argument(help="The request. - reads standard input.")
    ] = None,
    channel: ChannelName = "general",
    files: Annotated[
        list[Path] | None,
        typer.Option("--file", "-f", exists=True, dir_okay=False, help="Attach a file."),
    ] = None,
) -> None:
    """Ask one thing in a local channel, and print the answer."""
    from tagmate.cli.terminal.talk import MAX_FILES, MAX_TEXT, talking

    text = _request(words or [], MAX_TEXT)
    if len(text) > MAX_TEXT:
        raise TagmateError(f"That is over {MAX_TEXT:,} characters. Attach it with --file.")
    if len(files or ()) > MAX_FILES:
        raise TagmateError(f"Attach at most {MAX_FILES} files.")
    if not (text.strip() or files):
        raise TagmateError('There is nothing to ask. Try: tagmate ask "What can you do?"')
    with talking(ctx, channel, text) as talk:
        state = talk.say(text.strip(), files or ())
    raise typer.Exit({"failed": 1, "stopped": 130}.get(state, 0))


def chat(ctx: typer.Context, channel: ChannelName = "general") -> None:
    """Talk in one thread of a local channel."""
    from tagmate.cli.terminal.talk import MAX_TEXT, at_terminal, talking

    editing = at_terminal() and sys.stdout.isatty()
    if editing:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  It gives `input` its editing keys and history.
    failed = False
    with talking(ctx, channel) as talk:
        if at_terminal():
            common.say(f"#{talk.channel.name}. Ctrl-C stops an answer, and Ctrl-D leaves.")
        while (text := _next_message(editing)) is not None:
            if len(text) > MAX_TEXT:
                common.say(f"That is over {MAX_TEXT:,} characters, so it was not sent.")
                failed = True
            elif text and talk.say(text) == "failed":
                failed |= talk.offer_retry() == "failed"
    raise typer.Exit(int(failed and not at_terminal()))


def _next_message(editing: bool) -> str | None:
    try:
        text = input("> " if editing else "").strip()
    except KeyboardInterrupt:
        if not sys.stdin.isatty():
            raise
        common.say("\nCtrl-D leaves.")
        return ""
    except EOFError:
        if editing:
            print()
        return None
    except UnicodeDecodeError:
        raise TagmateError("Standard input is not UTF-8 text.") from None
    return None if text.lower() in ("exit", "quit", "/exit", "/quit") else text


def _request(words: list[str], limit: int) -> str:
    """The words, then standard input. Reading stops just past `limit`."""
    typed = " ".join(word for word in words if word != "-")
    if "-" not in words and not _is_piped(patient=not words):
        return typed
    try:
        with open(0, encoding="utf-8-sig", closefd=False) as stdin:
            piped = stdin.read(limit + 1)
    except UnicodeDecodeError:
        raise TagmateError("Standard input is not UTF-8 text. Attach it with --file.") from None
    return "\n\n".join(filter(None, (typed, piped)))


def _is_piped(patient: bool) -> bool:
    """A pipe that was merely inherited never ends, so words don't wait long for one."""
    if patient:
        return not os.isatty(0)
    mode = os.fstat(0).st_mode
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode)):
        return False
    if not (ready := select.select([0], [], [], _PIPE_SECONDS)[0]):
        common.say("Nothing has come on standard input, so it is left out. Add - to wait for it.")
    return bool(ready)
