import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.core.errors import ConfigError
from tagmate.recall import Hit, Search
from tagmate.skills.text import Content, parse, revised
from tests.fakes.slack import GENERAL, RANDOM
from tests.harness import API_KEY

PDF = "---\nname: pdf-forms\ndescription: Fill in PDF forms.\n---\nSee references/fields.md.\n"


async def test_a_skill_folder_is_shared_and_only_its_own_files_can_be_read(desk):
    write = desk.team.write
    home = write("default", "skills/pdf-forms/SKILL.md", PDF).parent
    write("default", "skills/pdf-forms/references/fields.md", "x" * 40_000 + "THE-END")
    write("default", "skills/pdf-forms/.env", "OUTSIDE")
    outside = write(RANDOM, "CHANNEL.md", "OUTSIDE")
    (home / "link.md").symlink_to(outside)
    (home / "linked").symlink_to(outside.parent)
    await desk.ask("fill this pdf form")
    assert "for open_skill: references/fields.md" in desk.prompt and "link" not in desk.prompt
    assert await desk.open(name="pdf-forms", file="references/fields.md", page=2) == "THE-END"
    up = f"../../../{RANDOM}/CHANNEL.md"
    for file in (".env", "link.md", "linked/CHANNEL.md", up, str(outside), "a\0", "references"):
        assert "has no file" in await desk.open(name="pdf-forms", file=file)
    assert "shared by all channels" in await desk.ask("skills delete pdf-forms")

    own = write(GENERAL, "skills/PDF Forms.md", "Use the portal.")
    assert "Use the portal." in await desk.open(name="pdf-forms")
    own.unlink()
    assert "See references" in await desk.open(name="pdf-forms")


async def test_broken_files_are_named_and_harm_nothing(desk):
    good = desk.write("release", "Ship a release.", "STEP-A")
    broken = {
        "yaml.md": ("---\ndescription: a: b\ntags: [a\nb: {\n---\nx", "yaml.md, line 4"),
        "open.md": ("---\nname: x\nbody", "no closing"),
        "typo.md": ("---\nstatus: drafty\n---\nx", "'drafty'"),
        "latin.md": (b"caf\xe9", "not UTF-8"),
        "empty.md": ("", "no instructions"),
        "deep.md": ("---\na: " + "[" * 600 + "\n---\nx", "deep.md"),
        "big.md": ("x" * 300_000, "larger than"),
        "twice.md": ("x", "twice.md"),
        "twice/SKILL.md": ("x", "same name"),
    }
    for name, (text, _) in broken.items():
        desk.team.write(GENERAL, f"skills/{name}", text)
    os.mkfifo(good.with_name("pipe.md"))
    good.with_name("gone.md").symlink_to("nowhere")
    await desk.ask("ship the release")
    assert "STEP-A" in desk.prompt
    listed = await desk.ask("skills")
    assert [cause for _, cause in broken.values() if cause not in listed] == []
    assert "pipe.md is no file" in listed and "gone.md can't be read" in listed


async def test_many_skills_keep_the_prompt_small_and_can_be_searched(desk):
    await desk.ask("hello")
    bare = len(desk.prompt)
    for n in range(300):
        desk.write(f"procedure-{n}", f"Handle the case of widget{n} in full.", "Steps. " * 200)
    await desk.ask("hello")
    assert len(desk.prompt) - bare < 1700 and " more" in desk.prompt
    assert "procedure-299: " in await desk.open(name="widget299")


async def test_the_cli_manages_skills_beside_the_server(desk):
    file = desk.write("release", "Ship a release.", f"STEP-A with {API_KEY}", status="draft")
    await desk.ask("hello")

    async def cli(*args):
        status, out, err = await desk.team.cli("skills", *args, "-c", GENERAL)
        assert API_KEY not in out
        return status, out + err

    assert await cli("list") == (0, "release\tdraft, the team's own\tShip a release.\n")
    assert (await cli("approve", "release"))[0] == 0
    await desk.ask("ship the release")
    assert "STEP-A with [redacted]" in desk.prompt and API_KEY in file.read_text()
    assert await cli("show", "nope") == (1, "No skill here is called `nope`.\n")
    assert API_KEY not in str(desk.team.rows("SELECT * FROM skill_versions"))


async def test_delete_can_be_undone_and_undo_never_loses_an_edit(desk):
    file = desk.team.write(GENERAL, "skills/pdf-forms/SKILL.md", PDF)
    await desk.ask("skills delete pdf-forms")
    assert not file.exists()
    await desk.ask("skills undo pdf-forms")
    assert file.read_text() == PDF
    await desk.ask("skills archive pdf-forms")
    file.write_text(file.read_text() + "BY-HAND")
    assert "would lose that edit" in await desk.ask("skills undo pdf-forms")
    assert "Restored" in await desk.ask("skills restore pdf-forms")


@pytest.mark.parametrize(
    "head",
    [
        "description: Use when: #ops asks\nstatus: draft",
        'Description: "Use when: #ops asks"\n\nSTATUS: Draft # for now',
        "description: >\n  Use when:\n  #ops asks\nstatus: 'draft'\nmetadata:\n  status: x",
        "description: Use when:\n    #ops asks\nstatus : draft",
    ],
)
def test_front_matter_as_people_write_it(head):
    text = f"\n--- \n{head}\n---\n\nBody\n"
    fields, content = parse(text, "f")
    assert (fields["status"], content) == ("draft", Content("Use when: #ops asks", "Body"))
    fields, again = parse(revised(text, status="active"), "f")
    assert (fields["status"], again) == ("active", content)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(st.sampled_from([*"-:#\"'[]{}&*!|>\\ \n\t\x85é0a", "---\n", "status: ", "? "])))
def test_any_text_is_a_skill_or_a_named_error(pieces):
    try:
        parse(f"---\n{''.join(pieces)}\n---\nBody", "the-file")
    except ConfigError as error:
        assert "the-file" in str(error)
    description = " ".join("".join(pieces).split()) or "x"
    content = Content(description, "Body\n---\nstatus: stale")
    assert parse(revised("", content, status="draft"), "f") == (
        {"description": description, "status": "draft"},
        content,
    )


async def test_a_skill_close_in_meaning_loads_without_a_word_in_common(desk, monkeypatch):
    desk.write("refund", "Return a payment.", "STEP-A")
    desk.write("invoice", "Bill a client.", "STEP-B")
    await desk.ask("reimburse them")
    assert "STEP-A" not in desk.prompt

    async def rank(self, channel_id, kind, text, limit):
        cosines = {"refund": 0.55, "invoice": 0.38}
        return [Hit(kind, name, "", "", 0, c, similarity=c) for name, c in cosines.items()]

    monkeypatch.setattr(Search, "rank", rank)
    await desk.ask("reimburse them")
    assert "STEP-A" in desk.prompt and "STEP-B" not in desk.prompt
