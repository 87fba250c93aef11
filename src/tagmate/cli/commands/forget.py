"""`tagmate forget`"""

import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common
from tagmate.core.errors import TagmateError

if TYPE_CHECKING:
    from tagmate.erasure.changes import Outcome, Share, Target
    from tagmate.runtime.services import Services

Text = str | None
_WHEN = "2027-01-31, '2027-01-31 14:00' or an age such as 90d"
_SECONDS = {"h": 3600, "d": 86400, "w": 7 * 86400}
_DAYS_AGO = {"today": 0, "yesterday": 1}


def register(app: typer.Typer) -> None:
    app.command()(forget)


def forget(
    ctx: typer.Context,
    person: Annotated[Text, typer.Option("--person", "-p", help="An id or a name.")] = None,
    channel: Annotated[
        Text, typer.Option("--channel", "-c", help="A folder, id or '#name'.")
    ] = None,
    since: Annotated[Text, typer.Option(help=f"From this time on: {_WHEN}.")] = None,
    before: Annotated[Text, typer.Option(help="Up to, but not including, this time.")] = None,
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
    if pending and (dry_run or (person, channel, since, before) != (None,) * 4):
        raise typer.BadParameter("--pending takes no person, channel, dates or --dry-run.")
    if opt_out and not person:
        raise typer.BadParameter("--opt-out needs --person.")
    with common.importing():
        import asyncio

        from tagmate.erasure import changes
        from tagmate.platforms.local.names import shell_user
    start, end, by = _moment(since, "--since"), _moment(before, "--before"), shell_user()

    async def work(services: "Services") -> "Outcome | None":
        if pending:
            return await changes.finish(services, by, compact=compact)
        what = await changes.target(
            services, by, person=person, channel=channel, since=start, before=end
        )
        _show(what, await changes.preview(services, by, what))
        if dry_run or not (yes or await asyncio.to_thread(_agreed)):
            return None
        if opt_out and what.person:
            await changes.set_opted_out(services, by, what.person, out=True)
        return await changes.forget(services, by, what, compact=compact, progress=_progress)

    async def main() -> "Outcome | None":
        async with common.opened(common.settings(ctx)) as app:
            return await work(app.services)

    if outcome := common.run(main()):
        count = outcome.count
        print(f"Erased {_some(count.messages, 'message')} and {_some(count.runs, 'run')}.")
        for reason in outcome.left:
            common.say(f"Not finished: {reason}")
    elif not dry_run:
        raise TagmateError("Nothing was erased. To erase without being asked, add --yes.")


def _moment(typed: str | None, option: str) -> float | None:
    """In this machine's time zone, unless it names another. Day and month are never guessed."""
    if typed is None:
        return None
    text = " ".join(typed.lower().split())
    if age := re.fullmatch(r"([0-9]{1,5}) ?(h|hours?|d|days?|w|weeks?)(?: ago)?", text):
        return time.time() - int(age[1]) * _SECONDS[age[2][0]]
    if text in _DAYS_AGO:
        text = str(datetime.now().astimezone().date() - timedelta(_DAYS_AGO[text]))
    with suppress(ValueError, OverflowError):
        if day := re.match(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})", text):
            rest = text[day.end() :].upper().replace(" UTC", "Z")
            if (
                at := datetime.fromisoformat(
                    f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}{rest}"
                ).timestamp()
            ) >= 0:
                return at
    raise typer.BadParameter(
        f"{typed[:40]!r} is not a time. Write it as {_WHEN}.", param_hint=option
    )


def _show(what: "Target", shares: Sequence["Share"]) -> None:
    which = what.selection
    span = f", from {_time(which.since)}" * bool(what.since)
    span += f", before {_time(which.until)}" * bool(what.before)
    lines = [f"To erase: what {what.person or 'anyone'} said{span}."]
    for share in shares:
        name = f"{share.channel.folder} (#{share.channel.name})".removesuffix(" (#)")
        files = f" ({share.with_files:,} with files)" * bool(share.with_files)
        dates = (
            f", {_time(share.first)} to {_time(share.last)}" if share.first and share.last else ""
        )
        said = f"{_some(share.messages, 'message')}{files}"
        lines.append(f"  {name}: {said}, {_some(share.runs, 'run')}{dates}")
    if not shares:
        lines.append("  No stored message or run matches. None will be stored later, either.")
    lines.append(
        "With them go the answers, transcripts, files, facts and schedules that came from them."
    )
    if which.whole:
        lines.append("So do the channel's whole memory, learned skills, workspace and schedules.")
    print(common.printable("\n".join(lines)), flush=True)


def _agreed() -> bool:
    if not sys.stdin.isatty():
        return False
    print("This can't be undone. Erase? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _progress(done: int) -> None:
    if sys.stderr.isatty():
        print(f"{done:,} messages…", end="\r", file=sys.stderr, flush=True)


def _time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(at))


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
