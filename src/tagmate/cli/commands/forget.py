"""`tagmate forget`"""

import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common
from tagmate.core.errors import TagmateError

if TYPE_CHECKING:
    from tagmate.erasure.changes import Outcome, Share, Target
    from tagmate.runtime.services import Services

Text = str | None
UNFINISHED = 3  # The exit status while some of the erased text may still be in DATA_DIR.
_ON_POSTGRES = (
    "PostgreSQL keeps the old rows in its files until `VACUUM FULL`, and in its log and replicas "
    "for as long as it is set to."
)
_WHEN = "2027-01-31, 2027-01, '2027-01-31 14:00' (UTC), or how long ago, such as 90d"


def register(app: typer.Typer) -> None:
    app.command()(forget)


def forget(
    ctx: typer.Context,
    person: Annotated[Text, typer.Option("--person", "-p", help="An id or a name.")] = None,
    channel: Annotated[
        Text, typer.Option("--channel", "-c", help="A folder, id or '#name'.")
    ] = None,
    since: Annotated[
        Text, typer.Option(metavar="WHEN", help=f"From this time on: {_WHEN}.")
    ] = None,
    until: Annotated[
        Text, typer.Option(metavar="WHEN", help="Up to and including this day or month.")
    ] = None,
    before: Annotated[
        Text, typer.Option(metavar="WHEN", help="Up to, but not including, this time.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Erase without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the preview.")] = False,
    opt_out: Annotated[
        bool, typer.Option("--opt-out", help="Store no more of the person.")
    ] = False,
    pending: Annotated[
        bool, typer.Option("--pending", help="Only apply retention, and finish earlier erasures.")
    ] = False,
    compact: Annotated[
        bool, typer.Option("--compact", help="Compact now, even if a server's replies must wait.")
    ] = False,
) -> None:
    """Erase a person, a channel or a range of dates, for good. A preview comes first."""
    if pending and (dry_run or (person, channel, since, until, before) != (None,) * 5):
        raise typer.BadParameter("--pending takes no person, channel, dates or --dry-run.")
    if until is not None and before is not None:
        raise typer.BadParameter("Give --until or --before, not both.")
    if opt_out and not person:
        raise typer.BadParameter("--opt-out needs --person.")
    from tagmate.erasure import changes
    from tagmate.governance.filters import parse_span
    from tagmate.platforms.local.names import shell_user

    start, by = None if since is None else parse_span(since)[0], shell_user()
    end = None if until is None else parse_span(until)[1]
    end = end if before is None else parse_span(before)[0]

    settings = common.settings(ctx)

    async def work(services: "Services") -> "Outcome | None":
        if pending:
            return await changes.finish(services, by, compact=compact)
        what = await changes.target(
            services, by, person=person, channel=channel, since=start, before=end
        )
        _show(what, channel, await changes.preview(services, by, what))
        if dry_run or not (yes or await _agreed()):
            return None
        if opt_out and what.person:
            await changes.set_opted_out(services, by, what.person, out=True)
        return await changes.forget(services, by, what, compact=compact, progress=_progress)

    if outcome := common.with_services(settings, work):
        report(outcome, on_postgres=bool(settings.database_url))
    elif not dry_run:
        raise TagmateError("Nothing was erased. To erase without being asked, add --yes.")


def report(outcome: "Outcome", *, on_postgres: bool) -> None:
    erased = f"{_some(outcome.count.messages, 'message')} and {_some(outcome.count.runs, 'run')}"
    print(f"Removed {erased}, but not every trace yet." if outcome.left else f"Erased {erased}.")
    if on_postgres:
        print(_ON_POSTGRES)
    for reason in outcome.left:
        common.say(f"Not finished: {reason}")
    if outcome.left:
        raise typer.Exit(UNFINISHED)


def _show(what: "Target", channel: Text, shares: Sequence["Share"]) -> None:
    which = what.selection
    span = f", from {_time(which.since)}" * bool(what.since)
    span += f", before {_time(which.until)}" * bool(what.before)
    where = channel.strip() if channel else "any channel"
    lines = [f"To erase: what {what.person or 'anyone'} said in {where}{span}."]
    for share in shares:
        name = f"{share.channel.folder} (#{share.channel.name})".removesuffix(" (#)")
        files = f" ({share.with_files:,} with files)" * bool(share.with_files)
        dates = (
            f", {_time(share.first)} to {_time(share.last)}" if share.first and share.last else ""
        )
        said = f"{_some(share.messages, 'message')}{files}"
        lines.append(f"  {name}: {said}, {_some(share.runs, 'run')}{dates}")
    if not shares:
        lines.append("  No stored message or run matches. No import will add one, either.")
    lines.append(
        "The counts include the answers. Transcripts, files, facts and schedules that came from "
        "them go too."
    )
    if which.whole:
        lines.append("So do the channel's whole memory, learned skills, workspace and schedules.")
    common.show("\n".join(lines))


async def _agreed() -> bool:
    if not sys.stdin.isatty():
        return False
    answer = await common.prompt("This can't be undone. Erase? [y/N] ")
    return answer.strip().lower() in ("y", "yes")


def _progress(done: int) -> None:
    if sys.stderr.isatty():
        print(f"{done:,} messages…", end="\r", file=sys.stderr, flush=True)


def _time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(at))


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
