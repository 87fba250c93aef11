"""The manual's generated tables.

A page marks each with `<!-- generated: PATTERN -->` and `<!-- end -->`. It gets the entries whose
names start with the pattern, and the table with no pattern gets the rest.
"""

import ast
import inspect
import re
from collections import Counter
from itertools import pairwise
from typing import Literal, get_args, get_origin

from tagmate.config.settings import Settings
from tagmate.config.variables import VARIABLES
from tagmate.models.catalog import PROVIDERS
from tagmate.tools.workspace.limits import Limits

MARKED = re.compile(r"(?s)(<!-- generated(?:: ([^\n]*))? -->\n).*?(<!-- end -->)")
SHARED_BY = 10  # An option of this many commands is described once.


def filled(page, entries):
    """`entries` gives each name's heads and rows."""
    patterns = [pattern for _, pattern, _ in MARKED.findall(page)]
    tables = {pattern: [] for pattern in patterns}
    for name, entry in entries.items():
        home = next((p for p in patterns if p and re.match(p, name)), "")
        assert home in tables, f"No table takes {name}."
        tables[home].append(entry)
    assert all(tables.values()), f"Nothing matches {[p for p in tables if not tables[p]]}."
    return MARKED.sub(lambda found: found[1] + table(tables[found[2] or ""]) + found[3], page)


def table(entries):
    heads = entries[0][0]
    lines = [heads, *(row for _, rows in entries for row in rows)]
    texts = (" | ".join(one_line(cell).replace("|", r"\|") for cell in line) for line in lines)
    first, *others = (f"| {text} |\n" for text in texts)
    return "".join(("\n", first, "|---" * len(heads) + "|\n", *others, "\n"))


def one_line(text):
    return " ".join(text.split())


def code(value):
    return f"`{value}`" if value else ""


def variables():
    """Each variable's default and meaning."""
    found = fields(Settings) | fields(Limits, "TAGMATE_SANDBOX_")
    found |= {name: (variable.default, variable.meaning) for name, variable in VARIABLES.items()}
    for name, provider in PROVIDERS.items():
        found[provider.key_variable] = "", f"The key for `{name}/` models."
        found[provider.url_variable] = provider.url, f"Where `{name}/` models are."
    return {name: entry for name, entry in found.items() if name}


def fields(model, prefix=""):
    body = ast.parse(inspect.getsource(model)).body[0].body
    described = {
        field.target.id: after.value.value
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    found = {}
    for name, field in model.model_fields.items():
        if name not in ("env", "env_file"):
            assert name in described, f"Give {model.__name__}.{name} a docstring."
            default = "" if field.is_required() else field.default
            default = str(default).lower() if isinstance(default, bool) else default
            found[prefix + name.upper()] = default, described[name]
    return found


def setting_entries():
    return {
        name: (("Variable", "Default", "Meaning"), [(code(name), code(default), meaning)])
        for name, (default, meaning) in variables().items()
    }


def chat_entries(registry):
    listed = (command for command in registry.commands if command.usage)
    return {c.usage: (("Command", "Does"), [(code(c.usage), c.summary)]) for c in listed}


def commands_under(command, path="tagmate"):
    """Each command that does something, by its words."""
    children = getattr(command, "commands", {})
    if not children or command.invoke_without_command:
        yield path, command
    for name, child in children.items():
        yield from commands_under(child, f"{path} {name}")


def cli_entries(root):
    commands = dict(commands_under(root))
    uses = Counter(
        parameter_row(p) for command in commands.values() for p in command.params if is_option(p)
    )
    shared = [row for row, count in uses.items() if count >= SHARED_BY]
    entries = {"options": (("Option", "Meaning"), shared)}
    for path, command in commands.items():
        words, rows = [path], []
        for parameter in command.params:
            row = parameter_row(parameter)
            assert parameter.help or not is_option(parameter), f"{path}: describe {row[0]}."
            if not is_option(parameter) or row in shared or parameter.required:
                word = min(parameter.opts, key=len) if row in shared else row[0].strip("`")
                words.append(word if parameter.required else f"[{word}]")
            if row not in shared and row[1]:
                rows.append((f"&emsp;{row[0]}", row[1]))
        rows.insert(0, (f"**{code(' '.join(words))}**", command.help))
        entries[path.removeprefix("tagmate ")] = ("Command", "Does"), rows
    return entries


def is_option(parameter):
    return parameter.param_type_name == "option"


def choices(annotation):
    inner = get_args(annotation)
    return inner if get_origin(annotation) is Literal else [c for a in inner for c in choices(a)]


def parameter_row(parameter):
    value = "|".join(choices(parameter.type_descriptor.annotation))
    named = parameter.metavar or max(parameter.opts, key=len)
    value = value or named.upper().strip("-.")
    if is_option(parameter):
        name = ", ".join(sorted(parameter.opts, key=len)) + f" {value}" * (not parameter.is_flag)
    else:
        name = value + "…" * (parameter.nargs < 0)
    default = parameter.default and f" Default: {code(parameter.default)}."
    return code(name), (parameter.help or "") + (default or "")


def tool_entries(tools, prefix=""):
    entries = {}
    for name, schema, traits, description in tools:
        required = schema.get("required", ())
        arguments = (code(n + "?" * (n not in required)) for n in schema.get("properties", ()))
        description = re.sub(r"(?s)(?<=Python) 3\.\d+|\sAvailable:.*", "", description)
        row = code(name), ", ".join(arguments), ", ".join(traits), description
        entries[prefix + name] = ("Tool", "Arguments", "Is", "Does"), [row]
    return entries


def policy_entries(schemas):
    entries = {}
    for name, adapter in sorted(schemas.items()):
        schema = adapter.json_schema()
        listed = schema.get("items", {}).get("$ref", "").rpartition("/")[2]
        keys = (schema["$defs"][listed] if listed else schema).get("properties", {})
        row = code(f"[[{name}]]" if listed else f"[{name}]"), ", ".join(map(code, keys))
        entries[f"table {name}"] = ("Table", "Keys"), [(row[0], row[1] or "Names of your own")]
    return entries
