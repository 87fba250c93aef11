"""The `tagmate` command, in this process."""

import asyncio
import json

from typer.testing import CliRunner

from tagmate.cli import build
from tagmate.core.errors import TagmateError


async def tagmate(team, *words):
    """Its result. A refusal in words is raised."""
    result = await asyncio.to_thread(CliRunner().invoke, build(), list(words), env=team.env)
    if result.exit_code == 2:
        raise TagmateError(result.stderr)
    if result.exception:
        raise result.exception
    return result


async def as_json(team, *words):
    return json.loads((await tagmate(team, *words, "--json")).stdout)
