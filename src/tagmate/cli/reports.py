"""Reading the database without starting a Tagmate, and printing rows."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tagmate.cli import common
from tagmate.core.errors import TagmateError

if TYPE_CHECKING:
    from tagmate.governance.filters import Filter
    from tagmate.store.database import Tx

Channels = Annotated[
    list[str] | None, typer.Option("--channel", "-c", help="Only this channel. Can be repeated.")
]
Who = Annotated[str | None, typer.Option("--person", "-p", help="Only this person: an id or name.")]
Since = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="From then on: 2027-01-31, 2027-01, yesterday or 7d."),
]
Until = Annotated[
    str | None, typer.Option(metavar="WHEN", help="Up to then. A day or month is included.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]


@contextlib.contextmanager
def snapshot(ctx: typer.Context, *, create: bool = False) -> Iterator["Tx"]:
    """The database as it is now, whether or not a server is writing to it."""
    from tagmate.config.settings import prepare_data_dir
    from tagmate.store.database import reading
    from tagmate.store.migrate import migrate

    settings = common.settings(ctx)

    if create:
        prepare_data_dir(settings)
    elif not settings.database_url and not settings.database.exists():
        raise TagmateError(f"There is no database in {settings.data_dir}. Is DATA_DIR right?")
    migrate(settings.store)
    with reading(settings.store) as tx:
        yield tx


def within(
    tx: "Tx", channels: list[str] | None, person: str | None, since: str | None, until: str | None
) -> "Filter":
    from tagmate.governance.filters import Filter, find_person, parse_span
    from tagmate.store.channels import find_channel

    start = None if since is None else parse_span(since)[0]
    end = None if until is None else parse_span(until)[1]
    if start is not None and end is not None and end <= start:
        raise TagmateError("--until must come after --since.")
    ids = [find_channel(tx, name)[0] for name in channels] if channels else None
    return Filter(ids, None if person is None else find_person(tx, person), start, end)


def export(
    columns: Sequence[str], records: Iterable[Mapping[str, Any]], as_json: bool, as_csv: bool
) -> None:
    from tagmate.governance.export import csv_lines, json_lines

    if as_json and as_csv:
        raise typer.BadParameter("Choose --json or --csv.")
    lines = json_lines(records) if as_json else csv_lines(columns, records)
    try:
        sys.stdout.writelines(map(common.printable, lines) if sys.stdout.isatty() else lines)
        sys.stdout.flush()
    except BrokenPipeError:  # Such as `head`, which has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """A head that starts with `>` is over figures. No cell can start a line of its own."""
    lines = [[head.lstrip(">") for head in heads]]
    lines += [[" ".join(common.printable(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(heads, line, widths, strict=True)
        print("  ".join(c.rjust(w) if h[0] == ">" else c.ljust(w) for h, c, w in cells).rstrip())


def tabbed(rows: Iterable[Iterable[object]], otherwise: str) -> None:
    """For scripts: a line for each row, with tabs between its cells and nowhere else."""
    lines = ("\t".join(" ".join(str(cell).split()) for cell in row) for row in rows)
    common.show("\n".join(lines), otherwise)


def place(folder: str, name: str) -> str:
    return f"#{name}" if name and not folder.startswith("local-") else folder


def facts(detail: Mapping[str, Any] | None) -> str:
    if detail is None:
        return "(erased)"
    return " ".join(f"{key}={value}" for key, value in detail.items() if value not in (None, ""))
