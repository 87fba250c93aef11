"""The reference pages list all that exists."""

import ast
import re
from pathlib import Path

import typer

from tagmate.app import load_registry
from tagmate.cli import build
from tagmate.config.settings import Settings, load_settings
from tagmate.core.secrets import Redactor
from tagmate.tools.workspace.limits import Limits

ROOT = Path(__file__).parents[2]
VARIABLE = re.compile(r"(TAGMATE|LLM)_[A-Z_]*[A-Z]|[A-Z][A-Z_]*_(API_KEY|URL|TOKEN|ENDPOINT)")


def first_cells(page):
    """What the page's tables name, in backticks, in their first column."""
    cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    return {name.replace(r"\|", "|") for cell in cells for name in re.findall("`(.+?)`", cell)}


def assert_listed(missing, page):
    assert not missing, f"Add to a table in docs/{page}: {', '.join(sorted(missing))}"


def test_every_setting_is_listed_with_its_default():
    page = (ROOT / "docs/settings.md").read_text()
    defaults = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", page, re.MULTILINE))
    fields = Settings.model_fields | {
        f"tagmate_sandbox_{name}": field for name, field in Limits.model_fields.items()
    }
    for name in fields.keys() - {"env", "env_file"}:
        assert name.upper() in defaults
        if isinstance(default := fields[name].default, str | int | float) and default:
            assert defaults[name.upper()] == f"`{default}`", name


def variables_read(path):
    """A dictionary's keys are left out: those are set for a child process."""
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    keys = {key for node in nodes if isinstance(node, ast.Dict) for key in node.keys}
    texts = (str(n.value) for n in nodes if isinstance(n, ast.Constant) and n not in keys)
    return filter(VARIABLE.fullmatch, texts)


def test_every_variable_that_the_source_reads_is_listed():
    # Importers know other tools' names too.
    paths = [path for path in (ROOT / "src").rglob("*.py") if path.parent.name != "importers"]
    named = {name for path in paths for name in variables_read(path)}
    assert "ANTHROPIC_API_KEY" in named
    assert_listed(named - first_cells("settings.md"), "settings.md")


def leaves(command, path):
    children = getattr(command, "commands", None)
    if not children:
        yield path
    for name, child in (children or {}).items():
        if not child.hidden:
            yield from leaves(child, f"{path} {name}")


def test_every_cli_command_is_listed():
    listed = first_cells("cli.md")
    commands = set(leaves(typer.main.get_command(build()), "tagmate"))
    assert "tagmate slack manifest" in commands
    missing = {c for c in commands if not any(f"{row} ".startswith(f"{c} ") for row in listed)}
    assert_listed(missing, "cli.md")


def test_every_chat_command_is_listed(tmp_path):
    registry = load_registry(load_settings(environ={"DATA_DIR": str(tmp_path)}), Redactor({}))
    usages = {command.usage for command in registry.commands if command.usage}
    assert "help" in usages
    assert_listed(usages - first_cells("commands.md"), "commands.md")
