"""`tagmate doctor`"""

import typer

from tagmate.cli import common


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(ctx: typer.Context) -> None:
    """Check settings, files, database, model and tokens, and say how to fix them."""
    with common.importing():
        from tagmate.cli.checks import examine

    async def report() -> int:
        failures = 0
        async for check in examine(ctx):
            failures += check.status == "fail"
            status = check.status.upper() if check.status == "fail" else check.status
            fix = f"\n      Fix: {check.fix}" if check.fix else ""
            print(common.printable(f"{status:<5} {check.name}: {check.detail}{fix}"), flush=True)
        return failures

    if failures := common.run(report()):
        print(f"\n{failures} check{'s' * (failures > 1)} failed.")
        raise typer.Exit(1)
