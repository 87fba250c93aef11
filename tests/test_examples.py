"""The manual's examples work, and its links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest

from tagmate.app import load_registry
from tagmate.config.policy import parse_policy
from tagmate.config.settings import load_settings
from tagmate.core.secrets import Redactor
from tests.fakes.slack import GENERAL

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("bench/**/*.md")]
OTHER_FILES = ("[project", "[hub]", "[limits]", "prices.toml", "oauth = ")


@pytest.mark.parametrize("folder", sorted(ROOT.glob("examples/channels/*")), ids=lambda p: p.name)
async def test_an_example_channel_answers_with_its_instructions(team, folder):
    shutil.copytree(folder, team.data_dir / "channels" / GENERAL)
    await team.start()  # Without the variables that they name, no server of theirs is asked.
    assert (await team.ask("hello")).text == "Done."
    assert (folder / "CHANNEL.md").read_text().strip() in team.prompt


def test_every_piece_of_tools_toml_in_the_manual_is_valid(tmp_path):
    registry = load_registry(load_settings(environ={"DATA_DIR": str(tmp_path)}), Redactor({}))
    pieces = [
        (piece, page.name)
        for page in PAGES
        for piece in re.findall(r"(?ms)^```toml\n(.*?)^```", page.read_text())
        if not any(sign in piece for sign in OTHER_FILES)
    ]
    assert len(pieces) > 15
    for piece, name in pieces:
        assert parse_policy(piece, name, registry.schemas)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_names_every_page():
    broken = []
    for page in PAGES:
        prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme]
