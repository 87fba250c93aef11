"""`tagmate ask` and `tagmate chat`."""

import contextlib
import os
import select
import stat
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common
from tagmate.core.errors import TagmateError

if TYPE_CHECKING:
    from tagmate.cli.terminal.talk import Talk

ChannelName = Annotated[str, typer.Option("--channel", "-c", help="The local channel.")]

_PIPE_SECONDS = 2
_CHAT_KEYS = "/attach PATH adds a file, Ctrl-C stops an answer, and Ctrl-D leaves."


def register(app: typer.Typer) -> None:
    app.command()(ask)
    app.command()(chat)


def ask(
    ctx: typer.Context,
    words: Annotated[
        list[str] | None, typer.Argument(help="The request. With -, standard input is read too.")
    ] = None,
    channel: ChannelName = "general",
    files: Annotated[
        list[Path] | None,
        typer.Option("--file", "-f", exists=True, dir_okay=False, help="Attach a file."),
    ] = None,
) -> None:
    """Ask one thing in a local channel, and print the answer."""
    from tagmate.cli.terminal.talk import MAX_TEXT, talking

    words = words or []
    piped = "-" in words or _is_piped(patient=not words)
    text = _request(words, piped, MAX_TEXT)
    if len(text) > MAX_TEXT:
        raise TagmateError(f"That is over {MAX_TEXT:,} characters. Attach it with --file.")
    if not (text.strip() or files):
        raise TagmateError('There is nothing to ask. Try: tagmate ask "What can you do?"')
    with talking(ctx, channel, text) as talk:
        for path in files or ():
            talk.attach(path)
        state = talk.say(text.strip())
    if not piped and _has_input(0) and os.read(0, 1):
        raise TagmateError("Standard input came late, so that answer lacks it. Add - to wait.")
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
            common.say(f"#{talk.channel.name}. {_CHAT_KEYS}")
        while (text := _next_message(editing)) is not None:
            word, _, path = text.partition(" ")
            if word.lower() == "/attach":
                failed |= not _attach(talk, path)
            elif len(text) > MAX_TEXT:
                common.say(f"That is over {MAX_TEXT:,} characters, so it was not sent.")
                failed = True
            elif text and talk.say(text) == "failed":
                failed |= talk.offer_retry() == "failed"
    raise typer.Exit(int(failed and not at_terminal()))


def _attach(talk: "Talk", typed: str) -> bool:
    """A file dragged into a terminal arrives quoted, or with its spaces escaped."""
    path = common.expanded(typed.strip().strip("'\"").replace("\\ ", " "))
    try:
        talk.attach(path)
    except TagmateError as error:
        common.say(str(error))
        return False
    common.say(f"{path.name} goes with your next message.")
    return True


def _next_message(editing: bool) -> str | None:
    try:
        text = input("> " if editing else "").removeprefix("\ufeff").strip()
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


def _request(words: list[str], piped: bool, limit: int) -> str:
    """The words, then standard input. Reading stops just past `limit`."""
    typed = " ".join(word for word in words if word != "-")
    if not piped:
        return typed
    try:
        with open(0, encoding="utf-8-sig", closefd=False) as stdin:
            read = stdin.read(limit + 1)
    except UnicodeDecodeError:
        raise TagmateError("Standard input is not UTF-8 text. Attach it with --file.") from None
    return "\n\n".join(filter(None, (typed, read)))


def _is_piped(patient: bool) -> bool:
    """A pipe that was merely inherited, as under ssh, never ends, so words don't wait long."""
    if patient:
        return not os.isatty(0)
    if (ready := _has_input(_PIPE_SECONDS)) is False:
        common.say("Nothing has come on standard input, so it is left out. Add - to wait for it.")
    return bool(ready)


def _has_input(seconds: float) -> bool | None:
    """None if standard input is neither a pipe nor a file."""
    mode = os.fstat(0).st_mode
    if stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode):
        return bool(select.select([0], [], [], seconds)[0])
    return None
