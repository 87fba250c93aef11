"""`tagmate usage`: what was spent."""

import time
from typing import Annotated, Any

import typer

from tagmate.cli import common, reports


def register(app: typer.Typer) -> None:
    app.command()(usage)


def usage(
    ctx: typer.Context,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GROUP",
            help="channel (the default), person, model, kind, day or month; or several.",
        ),
    ] = None,
    channel: reports.Channels = None,
    person: reports.Who = None,
    model: Annotated[str | None, typer.Option(help="Only models with this in their name.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only this kind of work.")] = None,
    since: reports.Since = None,
    until: reports.Until = None,
    all_time: Annotated[bool, typer.Option("--all", help="Not only this month.")] = False,
    as_json: reports.Json = False,
    as_csv: reports.Csv = False,
) -> None:
    """Show tokens and money spent: this month, by channel, unless told otherwise."""
    named = " ".join(by or ()).lower().replace(",", " ").split()
    groups = list(dict.fromkeys(named or ["channel"]))
    if not (since or until or all_time):
        since = time.strftime("%Y-%m", time.gmtime())
    with reports.snapshot(ctx) as tx:
        from tagmate.governance.usage import columns, report

        within = reports.within(tx, channel, person, since, until)
        records = report(tx, groups, within, model=model, kind=kind)
    if as_json or as_csv:
        reports.export(columns(groups), records, as_json, as_csv)
    elif records:
        common.say(f"From {since or 'the start'} to {until or 'now'}, in UTC days.")
        _table(groups, records)
    else:
        common.say(f"Nothing was spent from {since or 'the start'} to {until or 'now'}.")


def _table(groups: list[str], records: list[dict[str, Any]]) -> None:
    from tagmate.config.amounts import dollars
    from tagmate.governance.usage import total

    def label(record: dict[str, Any], group: str) -> str:
        if group == "channel":
            return reports.place(record["channel"], record["channel_name"])
        return str(record.get(f"{group}_name") or record[group])

    def figures(record: dict[str, Any]) -> list[str]:
        counts = (f"{record[name]:,}" for name in ("requests", "input", "cache_read", "output"))
        unknown = record["unpriced"] == record["requests"]
        return [
            *counts,
            "?" if unknown else dollars(record["usd"]) + "+" * bool(record["unpriced"]),
        ]

    whole = total(records)
    rows = [[*(label(record, group) for group in groups), *figures(record)] for record in records]
    rows.append(["Total", *[""] * (len(groups) - 1), *figures(whole)])
    reports.table([*groups, ">requests", ">input", ">cached", ">output", ">cost"], rows)
    if count := whole["unpriced"]:
        common.say(f"Requests with no known price: {count:,}. Rates go in DATA_DIR/prices.toml.")
    if count := whole["estimated"]:
        common.say(f"Requests that are estimated, as their provider gave no count: {count:,}.")
