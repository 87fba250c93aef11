import json

import pytest

from tagmate.app import running
from tagmate.config.settings import load_settings
from tagmate.core.report import Report
from tagmate.importers.importing import import_from


@pytest.fixture
def bring(team):
    """Import as the command does, beside any server, without the cost of a new process."""

    async def bring(source, path, **env):
        report = Report()
        async with running(load_settings(environ=team.env | env), serving=False) as app:
            await import_from(app.services, source, path, report, lambda *_: None)
        return report

    return bring


@pytest.fixture
def folder(tmp_path):
    """Write files into a new folder. Whatever is not text or bytes is written as JSON."""
    made = []

    def folder(files):
        made.append(root := tmp_path / f"export{len(made)}")
        for name, content in files.items():
            if not isinstance(content, str | bytes):
                content = json.dumps(content, indent=1)
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return root

    return folder


@pytest.fixture
def stored(team):
    """The given columns of each message that stands, oldest first."""

    def stored(*columns):
        rows = team.rows(
            "SELECT m.*, c.key AS channel, c.kind, c.workspace FROM messages m "
            "JOIN channels c ON c.id = channel_id WHERE NOT deleted ORDER BY at, m.id"
        )
        found = [tuple(row[name] for name in columns) for row in rows]
        return found if len(columns) > 1 else [value for (value,) in found]

    return stored
