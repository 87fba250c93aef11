"""`tagmate logs`: the runs, and one run's steps."""

import contextlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common, reports
from tagmate.core.errors import TagmateError

if TYPE_CHECKING:
    from tagmate.governance.run_log import LoggedRun, Step


def register(app: typer.Typer) -> None:
    app.command()(logs)


def logs(
    ctx: typer.Context,
    run: Annotated[
        int | None, typer.Argument(min=1, max=10**12, help="Show this run's steps.")
    ] = None,
    channel: reports.Channels = None,
    person: reports.Who = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only runs that failed.")] = False,
    kind: Annotated[str | None, typer.Option(help="Only this kind, such as mention.")] = None,
    since: reports.Since = None,
    until: reports.Until = None,
    limit: Annotated[
        int, typer.Option("--limit", "-n", min=1, max=10_000, help="How many runs to list.")
    ] = 20,
    report: Annotated[
        bool, typer.Option("--report", help="Print only a run's report to share.")
    ] = False,
    as_json: reports.Json = False,
) -> None:
    """List the newest runs, or show one step by step."""
    if report and not run:
        raise typer.BadParameter("--report needs a run's number.")
    with reports.snapshot(ctx) as tx:
        from tagmate.governance.run_log import list_runs, show_run

        within = reports.within(tx, channel, person, since, until)
        if run:
            return _show(ctx, *show_run(tx, run, within), report, as_json)
        found = list_runs(tx, within, failed=failed, kind=kind, limit=limit)[::-1]
    if as_json:
        reports.export((), map(asdict, found), as_json=True, as_csv=False)
    elif found:
        _table(found)
    else:
        common.say("No run matches.")
    return _want_summaries(ctx, found)


def _table(found: Sequence["LoggedRun"]) -> None:
    from tagmate.config.amounts import dollars
    from tagmate.governance.run_log import one_line

    heads = (">run", "time", "channel", "who", "kind", "state", "model", "thinking")
    rows = [
        (
            *(str(run.id), run.time, reports.place(run.channel, run.channel_name)),
            *(run.person_name or run.person, run.kind, run.state),
            *((run.model or "").partition("/")[2], run.thinking or "default" * bool(run.model)),
            "" if run.seconds is None else f"{run.seconds:.1f} s",
            f"{run.tokens:,}",
            "?" if run.usd is None else dollars(run.usd),
            str(len(run.files_received) + len(run.files_shared) or ""),
            " → ".join(filter(None, (run.summary, run.error and one_line(run.error)))),
        )
        for run in found
    ]
    reports.table((*heads, ">took", ">tokens", ">cost", ">files", "summary"), rows)


def _show(
    ctx: typer.Context, run: "LoggedRun", steps: Sequence["Step"], only_report: bool, as_json: bool
) -> None:
    from tagmate.core.secrets import Redactor
    from tagmate.governance.error_report import error_report
    from tagmate.governance.run_log import one_line
    from tagmate.store.database import dumps

    report = error_report(run, steps, Redactor(common.settings(ctx).env))
    if only_report:
        print(dumps({"report": report}) if as_json else common.printable(report))
    elif as_json:
        print(dumps(asdict(run) | {"steps": steps, "report": report}))
    else:
        _table([run])
        for label, names in (("Received", run.files_received), ("Shared", run.files_shared)):
            if names:
                print(one_line(f"{label}: {', '.join(names)}", 1000))
        print()
        rows = [
            (f"{step.after:.1f} s", step.what, step.by, one_line(reports.facts(step.detail), 300))
            for step in steps
        ]
        reports.table((">after", "step", "by", "detail"), rows)
        if run.state == "failed":
            print(f"\nReport to share (--report prints it alone):\n{common.printable(report)}")


def _want_summaries(ctx: typer.Context, found: Sequence["LoggedRun"]) -> None:
    """The server writes them, so the list never waits for a model."""
    from tagmate.governance.run_log import lacking_summaries, want_summaries

    settings = common.settings(ctx)
    if not (settings.tagmate_run_summaries and (ids := lacking_summaries(found))):
        return
    with contextlib.suppress(TagmateError):  # A full disk is a time when logs are needed.
        if count := common.write(settings, want_summaries, ids):
            common.say(f"Runs shown by an excerpt until the server has summarised them: {count}.")
