"""The reference pages are those of the code. `make docs` writes them."""

import ast
import os
import re
from pathlib import Path

import typer

from tagmate.app import load_registry
from tagmate.cli import build
from tagmate.coding.repositories.working import _pushing
from tagmate.config.settings import load_settings
from tagmate.core.secrets import Redactor
from tagmate.hub.bridge.teammate import message_agents
from tagmate.hub.tools import Toolbox
from tagmate.runtime.tool import from_function
from tests import reference
from tests.fakes.slack import GENERAL
from tests.servers import missing

ROOT = Path(__file__).parents[1]
VARIABLE = re.compile(
    r"(TAGMATE|LLM|SLACK|DISCORD|TELEGRAM|TEAMS|TEMPORAL|MFS)_[A-Z_]*[A-Z]"
    r"|[A-Z][A-Z_]*_(API_KEY|URL|TOKEN|ENDPOINT)"
)


def assert_current(name, entries):
    path = ROOT / "docs" / name
    page = reference.filled(path.read_text(), entries)
    if os.environ.get("TAGMATE_WRITE_DOCS"):
        path.write_text(page)
    assert path.read_text() == page, "Run `make docs`."


def test_the_settings():
    assert_current("settings.md", reference.setting_entries())


def test_the_cli():
    assert_current("cli.md", reference.cli_entries(typer.main.get_command(build())))


def test_the_chat_commands(tmp_path):
    registry = load_registry(load_settings(environ={"DATA_DIR": str(tmp_path)}), Redactor({}))
    assert_current("commands.md", reference.chat_entries(registry))


async def test_the_tools(team):
    # These two exist only with a bridge, or for a coding agent with a repository.
    tools = {tool.name: tool for tool in (from_function(message_agents), _pushing({}))}

    def look(registry):
        @registry.section
        async def section(ctx):
            tools.update(ctx.services.registry.tools | await ctx.all_tools())
            return ""

    team.write(GENERAL, "tools.toml", "[codex]\n[claude-code]")
    team.write(GENERAL, "skills/greet.md", "Say hello.")
    await team.start(plugins=[look])
    await team.ask("hello")
    if "run_shell" not in tools:
        missing("The page lists the tools of the full sandbox, which needs bubblewrap.")
    own = (
        (name, t.spec.parameters, traits(t.read_only, t.on_demand), t.spec.description)
        for name, t in sorted(tools.items())
    )
    entries = reference.tool_entries(own) | reference.tool_entries(hub_tools(), "hub ")
    entries |= reference.policy_entries(team.app.services.registry.schemas)
    assert_current("reference.md", entries)


def traits(read_only, on_demand=False):
    return ["read-only"] * read_only + ["on demand"] * on_demand


def hub_tools():
    for tool in Toolbox().describe():
        schema, hints = tool["inputSchema"], tool["annotations"]
        del schema["properties"]["agent_id"]
        yield tool["name"], schema, traits(hints["readOnlyHint"]), tool["description"]


def variables_read(path):
    """A dictionary's keys are left out: those are set for a child process."""
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    keys = {key for node in nodes if isinstance(node, ast.Dict) for key in node.keys}
    return {str(n.value) for n in nodes if isinstance(n, ast.Constant) and n not in keys}


def test_the_variables_that_the_source_reads_are_those_described():
    # Importers know other tools' names too.
    paths = [path for path in (ROOT / "src").rglob("*.py") if "importers" not in path.parts]
    texts = set().union(*map(variables_read, paths))
    unlisted = set(filter(VARIABLE.fullmatch, texts)) - reference.variables().keys()
    assert not unlisted, "Add them to config/variables.py."
    assert not reference.VARIABLES.keys() - texts
    for name, variable in reference.VARIABLES.items():
        assert not variable.default.startswith("http") or variable.default in texts, name
