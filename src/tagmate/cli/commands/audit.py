"""`tagmate audit`: who did what, and whether the record is whole."""

from typing import Annotated

import typer

from tagmate.cli import common, reports
from tagmate.core.errors import TagmateError

_SHOWN = 50


def register(app: typer.Typer) -> None:
    group = typer.Typer()
    group.callback(invoke_without_command=True)(entries)
    group.command()(head)
    group.command()(verify)
    app.add_typer(group, name="audit")


def entries(
    ctx: typer.Context,
    channel: reports.Channels = None,
    person: reports.Who = None,
    action: Annotated[
        list[str] | None, typer.Option("--action", "-a", help="Such as tool_call, or just tool.")
    ] = None,
    run: Annotated[int | None, typer.Option(min=1, max=10**12, help="Only this run.")] = None,
    search: Annotated[
        str, typer.Option(metavar="TEXT", help="Only entries with this text in their detail.")
    ] = "",
    since: reports.Since = None,
    until: reports.Until = None,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=1, max=100_000, help="Only the newest.")
    ] = None,
    as_json: reports.Json = False,
    as_csv: reports.Csv = False,
) -> None:
    """Show the newest 50 entries of the audit record, or export all that match."""
    if ctx.invoked_subcommand:
        if any(ctx.params.values()):
            raise typer.BadParameter(f"`{ctx.invoked_subcommand}` is always of the whole record.")
        return
    with reports.snapshot(ctx) as tx:
        from tagmate.governance import audit_search
        from tagmate.governance.run_log import one_line

        within = reports.within(tx, channel, person, since, until)
        query = audit_search.Query(
            within, ",".join(action).split(",") if action else (), run, search
        )
        if (as_json or as_csv) and not limit:
            found = audit_search.everything(tx, query)
            reports.export(audit_search.COLUMNS, found, as_json, as_csv)
            return
        newest = audit_search.search(tx, query, limit or _SHOWN)[::-1]
    if as_json or as_csv:
        reports.export(audit_search.COLUMNS, newest, as_json, as_csv)
    elif newest:
        rows = [
            (
                *(str(e["id"]), e["time"], reports.place(e["channel"], e["channel_name"])),
                *(e["actor"], e["actor_name"], str(e["run"] or ""), e["action"]),
                one_line(reports.facts(e["detail"]), 120),
            )
            for e in newest
        ]
        reports.table(
            (">entry", "time", "channel", "who", "name", ">run", "action", "detail"), rows
        )
    else:
        common.say("No entry matches.")


def head(ctx: typer.Context) -> None:
    """Print the newest entry's number and hash, to keep somewhere else."""
    with reports.snapshot(ctx) as tx:
        from tagmate.governance import audit

        print(audit.head(tx))


def verify(
    ctx: typer.Context,
    kept: Annotated[
        str | None, typer.Option("--head", help="A head that was kept elsewhere, as NUMBER:HASH.")
    ] = None,
) -> None:
    """Check that no entry was altered or removed, and print the head."""
    with reports.snapshot(ctx) as tx:
        from tagmate.governance import audit

        verdict = audit.verify(tx, None if kept is None else audit.Head.parse(kept))
    if verdict.problem:
        raise TagmateError(f"The audit record is NOT intact. {verdict.problem}")
    erased = f", {verdict.erased:,} with their detail erased" * bool(verdict.erased)
    common.say(f"The audit record is intact: {verdict.head.id:,} entries{erased}.")
    if kept is None:
        common.say(
            "Keep this head elsewhere. With --head, a cut end or a rewritten chain shows too."
        )
    print(verdict.head)
