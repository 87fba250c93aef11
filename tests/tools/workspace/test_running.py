import os
import sys

import pytest

from tagmate.config.settings import load_settings
from tagmate.core.errors import ConfigError
from tagmate.tools.workspace.limits import load_limits
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL
from tests.tools.using import (
    alive,
    descendants,
    held_for_a_member,
    python,
    read,
    share,
    shell,
    uploads,
    use,
)

SALES = b"region,amount\nNorth,120\nSouth,80\nNorth,35\n"
ANALYSIS = """
import pandas as pd, matplotlib.pyplot as plt
totals = pd.read_csv("attachments/sales.csv").groupby("region").amount.sum()
totals.plot.bar()
plt.savefig("sales.png")
plt.show()
totals.to_dict()
"""


async def test_a_csv_is_analysed_and_its_chart_posted_once(team, bubblewrap):
    pytest.importorskip("matplotlib", reason="needs the data extra")
    await team.start()
    team.model.script += [Reply(calls=[python(ANALYSIS)]), Reply(calls=[share("sales.png")])]
    team.model.respond = lambda _: f"Totals: {team.results[0].splitlines()[0]}"
    thread = await team.slack.mention(GENERAL, ALICE, "chart this", files={"sales.csv": SALES})
    await team.idle()
    assert "attachments/sales.csv" in team.prompt and "South,80" in team.prompt
    replies = team.slack.replies(GENERAL, thread)
    assert "Totals: {'North': 155, 'South': 80}" in [reply.text for reply in replies]
    [chart] = [reply.files["sales.png"] for reply in replies if reply.files]
    [kept] = (team.data_dir / "channels" / GENERAL / "artifacts").glob("*/sales.png")
    assert chart.startswith(b"\x89PNG") and kept.read_bytes() == chart


async def test_a_chart_is_not_posted_where_sharing_needs_approval(team, bubblewrap):
    pytest.importorskip("matplotlib", reason="needs the data extra")
    team.write(GENERAL, "tools.toml", '[tools]\nshare_file = "ask"\n')
    await team.start()
    [result] = await use(team, python("import matplotlib.pyplot as p\np.plot([1, 2])\np.show()"))
    assert "nobody sees them" in result and "chart-1.png" in result
    assert not uploads(team, GENERAL)


async def test_files_last_and_variables_do_not(team, kind):
    await team.start()
    first = "from pathlib import Path\nx = 6\nPath('n.txt').write_text('7')\nprint('hi')\nx * 7"
    made, again, gone, page = await use(
        team, python(first), python("open('n.txt').read()"), python("x"), read("/workspace/n.txt")
    )
    assert made.startswith("hi\n42\n") and "n.txt (1 bytes)" in made
    assert (again, page) == ("'7'", "7")
    assert gone.startswith("Error") and "NameError" in gone
    assert ("run_shell" in team.offered) == (kind == "bubblewrap")
    assert ("Monty" in str(team.model.requests[-1]["tools"])) == (kind == "monty")


async def test_the_shell_is_for_members(team, bubblewrap):
    await team.start()
    await held_for_a_member(team, shell("true"))


async def test_the_shell(team, bubblewrap):
    others = descendants(os.getpid())  # Such as a server that other tests share.
    await team.start()
    piped, failed, odd, left = await use(
        team,
        shell("yes | head -2; echo b a | awk '{print $2}'; python -c 'import numpy; print(1)'"),
        shell("echo oops >&2; exit 3"),
        shell(r"printf '\xff'; echo > $'bad\xff'"),
        shell("sleep 100 & echo started"),
    )
    assert piped == "y\ny\na\n1" and failed == "Error: oops\n[Exit status 3.]"
    assert odd.startswith("\ufffd") and "bad" in odd
    assert left == "started"
    await team.until(lambda: not any(map(alive, descendants(os.getpid()) - others)))


async def test_time_is_capped(team, kind):
    await team.start(TAGMATE_SANDBOX_SECONDS=0.5)
    [result] = await use(team, python("while True: pass"))
    assert "took more than 0.5 seconds" in result


async def test_memory_output_and_disk_are_capped(team, kind):
    old = team.write(GENERAL, "workspace/old.txt", "kept")
    caps = {"MEMORY_MB": 100, "DISK_MB": 5, "FILE_MB": 8, "FILES": 50}
    await team.start(**{f"TAGMATE_SANDBOX_{name}": cap for name, cap in caps.items()})
    writing = "from pathlib import Path\nfor n in range({}): Path(f'f{{n}}').write_text('x' * {})"
    memory, output, size, count = await use(
        team,
        python("size = 300_000_000\nlen('x' * size)"),
        python("while True: print('x' * 1000)"),
        python(writing.format(7, 1_000_000)),
        python(writing.format(60, 1)),
    )
    assert "MemoryError" in memory and "printed more than 1,000,000 bytes" in output
    assert "at most 5 MB" in size and "at most 50 files" in count
    assert [path for path in old.parent.iterdir() if path.is_file()] == [old]


async def test_caps_hold_for_all_processes_together(team, bubblewrap):
    caps = {"MEMORY_MB": 100, "PROCESSES": 10, "DISK_MB": 5, "TMP_MB": 2, "FILE_MB": 4}
    await team.start(**{f"TAGMATE_SANDBOX_{name}": cap for name, cap in caps.items()})
    hog = "python -c 'import time; x = b\"x\" * 50_000_000; time.sleep(60)'"
    unnamed = "import tempfile, time\nheld = [tempfile.TemporaryFile(dir='.') for _ in 'ab']\n"
    processes, memory, scratch, held, one = await use(
        team,
        shell("for n in $(seq 14); do sleep 60 & done; wait"),
        shell(f"for n in 1 2 3; do {hog} & done; wait"),
        shell("head -c 3000000 /dev/zero > /tmp/big"),
        python(f"{unnamed}for f in held: f.write(b'x' * 3_500_000)\ntime.sleep(60)"),
        python("open('big', 'wb').write(b'x' * 9_000_000)"),
    )
    assert "more than 10 processes" in processes and "more than 100 MB of memory" in memory
    assert "No space left" in scratch and "at most 5 MB" in held and "File too large" in one


async def test_a_workspace_over_its_cap_can_be_cleared(team, bubblewrap):
    big = team.write(GENERAL, "workspace/big", b"x" * 2_000_000)
    await team.start(TAGMATE_SANDBOX_DISK_MB=1)
    looked, removed = await use(team, shell("wc -c big"), shell("rm big && echo gone"))
    assert "2000000 big" in looked and removed == "gone" and not big.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is tried only on Linux")
async def test_monty_stands_in_where_bubblewrap_is_refused(team, monkeypatch):
    refusing = team.home / "bwrap"
    refusing.write_text("#!/bin/sh\necho 'bwrap: No permissions to create a namespace'\nexit 1\n")
    refusing.chmod(0o755)
    monkeypatch.setenv("PATH", str(team.home))
    await team.start()
    answer, no_shell = await use(team, python("6 * 7"), shell("true"))
    assert answer == "42" and "No tool called run_shell" in no_shell
    [doctor] = [d for d in team.app.services.registry.doctor if "workspace" in d.__module__]
    [check] = await doctor()
    assert "Monty" in str(check) and "No permissions" in str(check)


async def test_with_no_sandbox_no_code_runs(team):
    await team.start(TAGMATE_SANDBOX_KIND="Off")
    [result] = await use(team, python("1"))
    assert "No tool called run_python" in result and "run_python" not in team.offered


def test_a_bad_cap_is_named(tmp_path):
    settings = load_settings(environ={"DATA_DIR": str(tmp_path), "TAGMATE_SANDBOX_DISK_MB": "1G"})
    with pytest.raises(ConfigError, match="TAGMATE_SANDBOX_DISK_MB"):
        load_limits(settings)


async def test_a_rule_for_python_holds_for_the_shell_unless_it_has_its_own(team, bubblewrap):
    await team.start()
    team.write("default", "tools.toml", '[tools]\nrun_python = "deny"')
    assert "not allowed" in (await use(team, shell("python -c 1")))[0]
    assert "run_shell" not in team.offered
    team.write(GENERAL, "tools.toml", '[tools]\nrun_shell = "allow"')
    assert await use(team, shell("echo 1")) == ["1"]
