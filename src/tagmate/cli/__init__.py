"""The `tagmate` command. `--help` loads every command module, so they import little up front."""

import errno
import importlib
import io
import os
import pkgutil
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from tagmate.cli import collector, commands
from tagmate.cli.common import expanded, say
from tagmate.core.errors import TagmateError


def build() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    collector.start_up()
    _open_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # An answer must not be lost to the locale.
    try:
        _require_text(sys.argv[1:])
        build()(_env_file_first(sys.argv[1:]), prog_name="tagmate")
    except TagmateError as error:
        say(str(error))
        sys.exit(1)
    except OSError as error:
        if error.filename is None and error.errno != errno.ENOSPC:
            raise
        say(f"{str(error.filename or 'Writing failed')[:200]}: {error.strerror}.")
        sys.exit(1)
    finally:
        collector.settle()


def _root(
    ctx: typer.Context,
    env_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read settings from this file, not from DATA_DIR/.env."),
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A shared AI teammate for team chat.

    With no command it serves, and prints a link to the console if anything is yet to be set up.
    """
    if version:
        from importlib.metadata import version as version_of

        print(f"tagmate {version_of('tagmate')}")
        raise typer.Exit
    ctx.obj = env_file and expanded(env_file)
    if ctx.invoked_subcommand is None:
        from tagmate.cli.commands.serve import start

        start(ctx)


def _open_closed_streams() -> None:
    """As after `<&-`. The next file or socket to be opened would take the stream's number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115


def _require_text(args: list[str]) -> None:
    """Bytes that are not text can't be stored or looked for. Only a file's name may have them."""
    for arg in args:
        if re.search("[\udc80-\udcff]", arg) and not os.path.lexists(arg):
            raise TagmateError(f"{arg[:40]!a} is not UTF-8 text. Is the terminal's locale right?")


def _env_file_first(args: list[str]) -> list[str]:
    """`--env-file` belongs to the root command, but may be typed after any other."""
    first: list[str] = []
    others: list[str] = []
    rest = iter(args)
    for arg in rest:
        if arg == "--":
            others += [arg, *rest]
        elif arg.startswith("--env-file="):
            first.append(arg)
        elif arg == "--env-file":
            if (path := next(rest, None)) is None:
                return [arg]  # The parser says what is missing.
            first += [arg, path]
        else:
            others.append(arg)
    return first + others
