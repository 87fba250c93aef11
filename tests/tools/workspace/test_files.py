import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.runtime.tool import PRIVATE, Output
from tagmate.tools.workspace.documents import Reader
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL, RANDOM
from tests.harness import API_KEY, QUICK
from tests.tools.using import holding, python, read, share, uploads, use, write

LONG = "".join(f"row {n} of the report\n" for n in range(2000))
NOTE = re.compile(r"\n\[Characters .*offset=(\d+)\)\.\]\Z")


def reporting(text=LONG, **more):
    def plugin(registry):
        @registry.tool(read_only=True)
        async def report(ctx):
            """Reports."""
            return Output(text, **more)

        @registry.tool(read_only=True)
        async def marks(ctx):
            """Tells what the conversation has read."""
            return str(sorted(ctx.transcript.marks))

    return plugin


def spilled(result):
    path, offset = re.search(r'read_file\(path="(.+?)", offset=(\d+)', result).groups()
    return path, int(offset)


async def test_a_file_is_written_listed_read_and_shared(team):
    await team.start()
    _, listing, page, _, missing = await use(
        team,
        write("notes/plan.md", "Größe"),
        ("list_files", {}),
        read("notes/plan.md"),
        share("notes/plan.md"),
        read("nope"),
    )
    assert (listing, page) == ("notes/plan.md (7 bytes)", "Größe") and "no file nope" in missing
    assert uploads(team, GENERAL) == {"plan.md": "Größe".encode()}
    assert await use(team, ("list_files", {}), channel=RANDOM) == ["There are no files."]


@pytest.mark.parametrize("trouble", ["refused", "too large"])
async def test_a_failed_upload_says_where_the_copy_is(team, trouble):
    await team.start(limits=QUICK | ({"file_bytes": 3} if trouble == "too large" else {}))
    if trouble == "refused":
        team.slack.fail("files.getUploadURLExternal", "file_uploads_disabled", times=None)
    await use(team, write("a.txt", "content"), share("a.txt"))
    [notice] = [r.text for r in team.slack.replies(GENERAL) if "couldn't upload" in r.text]
    assert (team.data_dir / re.search(r"at `(.+)`", notice)[1]).read_text() == "content"
    assert not uploads(team, GENERAL)


async def test_writing_past_the_disk_cap_is_refused(team):
    await team.start(TAGMATE_SANDBOX_DISK_MB=1)
    team.write(GENERAL, "workspace/big", b"x" * 1_040_000)
    refused, replaced = await use(team, write("a", "x" * 20_000), write("big", "x" * 20_000))
    assert "at most 1 MB" in refused and replaced.startswith("Wrote")


@pytest.mark.parametrize("start", ["", "%PDF-1.7 ", "\0"])
async def test_a_long_result_can_be_paged_to_its_end(team, start):
    await team.start([reporting(start + LONG.replace("\n", "\r\n") + API_KEY)])
    [result] = await use(team, ("report", {}))
    assert len(result) < 8000 and "row 1999 of" in result
    path, offset = spilled(result)
    whole = result[:offset]
    while offset:
        [page] = await use(team, read(path, offset))
        note = NOTE.search(page)
        whole, offset = whole + NOTE.sub("", page), note and int(note[1])
    assert LONG in whole and not holding(team, API_KEY)
    [elsewhere] = await use(team, read(path), channel=RANDOM)
    assert "There is no file" in elsewhere


async def test_a_spilled_result_goes_with_the_request_that_brought_it(team):
    await team.start([reporting()])
    team.model.script.append(Reply(calls=[("report", {})]))
    asked = await team.slack.mention(GENERAL, ALICE, "report")
    await team.idle()
    assert holding(team, "row 1000 of")
    await team.slack.delete(GENERAL, asked)
    await team.idle()
    assert not holding(team, "row 1000 of")


async def test_output_drawn_from_an_attachment_goes_with_it(team, kind):
    await team.start()
    thread = await team.say("data", files={"a.txt": LONG.encode()})
    await use(team, python("print(open('attachments/a.txt').read())"), thread=thread)
    assert len(holding(team, "row 1000 of")) == 2
    await team.slack.delete(GENERAL, thread)
    await team.idle()
    assert not holding(team, "row 1000 of")
    await team.ask("and now?", thread=thread)
    assert "row 1 of" not in team.prompt


async def test_private_data_stays_marked_through_a_file(team):
    await team.start([reporting("salaries", marks=[PRIVATE])])
    team.write(GENERAL, "workspace/before.txt", "harmless")
    await use(team, python("1"))
    await use(team, ("report", {}), write("copy.txt", "salaries"))
    assert (await use(team, read("before.txt"), ("marks", {})))[1] == "[]"
    assert (await use(team, read("copy.txt"), ("marks", {})))[1] == "['private']"
    assert (await use(team, python("1"), ("marks", {})))[1] == "['private']"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["a", "é", " ", "\n", "\r\n", "SECRET"]), min_size=1),
    st.integers(1, 20),
)
async def test_pages_add_up_and_split_no_secret(pieces, size):
    text = "".join(pieces)
    reader, offset, whole = Reader(lambda text: text.replace("SECRET", "#")), 0, ""
    while True:
        page = (await reader.page("a.txt", text.encode(), offset, size)).text
        whole += NOTE.sub("", page).removeprefix("(empty)")
        if not (note := NOTE.search(page)):
            break
        offset = int(note[1])
    assert whole.replace("#", "") == text.replace("\r\n", "\n").replace("SECRET", "")


async def test_output_is_dropped_if_its_attachment_was_deleted_meanwhile(team, kind):
    await team.start()
    root = team.data_dir / "channels" / GENERAL / "workspace"
    thread = await team.say("start")
    posted = await team.say("data", thread=thread, files={"a.txt": b"merger plans"})
    code = (
        "from pathlib import Path\nprint(Path('attachments/a.txt').read_text())\n"
        "Path('began').write_text('')\nwhile not Path('go').exists(): sum(range(100_000))"
    )
    team.model.script.append(Reply(calls=[python(code)]))
    await team.slack.mention(GENERAL, ALICE, "read it", thread=thread)
    await team.until((root / "began").exists)
    await team.slack.delete(GENERAL, posted)
    await team.until(lambda: not team.slack.unacked)
    (root / "go").touch()
    await team.idle()
    assert "Removed" in team.results[0] and "merger plans" not in team.prompt
