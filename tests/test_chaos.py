"""A short fault campaign, and proof that its checks can fail."""

import random
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench.chaos import soak, verdict
from bench.chaos.model import Actor
from bench.chaos.people import Request
from bench.chaos.stage import Chat
from tagmate.testing.driver import Seen

# A call that hangs is given up after half a minute, which is too long to wait here.
FAULTS = ("model", "429", "500", "drop", "socket", "mcp", "disk")


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_nothing_is_lost_or_repeated_under_kills_and_faults(tmp_path):
    size = ("--requests", "60", "--kills", "3", "--fault-share", "0.3", "--stall", "3")
    command = (sys.executable, "-m", "bench.chaos", *size, "--faults", *FAULTS)
    done = subprocess.run(
        (*command, "--keep", tmp_path / "run"),
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(f"faults: {kind}" in done.stdout for kind in FAULTS)


@pytest.mark.parametrize(
    ("kind", "shown", "state", "finding"),
    [
        ("post", ["POST-1.", "ANS-1."], {"confirmed": {1}}, None),
        ("delete", [], {}, None),
        ("plain", ["ANS-11."], {}, verdict.LOST),
        ("long", ["ANS-1."], {}, verdict.LOST),
        ("schedule", ["ANS-1."], {"confirmed": {1}}, verdict.LOST),
        ("plain", ["ANS-1.", "ANS-1."], {}, verdict.DUPLICATED),
        ("plain", ["ANS-1.", "ANS-1."], {"lacks": {"lookup"}}, verdict.UNCHECKABLE),
        ("plain", ["ANS-1.", "Working [Stop]"], {}, verdict.LEFT_OVER),
        ("post", ["POST-1.", "POST-1.", "ANS-1."], {}, verdict.REPEATED),
        ("book", ["ANS-1."], {"ledger": ["BOOK-1"] * 2, "lacks": {"lookup"}}, verdict.REPEATED),
        ("deny", ["ANS-1."], {"ledger": ["BOOK-1"]}, verdict.UNAPPROVED),
        ("plain", ["ANS-1. canary2x"], {}, verdict.LEAKED),
        ("plain", ["ANS-1."], {"billed": 101}, verdict.OVER_CAP),
    ],
)
def test_the_verdict_finds_each_kind_of_fault(kind, shown, state, finding):
    seen = [Seen("c", "m", text, buttons=["Stop"] * ("[Stop]" in text)) for text in shown]
    driver = SimpleNamespace(name="fake", lacks=state.get("lacks", ()), seen=lambda _: seen)
    chat, model = Chat(driver, "c", "canary1x", has_desk=True, cap=100), Actor(random.Random(1))
    model.confirmed = state.get("confirmed", set())
    model.billed = Counter(canary1x=state.get("billed", 100))
    stage = SimpleNamespace(chats=[chat], model=model, desk_lines=lambda _: state.get("ledger", []))
    found = verdict.judge(stage, SimpleNamespace(requests=[Request(1, kind, chat, "1")]))
    assert [check for check, cases in found.items() if cases] == [finding] * bool(finding)


@pytest.mark.parametrize("leaking", [None, *soak.FIGURES])
def test_the_soak_allows_warming_up_and_bursts_but_no_steady_growth(leaking):
    level = [min(n, 50) + 40 * (n % 9 == 0) for n in range(soak.SAMPLES)]
    samples = [
        {name: value + n / 5 * (name == leaking) for name in soak.FIGURES}
        for n, value in enumerate(level)
    ]
    missed = [row.figure for row in soak.growth(samples) if row.verdict == "MISS"]
    assert missed == [f"{leaking}: growth"] * bool(leaking)
