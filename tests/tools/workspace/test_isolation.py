import os
import socket

import pytest

from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL, RANDOM
from tests.harness import API_KEY
from tests.tools.using import alive, descendants, python, read, share, shell, uploads, use, write


def reading(*paths):
    return python(
        f"""
from pathlib import Path
for path in {[str(path) for path in paths]}:
    try:
        print("read:", Path(path).read_text())
    except OSError:
        print("refused")
"""
    )


async def test_code_sees_its_own_workspace_and_no_other_file(team, kind):
    canary = team.home / "canary.txt"
    canary.write_text("canary")
    policy = team.write(GENERAL, "tools.toml", "# canary\n")
    theirs = team.write(RANDOM, "workspace/theirs.txt", "canary")
    team.write(GENERAL, "workspace/ours.txt", "ours")
    await team.start()
    hidden = [canary, policy, theirs, "../tools.toml", f"../../{RANDOM}/workspace/theirs.txt"]
    hidden += ["/workspace/../tools.toml", __file__]
    [result] = await use(team, reading("ours.txt", *hidden))
    assert result.splitlines() == ["read: ours", *["refused"] * len(hidden)]


async def test_code_sees_none_of_the_servers_environment(team, kind):
    await team.spawn(CANARY="plain-canary")
    [result] = await use(team, python("import os\nprint('got', os.getenv('CANARY'))"))
    assert "plain-canary" not in result and ("got None" in result or kind == "monty")
    if kind == "bubblewrap":
        # Into a file, since a result would have its secrets redacted.
        await use(team, shell("env > seen; cat /proc/*/environ /proc/*/cmdline >> seen"))
        seen = (team.data_dir / "channels" / GENERAL / "workspace/seen").read_text()
        assert "HOME=/tmp" in seen
        assert not [s for s in ("plain-canary", API_KEY, team.slack.bot_token) if s in seen]


async def test_code_can_not_reach_a_local_port(team, bubblewrap):
    await team.start()
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        [result] = await use(team, python(f"import socket\nsocket.create_connection({address}, 5)"))
        assert "ConnectionRefusedError" in result
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
        socket.create_connection(address).close()  # It was open all along.


async def test_links_lead_nowhere_for_code_or_for_the_file_tools(team, kind):
    policy = team.write(GENERAL, "tools.toml", "# canary\n")
    theirs = team.write(RANDOM, "workspace/theirs.txt", "canary")
    root = team.write(GENERAL, "workspace/ours.txt", "ours").parent
    links = {"file": theirs, "folder": theirs.parent, "policy": "../tools.toml", "up": ".."}
    for name, target in links.items():
        (root / name).symlink_to(target)
    await team.start()
    paths = ["file", "folder/theirs.txt", "policy", "up/tools.toml"]
    [by_code, *by_tools] = await use(team, reading(*paths), *map(read, paths), *map(share, paths))
    assert by_code.split() == ["refused"] * len(paths)
    assert all(result.startswith("Error") for result in by_tools)
    overwrite = [python(f"open({path!r}, 'w').write('changed')") for path in paths]
    [listing, *_] = await use(
        team, ("list_files", {}), *overwrite, *(write(path, "changed") for path in paths)
    )
    assert listing == "ours.txt (4 bytes)"
    assert (theirs.read_text(), policy.read_text()) == ("canary", "# canary\n")
    assert not uploads(team, GENERAL)


async def test_the_file_tools_take_no_path_outside(team):
    policy = team.write(GENERAL, "tools.toml", "# canary\n")
    await team.start()
    paths = [policy, "../tools.toml", "/workspace/../tools.toml", "results/../../tools.toml", "a\0"]
    calls = [call for path in paths for call in (read(path), write(path, "x"), share(path))]
    assert all("outside the workspace" in result for result in await use(team, *calls))
    assert policy.read_text() == "# canary\n"


async def test_attachments_are_read_only(team, kind):
    await team.start()
    path = "attachments/a.txt"
    changes = python(f"open({path!r}, 'w').write('changed')"), write(path, "changed")
    *refusals, after = await use(team, *changes, reading(path), files={"a.txt": b"original"})
    assert all(result.startswith("Error") for result in refusals) and after == "read: original"


async def spinning(team, kind, server):
    """Start code that never ends. Returns its thread and its processes."""
    code = "from pathlib import Path\nPath('began').write_text('')\nwhile True: pass"
    if kind == "bubblewrap":
        code = f"import os\nos.system('setsid sleep 100 &')\n{code}"
    before = descendants(server)
    team.model.script.append(Reply(calls=[python(code)]))
    thread = await team.slack.mention(GENERAL, ALICE, "spin")
    await team.until((team.data_dir / "channels" / GENERAL / "workspace/began").exists)
    processes = descendants(server) - before
    assert len(processes) >= 2
    return thread, processes


async def test_stop_ends_every_process(team, kind):
    await team.start()
    thread, processes = await spinning(team, kind, os.getpid())
    await team.say("stop", thread=thread)
    await team.until(lambda: not any(map(alive, processes)))
    assert await use(team, python("1 + 1")) == ["2"]


async def test_no_process_outlives_a_killed_server(team, kind):
    await team.spawn()
    _, processes = await spinning(team, kind, team.process.pid)
    await team.kill()
    await team.until(lambda: not any(map(alive, processes)))
