"""`tagmate doctor`"""

from collections.abc import AsyncIterator

import typer

from tagmate.cli import common
from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(ctx: typer.Context) -> None:
    """Check settings, files, database, model and tokens, and say how to fix them."""
    from tagmate.cli.first_start import quiet_registry
    from tagmate.web.checks import CORRECT_IT, examine

    async def checks() -> AsyncIterator[Check]:
        try:
            settings = common.settings(ctx)
        except ConfigError as error:
            fix = f"{CORRECT_IT} The other checks need the settings."
            yield Check("Settings", "fail", str(error), fix)
            return
        async for check in examine(settings, quiet_registry(settings)):
            yield check

    async def report() -> int:
        failures = 0
        async for check in checks():
            failures += check.status == "fail"
            status = check.status.upper() if check.status == "fail" else check.status
            fix = f"\n      Fix: {check.fix}" if check.fix else ""
            common.show(f"{status:<5} {check.name}: {check.detail}{fix}")
        return failures

    if failures := common.run(report()):
        print(f"\n{failures} check{'s' * (failures > 1)} failed.")
        raise typer.Exit(1)
