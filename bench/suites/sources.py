"""Indexing Python's standard library as a source, without vectors, and looking at it again."""

import argparse
import asyncio
import json
import sysconfig
import tempfile
import time
from pathlib import Path

from bench.report import Row
from tagmate.app import running
from tagmate.cli.common import operator_scope
from tagmate.config.settings import load_settings
from tagmate.tools.sources.library import Library


def run(options: argparse.Namespace) -> list[Row]:
    with tempfile.TemporaryDirectory() as data_dir:
        policy = Path(data_dir, "channels/local-bench/tools.toml")
        policy.parent.mkdir(parents=True)
        root = json.dumps(sysconfig.get_path("stdlib"))
        policy.write_text(f'[[source]]\nname = "py"\npath = {root}\nignore = ["site-packages/"]\n')
        return asyncio.run(_measure(data_dir))


async def _measure(data_dir: str) -> list[Row]:
    settings = load_settings(environ={"DATA_DIR": data_dir, "TAGMATE_EMBEDDINGS": "off"})
    rows = []
    async with running(settings, serving=False) as app:
        scope = await operator_scope(app.services, "local-bench")
        for name in ("first pass", "unchanged pass"):
            began = time.process_time()
            report = (await Library(app.services).sync(scope.channel_id, scope.channel))["py"]
            spent = time.process_time() - began
            rows.append(Row(f"{name}, {report.files:,} files: CPU", spent, "s"))
    return rows
