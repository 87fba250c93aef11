import asyncio
import os
import re
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.memory import changes, markdown
from tests.fakes.slack import GENERAL, RANDOM

WRITTEN = """\
# Channel Memory

Kept by hand since spring.

## Staging
* Owner: Zoë
* Deploy like this:
    1. tag it

    2. push it

## Production
<!-- ask before changing -->
1. Owner: Zoë

| Region | Size |
|---|---|
| eu | 3 |

```sh
# not a heading
make ship
```

## Empty so far
"""


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("MEMORY.md", WRITTEN.encode()),
        ("memory.md", WRITTEN.replace("\n", "\r\n").encode("utf-8-sig")),
    ],
)
async def test_an_existing_file_is_read_in_and_keeps_its_every_line(team, memory, name, saved):
    path = team.write(GENERAL, name, saved)
    standing = await memory.standing()
    assert "## Staging\n- Owner: Zoë\n" in standing and "## Production\n- Owner: Zoë\n" in standing
    assert len(memory.facts()) == 6
    assert path.read_text().startswith(WRITTEN)
    await memory.say("add We ship on Fridays.")
    await memory.say("correct 2 Owner: Ben")
    expected = WRITTEN.replace("spring.\n", "spring.\n- We ship on Fridays.\n")
    assert path.read_text().startswith(expected.replace("* Owner: Zoë", "- Owner: Ben"))


async def test_a_stale_editor_applies_its_own_changes_and_undoes_no_others(team, memory):
    for fact in ("Ana owns the billing service.", "Standup is at nine.", "We ship on Tuesday."):
        await memory.say(f"add {fact}")
    opened = memory.path().read_text()
    await memory.say("add The office is in Oslo.")
    await memory.say("correct 3 We ship on Friday.")
    edited = opened.replace("Ana", "Ben").replace("- Standup is at nine.\n", "") + "Lunch is free\n"
    memory.path().write_text(edited)
    assert "Lunch is free" in await memory.standing()
    kept = ["Ben owns the billing service.", "We ship on Friday.", "The office is in Oslo."]
    assert memory.facts() == [*kept, "Lunch is free"]
    assert "corrected by MEMORY.md" in await memory.say("history 1")
    await memory.say("undo")
    assert memory.facts()[:2] == ["Ana owns the billing service.", "Standup is at nine."]


async def test_a_file_that_is_emptied_deleted_or_replaced_loses_no_fact(team, memory):
    await memory.say("add Ana owns billing.")
    for fact in ("Lunch is free.", "Lunch is at noon."):
        await memory.say(f"add {fact}", channel=RANDOM)
    for spoil in (lambda p: p.write_text(""), Path.unlink, lambda p: p.write_text("# Memory\n")):
        spoil(memory.path())
        await memory.sync()
        assert "- Ana owns billing.\n" in memory.path().read_text()
    memory.path().write_text(memory.path(RANDOM).read_text())
    standing = await memory.standing()
    assert "Ana owns billing." in standing and "Lunch is free." in standing


async def test_an_unreadable_file_is_named_and_left_alone(team, memory):
    await memory.say("add Ana owns billing.")
    saved = "- Café at nine\n".encode("cp1252")
    memory.path().write_bytes(saved)
    await memory.say("add Lunch is free.")
    assert "MEMORY.md, line 1: not UTF-8" in await memory.say("")
    assert "Lunch is free." in await memory.standing()
    assert memory.path().read_bytes() == saved


async def test_a_write_through_a_descriptor_opened_before_the_swap_is_kept(team, memory):
    await memory.say("add Ana owns billing.")
    with memory.path().open("a") as slow:
        await changes.remember(await memory.scope(), "Lunch is free.")
        slow.write("- Written late\n")
    await team.until(lambda: "Written late" in memory.facts())
    assert len(memory.facts()) == 3


@pytest.mark.parametrize("atomically", [False, True])
async def test_edits_that_race_with_writes_lose_no_line(team, memory, atomically):
    await memory.say("add First of all.")
    path, scope, done, typed = memory.path(), await memory.scope(), threading.Event(), []

    def edit():
        while not done.wait(0.004) and len(typed) < 200:
            line = f"- hand{len(typed)}\n"
            if atomically:
                try:
                    text = path.read_text()
                except FileNotFoundError:
                    continue
                path.with_name("draft").write_text(text + line)
                os.replace(path.with_name("draft"), path)  # noqa: PTH105
            else:
                with path.open("a") as out:
                    out.write(line)
            typed.append(line[2:-1])

    editor = asyncio.create_task(asyncio.to_thread(edit))
    for n in range(12):
        await changes.remember(scope, f"agent{n}")
    done.set()
    await editor
    await memory.sync()
    wanted = sorted(["First of all.", *typed, *(f"agent{n}" for n in range(12))])
    assert typed and sorted(memory.facts()) == wanted
    await memory.sync()
    assert sorted(re.findall(r"(?m)^- (.*)", path.read_text())) == wanted


PIECES = ["- ", "* ", "1. ", "# ", "## ", "  ", "\t", "```", "|", "<!--", "-->", "---", "\n", "\n"]
PIECES += ["\n\n", "\u2028", "Memory", "ab", "Cd.", "é", "long words " * 6]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def said(text):
    return {markdown.identity(block) for block in markdown.parse(text) if block.text}


@settings(max_examples=400, derandomize=True, deadline=None)
@given(TEXTS, TEXTS, st.integers(0, 5))
def test_any_file_keeps_its_lines_and_reads_back_as_its_facts(text, new, dropped):
    blocks = markdown.parse(text)
    assert "\n".join(block.raw for block in blocks) == "\n".join(text.splitlines())
    facts = dict(enumerate((block for block in blocks if block.text), 1))
    owners = {markdown.identity(block): number for number, block in facts.items()}
    facts.pop(dropped, None)
    if markdown.tidy(new).strip("-*_=+# \t\n"):
        facts[2] = markdown.Block("", facts[2].topic if 2 in facts else "", markdown.tidy(new))
    shown = markdown.render(blocks, facts, owners)
    assert said(shown) == set(map(markdown.identity, facts.values()))


def test_a_pasted_heading_is_a_topic_and_no_fact():
    [fact] = (block for block in markdown.parse("##\xa0Deploys\n-\xa0On Tuesday") if block.text)
    assert (fact.topic, fact.text) == ("Deploys", "On Tuesday")
