"""The manual's examples work, and all that it names exists."""

import ast
import inspect
import json
import re
import shlex
import shutil
import tomllib
from itertools import cycle
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt
from sqlalchemy import Column, Float, Integer, MetaData, Table, Text, delete, insert

from bench.suites import commands as timed
from tagmate.app import load_registry
from tagmate.cli import build
from tagmate.config.budget import parse_budget
from tagmate.config.policy import parse_policy
from tagmate.config.prices import parse_prices
from tagmate.config.settings import load_settings
from tagmate.core.secrets import Redactor
from tagmate.hub.agent_files import read_agent
from tagmate.hub.rules import FILE, load_rules
from tagmate.memory import markdown
from tagmate.runtime.plugins import Registry
from tagmate.skills import text as skills
from tests import reference
from tests.fakes.model import Reply
from tests.fakes.slack import GENERAL

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("bench/**/*.md")]
PLUGINS = ROOT / "docs/plugins.md"
RUN_AS = re.compile(r"(?:docker compose exec \w+ |sudo -u .*? /\S+/bin/|\w+=\S* )*tagmate\b(.*)")


@pytest.fixture(scope="module")
def manual():
    """Each page's tokens, with the inline ones after their parent."""
    parser = MarkdownIt().enable("table")
    return {
        page: [
            t for block in parser.parse(page.read_text()) for t in (block, *(block.children or ()))
        ]
        for page in PAGES
    }


def fenced(manual, language):
    for page, tokens in manual.items():
        yield from (
            (page.name, t.content) for t in tokens if (t.type, t.info) == ("fence", language)
        )


def inline(manual):
    for page, tokens in manual.items():
        yield from ((page.name, t.content) for t in tokens if t.type == "code_inline")


@pytest.mark.parametrize("folder", sorted(ROOT.glob("examples/channels/*")), ids=lambda p: p.name)
async def test_an_example_channel_answers_with_its_instructions(team, folder):
    shutil.copytree(folder, team.data_dir / "channels" / GENERAL)
    await team.start()  # Without the variables that they name, no server of theirs is asked.
    assert (await team.ask("hello")).text == "Done."
    assert (folder / "CHANNEL.md").read_text().strip() in team.prompt


def test_every_piece_of_toml_is_read_by_what_it_is_for(manual, tmp_path):
    registry = load_registry(load_settings(environ={"DATA_DIR": str(tmp_path)}), Redactor({}))
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    pieces = list(fenced(manual, "toml"))
    assert len(pieces) > 20
    for name, piece in pieces:
        if piece.startswith("[project"):
            assert tomllib.loads(piece)["project"]["entry-points"].keys() <= groups.keys()
        elif piece.startswith("[hub]"):
            (tmp_path / FILE).write_text(piece)
            assert load_rules(tmp_path).model_fields_set == tomllib.loads(piece)["hub"].keys()
        elif piece.startswith("# prices.toml"):
            assert parse_prices(piece, name)
        else:
            server = '[[mcp_server]]\nname = "a"\nurl = "https://a.example"\n'
            assert parse_policy(server * piece.startswith("oauth") + piece, name, registry.schemas)


def test_every_other_example_file_is_read_by_what_it_is_for(manual, tmp_path):
    found = dict(fenced(manual, "markdown"))
    assert len(found) == len(list(fenced(manual, "markdown")))
    budget = parse_budget(found.pop("budgets.md"), "BUDGET.md")
    assert (budget.max_tokens_per_day, budget.max_usd_per_month) == (2_000_000, 250)
    assert len(budget.model_fields_set) == 3
    matter, skill = skills.parse(found.pop("skills.md"), "SKILL.md")
    assert matter["status"] == "active" and skill.description
    assert "Ana owns billing." in [block.text for block in markdown.parse(found.pop("memory.md"))]
    assert not found, "Check the new example here."
    [(_, agent)] = fenced(manual, "yaml")
    (path := tmp_path / "agent.md").write_text(agent)
    assert read_agent(path).profile.dm_policy == "restricted"
    assert all(json.loads(piece) for _, piece in fenced(manual, "json"))
    for name, piece in fenced(manual, "python"):  # Fragments too: what they import must exist.
        compile(piece, name, "exec")
        exec("\n".join(re.findall(r"(?m)^(?:from|import) .*", piece)), {})


async def test_the_plugins_in_the_manual_work(team, manual):
    dice, eraser, tea = (piece for name, piece in fenced(manual, "python") if name == "plugins.md")
    kinds = {"message_id": Integer, "channel_id": Integer, "at": Float, "author_id": Text}
    notes = Table("notes", MetaData(), *(Column(*column) for column in kinds.items()))

    def examples(registry):
        exec(eraser, {"registry": registry, "notes": notes, "delete": delete})
        for piece in (dice, tea):
            exec(piece, names := {})
            names["register"](registry)

        @registry.on_stored
        def note(tx, scope, message, message_id):
            tx.run(insert(notes).values(message_id=message_id, channel_id=scope.channel_id))

    await team.start([examples])
    team.rows(f"CREATE TABLE notes ({', '.join(kinds)})")
    said = await team.say("Noted")
    assert team.rows("SELECT * FROM notes")
    await team.slack.delete(GENERAL, said)
    await team.until(lambda: not team.rows("SELECT * FROM notes"))

    team.model.script = [Reply(calls=[("roll_die", {"sides": 1})])]
    await team.ask("pick one for me")
    assert team.results == ["1"]
    assert (await team.ask("brew")).text == "Brewing."
    team.rows("UPDATE timers SET at = 0 WHERE job = 'tea'")
    await team.until(lambda: "Announce tea." in team.prompt)


def test_the_manual_gives_each_hook_with_as_many_arguments_as_it_gets():
    told = {}
    for names, functions in re.findall(r"(?m)^\| (`.*?) \| (`.*?) \|", PLUGINS.read_text()):
        lists = [len(re.findall(r"\w+", found)) for found in re.findall(r"\((.*?)\)", functions)]
        told |= zip(re.findall(r"`(\w+)`", names), cycle(lists))
    hooks = {
        node.target.attr: len(node.annotation.slice.slice.elts[0].elts)
        for node in ast.walk(ast.parse(inspect.getsource(Registry)))
        if isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation).startswith("Hooks[")
    }
    assert "on_stored" in hooks
    assert {name: told.get(name) for name in hooks} == hooks


def shell_commands(manual):
    """The words of each command in the shell examples."""
    for name, piece in fenced(manual, "sh"):
        for line in piece.replace("\\\n", " ").splitlines():
            lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
            lexer.whitespace_split, words = True, []
            for word in (*lexer, ";"):
                if set(word) <= set("|&;<>()"):
                    yield name, words
                    words = []
                else:
                    words.append(word)


def fault_in(command, words, whole):
    """What the parser would refuse. Unless `whole`, arguments and values may be left out."""
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    if hasattr(command, "commands") and words and words[0][0].islower():
        return f"no command {words[0]}"
    known = {"--help", "--env-file", *(name for p in command.params for name in p.opts)}
    if unknown := [w for w in words if re.match("--?[a-z]", w) and w.split("=")[0] not in known]:
        return f"no option {unknown[0]}"
    if whole and "--env-file" not in words:
        context = command.context_class(command)
        given, extra, _ = command.make_parser(context).parse_args(list(words))
        if extra or any(p.required and not given.get(p.name) for p in command.params):
            return "wrong arguments"
    return None


def test_every_tagmate_command_in_the_manual_or_in_a_message_exists(manual):
    root, typed = typer.main.get_command(build()), []
    for name, words in shell_commands(manual):
        if words[:2] == ["make", "run"]:
            typed.append((name, shlex.split("".join(words[2:]).removeprefix("ARGS=")), True))
        elif found := RUN_AS.match(shlex.join(words)):
            typed.append((name, shlex.split(found[1]), True))
    assert len(typed) > 40
    sources = (path for path in ROOT.glob("src/**/*") if path.suffix in (".py", ".html"))
    told = ((p.name, code) for p in sources for code in re.findall("`(.*?)`", p.read_text()))
    for name, code in (*inline(manual), *told):
        if code.startswith("tagmate "):
            typed.append((name, re.sub(r"[][]|….*", "", code).split()[1:], False))
    faults = ((name, words, fault_in(root, words, whole)) for name, words, whole in typed)
    assert not [fault for fault in faults if fault[2]]
    assert fault_in(root, ["memory", "lists"], False) and fault_in(root, ["logs", "--al"], False)
    assert fault_in(root, ["logs", "1", "2"], True)


def test_every_command_is_timed():
    paths = [path for path, _ in reference.commands_under(typer.main.get_command(build()))]
    reached = {
        max((path for path in paths if f"tagmate {line} ".startswith(f"{path} ")), key=len)
        for line in (*timed.COMMANDS, *timed.UNTIMED)
    }
    assert reached == set(paths)


def test_every_setting_target_extra_and_source_file_that_is_named_exists(manual, tmp_path):
    known, missing = reference.variables(), []
    targets = re.findall(r"(?m)^(\w+):", (ROOT / "Makefile").read_text())
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    files = "".join(
        f"{path}\n" for top in ("src", "tests", "bench") for path in (ROOT / top).rglob("*.py")
    )
    example = (".env.example", (ROOT / ".env.example").read_text())
    for name, code in (*inline(manual), *fenced(manual, "sh"), example):
        variables = re.findall(r"\b(?:TAGMATE|LLM|TEMPORAL)_[A-Z_]*[A-Z]\b", code)
        missing += [(name, v) for v in variables if v not in known]
        missing += [(name, t) for t in re.findall(r"(?m)^make (\w+)", code) if t not in targets]
        wanted = ",".join(re.findall(r"(?:tagmate|'\.)\[([\w,]+)\]", code))
        missing += [(name, extra) for extra in wanted.split(",") if extra and extra not in extras]
        ours = re.fullmatch(r"(\w+)/[\w/]+\.py", code)
        if ours and f"/{ours[1]}/" in files and f"/{code}\n" not in files:
            missing.append((name, code))
    assert not missing
    for _, piece in fenced(manual, "sh"):
        words = shlex.split(piece, comments=True)
        values = dict(
            word.split("=", 1) for word in words if word.split("=")[0] in known and "=" in word
        )
        load_settings(environ=values | {"DATA_DIR": str(tmp_path)})


def anchors(tokens):
    headings = (tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_names_every_page(manual):
    links = [
        (page, t.attrs.get("href") or t.attrs["src"])
        for page, tokens in manual.items()
        for t in tokens
        if t.type in ("link_open", "image")
    ]
    others = (*ROOT.glob("src/**/*"), *ROOT.glob("deploy/*"), *ROOT.glob("examples/**/*"))
    for path in (*others, ROOT / ".env.example"):
        if path.is_file() and path.suffix in ("", ".py", ".html", ".toml", ".yaml", ".example"):
            named = re.findall(r"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())
            links += [(ROOT / path.name, link) for link in named]
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        if "://" not in link and not (
            anchor in anchors(manual.get(target, ())) if anchor else target.exists()
        ):
            broken.append(f"{page.name}: {link}")
    assert not broken
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme]
