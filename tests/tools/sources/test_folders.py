import json
import os
import re
import threading

import pytest

from tagmate.tools.sources import indexing
from tagmate.tools.sources.definitions import Source, SourceError
from tagmate.tools.sources.library import Library
from tagmate.tools.sources.survey import check_all, open_tree
from tests.fakes.slack import GENERAL, RANDOM, SHARED


async def test_a_folder_is_indexed_unasked_and_found_with_its_place(team, shelf):
    shelf.give()
    await team.start()
    await shelf.list("")
    await team.until(lambda: "sixteen" in shelf.indexed)
    found = await shelf.search("parental leave")
    assert "docs/leave.md:1 Leave" in found and "sixteen weeks" in found
    assert "5\tParental leave is sixteen weeks." in (await shelf.read("docs/leave.md:1"))[0]


@pytest.mark.parametrize("tool", ["search_channel_history", "read_source", "list_source"])
async def test_results_are_marked_private(team, shelf, tool):
    marks = set()

    def plugin(registry):
        @registry.result_filter
        async def note(ctx, tool, output):
            marks.update(output.marks)
            return output

    shelf.give()
    await team.start(plugins=[plugin])
    await shelf.sync()
    arguments = {"read_source": {"path": "docs/leave.md"}, "list_source": {"path": "docs"}}
    await shelf.calls((tool, arguments.get(tool, {"query": "parental"})))
    assert marks == {"private"}


async def test_no_tool_takes_a_source_to_another_channel(team, shelf):
    shelf.give()
    await team.start()
    await shelf.sync()
    attempts = [
        ("search_channel_history", {"query": "parental leave"}),
        ("search_channel_history", {"around": "docs/leave.md#0"}),
        *(
            (tool, {"path": path})
            for tool in ("read_source", "list_source", "read_file")
            for path in ("docs/leave.md", "docs/../handbook/leave.md", f"{shelf.root}/leave.md")
        ),
    ]
    await shelf.calls(*attempts, channel=RANDOM)
    assert "sixteen" not in team.prompt and "Sources here" not in team.prompt
    assert not {"read_source", "list_source"} & set(team.offered)

    (other := team.home / "other").mkdir()
    (other / "leave.md").write_text("Parental leave is nine weeks.")
    shelf.give(f'path = "{other}"', RANDOM)  # The same name, for another folder.
    await shelf.sync(RANDOM)
    await shelf.calls(*attempts, channel=RANDOM)
    assert "nine weeks" in team.prompt and "sixteen" not in team.prompt
    assert "nine" not in await shelf.search("parental leave")


async def test_the_default_gives_a_source_to_all_but_shared_channels(team, shelf):
    shelf.give(folder="default")
    await team.start()
    for channel in (RANDOM, SHARED):
        await shelf.sync(channel)
    assert "sixteen" in await shelf.search("parental", RANDOM)
    assert len(team.rows("SELECT DISTINCT channel_id FROM source_files")) == 1


CHANGES = {
    "taken out": lambda shelf: shelf.team.write(GENERAL, "tools.toml", ""),
    "moved": lambda shelf: shelf.give(f'path = "{shelf.write("sub/a.md", "a").parent}"'),
    "deleted": lambda shelf: (shelf.root / "leave.md").unlink(),
    "rewritten": lambda shelf: shelf.write("leave.md", "Ask the people team."),
    "ignored by git": lambda shelf: shelf.write(".gitignore", "*.md\r\n"),
    "ignored by us": lambda shelf: shelf.give(f'path = "{shelf.root}"\nignore = ["leave.*"]'),
    "unmounted": lambda shelf: shelf.root.rename(shelf.root.with_name("gone")),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_what_has_gone_is_not_found_even_before_the_next_sync(
    team, shelf, change, monkeypatch
):
    monkeypatch.setattr(Library, "want", lambda *_, **__: None)
    shelf.give()
    await team.start()
    await shelf.sync()
    assert "sixteen" in await shelf.search("parental")
    CHANGES[change](shelf)
    assert "sixteen" not in await shelf.search("parental")
    assert "sixteen" in shelf.indexed
    await shelf.sync()
    assert "sixteen" not in shelf.indexed


async def test_the_server_clears_a_source_that_was_taken_out(team, shelf):
    shelf.give()
    await team.start()
    await shelf.sync()
    await team.stop()
    team.write(GENERAL, "tools.toml", "")
    await team.start()
    await team.until(lambda: not shelf.indexed and not team.rows("SELECT 1 FROM source_files"))


async def test_nothing_hidden_is_indexed_listed_or_read(team, shelf):
    (outside := team.home / "outside").mkdir()
    (outside / "pay.md").write_text("CANARY")
    hidden = [".env", "a/.ENV.prod", "id_rsa", "tls.key.bak", "secrets.yaml", "a/b.log", ".git/x"]
    for path in hidden:
        shelf.write(path, "CANARY")
    shelf.write(".gitignore", "*.log\n")
    shelf.write("setup.md", "Log in with\n\npassword: CANARY-77\n")
    (shelf.root / "link").symlink_to(outside)
    (shelf.root / "pay.md").symlink_to(outside / "pay.md")
    os.mkfifo(shelf.root / "pipe")
    shelf.give()
    await team.start()
    await shelf.sync()
    assert "CANARY" not in shelf.indexed and "Log in with" in shelf.indexed
    paths = [*hidden, "link/pay.md", "pay.md", "pipe", "../outside/pay.md", "a\0", "a/../.env"]
    for result in await shelf.read(*(f"docs/{path}" for path in paths)):
        assert "no such path" in result
    top, inner, link = await shelf.list("docs", "docs/a", "docs/link")
    assert re.findall(r"docs/(\S+)", top) == [".gitignore", "a/", "leave.md", "setup.md"]
    assert inner == "Nothing is there." and "no such path" in link


async def test_data_dir_is_out_of_reach(team, shelf):
    team.write(RANDOM, "CHANNEL.md", "CANARY")
    shelf.give(f'path = "{team.home}"')
    await team.start()
    await shelf.sync()
    assert "sixteen" in shelf.indexed and "CANARY" not in shelf.indexed
    assert "no such path" in (await shelf.read(f"docs/data/channels/{RANDOM}/CHANNEL.md"))[0]
    (team.home / "door").symlink_to(team.data_dir / "channels" / RANDOM)
    shelf.give(f'path = "{team.home}/door"')
    assert "inside DATA_DIR" in (await shelf.read("docs/CHANNEL.md"))[0]
    assert [check.status for check in await check_all(team.app.services.registry)] == ["fail"]


async def test_a_folder_swapped_for_a_link_is_never_followed(team, shelf):
    await team.start()
    (outside := team.home / "outside").mkdir()
    (outside / "a.md").write_text("CANARY")
    real, link, spot = shelf.write("real/a.md", "fine").parent, shelf.root / "l", shelf.root / "s"
    link.symlink_to(outside)
    tree = open_tree(Source(name="docs", path=str(shelf.root)), team.app.services.registry)
    stop, seen = threading.Event(), []

    def swap():
        while not stop.is_set():
            for path in (real, link):
                path.rename(spot)
                spot.rename(path)

    (swapper := threading.Thread(target=swap)).start()
    try:
        while len(seen) < 20:
            try:
                seen.append(tree.read("s/a.md", exact=False).text)
            except SourceError:
                continue
    finally:
        stop.set()
        swapper.join()
    assert set(seen) == {"fine"}


async def test_only_what_changed_is_indexed_again(team, shelf, monkeypatch):
    monkeypatch.setattr(Library, "want", lambda *_, **__: None)
    shelf.write("long.md", "".join(f"# Part {n}\n\nAbout topic {n}.\n\n" for n in range(60)))
    shelf.write("logo.png", b"\x89PNG\0")
    shelf.write("dump.sql", "x" * (3 << 20))
    shelf.give()
    await team.start()
    first = await shelf.sync()
    assert (first.files, first.changed, first.too_large) == (2, 2, 1)
    before = team.rows("SELECT id FROM recall_documents")
    assert (await shelf.sync()).changed == 0
    shelf.write("long.md", "".join(f"# Part {n}\n\nAbout topic {n}.\n\n" for n in range(30)))
    assert (await shelf.sync()).changed == 1
    after = team.rows("SELECT id FROM recall_documents")
    assert len(after) == 31 and all(row in before for row in after)
    assert "over the limit of 2 MB" in (await shelf.read("docs/dump.sql"))[0]

    for limit, value in (("MAX_FILES", 1), ("MAX_BYTES", 100)):
        with monkeypatch.context() as patch:
            patch.setattr(indexing, limit, value)
            report = await shelf.sync()
            assert report.files == 1 and "not indexed" in report.problems[0]
            assert "topic" not in shelf.indexed


async def test_paging_gives_a_long_file_whole(team, shelf):
    lines = [f"line {n}" for n in range(500)] + ["wide " * 5000, "end"]
    shelf.write("long.txt", "\ufeff" + "\r\n".join(lines))
    shelf.give()
    await team.start()
    read, where = {}, {"line": 1}
    while where:
        [page] = await shelf.calls(("read_source", {"path": "Docs/long.txt", **where}))
        for number, text in re.findall(r"(?m)^(\d+)\t(.*)", page):
            read[number] = read.get(number, "") + text
        where = dict(re.findall(r"(line|column)=(\d+)", page))
    assert list(read.values()) == lines

    names = [shelf.write(f"many/{n:03}-{'x' * 40}", "").name for n in range(300)]
    listed, start = [], [1]
    while start:
        [page] = await shelf.calls(("list_source", {"path": "docs/many", "start": start[0]}))
        listed += re.findall(r"docs/many/(\S+)", page)
        start = re.findall(r"start=(\d+)", page)
    assert listed == names


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ('path = "docs"', "must be absolute"),
        ('path = "/a"\ngit = "https://localhost/a"', "exactly one"),
        ('git = "https://localhost/a"\nbranch = "--upload-pack=x"', "line 4"),
        ('path = "/a"\nignored = ["b"]', "not a known setting"),
    ],
)
async def test_a_bad_entry_is_named(team, shelf, entry, said):
    shelf.give(entry)
    await team.start()
    assert said in (await team.ask("hello")).text


async def test_the_command_indexes_and_lists(team, shelf):
    shelf.give(folder="local-general")
    status, out, _ = await team.cli("sources", "sync")
    assert (status, out) == (0, "local-general\tdocs\t1 files, 1 read, 0 removed\n")
    assert (await team.cli("sources"))[1] == "local-general\tdocs\tfolder\t1 files\n"
    _, out, _ = await team.cli("search", "--channel", "local-general", "--json", "parental")
    assert "sixteen" in json.loads(out)[0]["text"]


async def test_doctor_names_the_path_and_where_a_variable_is_set(team, shelf):
    shelf.give(f'path = "{team.home}/gone"')
    await team.start()
    registry = team.app.services.registry
    [check] = await check_all(registry)
    assert "can't be read" in check.detail and f"{team.home}/gone" in check.detail
    assert str(team.home) not in (await shelf.read("docs/leave.md"))[0]
    shelf.give('path = "${HANDBOOK_FOLDER}"')
    [check] = await check_all(registry)
    assert "HANDBOOK_FOLDER is not set" in check.detail
    assert check.fix.startswith(f"Set it in {registry.settings.env_file}")
