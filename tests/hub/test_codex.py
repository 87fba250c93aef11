"""The real Codex, as its SDK bundles it, against a scripted model on loopback."""

import asyncio
import json
from importlib.util import find_spec
from pathlib import Path

from tests.fakes.providers import FakeProviders
from tests.servers import missing

CONFIG = """model = "scripted"
model_provider = "local"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false }}
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}

[model_providers.local]
name = "local"
base_url = "{url}"
env_key = "DUMMY_KEY"
wire_api = "responses"
"""


async def test_codex_starts_the_installed_server_in_its_project(bare_place):
    if not (spec := find_spec("codex_cli_bin")):
        missing("openai-codex is not installed.")
    place = bare_place
    async with FakeProviders() as model:
        (place.home / ".codex").mkdir()
        config = place.home / ".codex" / "config.toml"
        config.write_text(CONFIG.format(url=model.env["OPENAI_BASE_URL"]))
        await place.cli("install", "codex", "--global")
        # Or Codex may ask the model before the server is up. The table is the file's last.
        config.write_text(config.read_text() + "required = true\n")
        codex = await asyncio.create_subprocess_exec(
            *(Path(spec.origin).parent / "bin" / "codex", "exec", "--skip-git-repo-check", "Go."),
            cwd=place.root("api"),
            env={"HOME": str(place.home), "PATH": place.env["PATH"], "DUMMY_KEY": "dummy"},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        try:
            said, _ = await asyncio.wait_for(codex.communicate(), 60)
        finally:
            if codex.returncode is None:
                codex.kill()
    assert codex.returncode == 0, said
    assert "wait_for_messages" in json.dumps(model.requests[0])
    assert str(place.root("api")) in await place.cli("list")
