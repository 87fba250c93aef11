"""docs/reference.md is made from the code. `make docs` writes it."""

import os
import re
from pathlib import Path

import typer

from tagmate.cli import build
from tagmate.config.settings import Settings
from tests.servers import missing

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
HEAD = """# Reference

`make docs` writes this page from the code. [Tools](tools.md), [chat commands](commands.md),
[the CLI](cli.md) and [settings](settings.md) have pages that explain them.
"""


def table(title, heads, rows):
    lines = (heads, ["---"] * len(heads), *rows)
    cells = ((cell.replace("|", r"\|") for cell in line) for line in lines)
    return f"\n## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in cells)


def sentence(text):
    text = re.sub(r"Python 3\.\d+", "Python", " ".join((text or "").split()))
    return re.split(r"(?<=\.) (?=[A-Z`])", text)[0]


def tool_row(tool):
    schema = tool.spec.parameters
    names = (n + "?" * (n not in schema.get("required", ())) for n in schema.get("properties", ()))
    traits = ["read-only"] * tool.read_only + ["on demand"] * tool.on_demand
    return f"`{tool.name}({', '.join(names)})`", ", ".join(traits), sentence(tool.spec.description)


def cli_rows(command, path):
    children = getattr(command, "commands", {})
    if not children or command.invoke_without_command:
        words = [path]
        for parameter in command.params:
            if parameter.param_type_name == "argument":
                name = parameter.name.upper()
                words.append(name if parameter.required else f"[{name}]")
            elif not parameter.hidden:
                words.append(f"[{max(parameter.opts, key=len)}]")
        yield f"`{' '.join(words)}`", sentence(command.help)
    for name, child in sorted(children.items()):
        if not child.hidden:
            yield from cli_rows(child, f"{path} {name}")


def key_rows(schemas):
    for name, adapter in sorted(schemas.items()):
        schema = adapter.json_schema()
        listed = schema.get("items", {}).get("$ref", "").rpartition("/")[2]
        keys = (schema["$defs"][listed] if listed else schema).get("properties", {})
        heading = f"`[[{name}]]`" if listed else f"`[{name}]`"
        yield heading, ", ".join(f"`{key}`" for key in keys) or "Names of your own"


async def test_the_reference_is_that_of_the_code(team):
    tools = {}

    def look(registry):
        @registry.section
        async def section(ctx):
            tools.update(ctx.services.registry.tools | await ctx.all_tools())
            return ""

    await team.start(plugins=[look])
    await team.ask("hello")
    if "run_shell" not in tools:
        missing("The page lists the tools of the full sandbox, which needs bubblewrap.")
    registry = team.app.services.registry
    defaults = ((n, f.default) for n, f in Settings.model_fields.items() if not f.is_required())
    page = HEAD + "".join(
        (
            table("Tools", ("Tool", "Is", "Does"), (tool_row(tools[n]) for n in sorted(tools))),
            table(
                "Chat commands",
                ("Command", "Does"),
                ((f"`{c.usage}`", c.summary) for c in registry.commands if c.usage),
            ),
            table("CLI", ("Command", "Does"), cli_rows(typer.main.get_command(build()), "tagmate")),
            table("tools.toml", ("Table", "Keys"), key_rows(registry.schemas)),
            table(
                "Core settings",
                ("Variable", "Default"),
                ((f"`{n.upper()}`", f"`{value}`" if value else "") for n, value in defaults),
            ),
        )
    )
    if os.environ.get("TAGMATE_WRITE_DOCS"):
        PAGE.write_text(page)
    assert PAGE.read_text() == page, "Run `make docs`."
