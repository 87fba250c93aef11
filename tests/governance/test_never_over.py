"""Whatever runs at once, is cancelled or is killed, the provider's bill stays within every cap."""

import asyncio
import json
import random
import shutil
import sys
from collections import Counter

import pytest
from sqlalchemy import select

from tagmate.config.budget import ALERT, Budget
from tagmate.core.chat import Channel, Person, Role
from tagmate.governance import ledger
from tagmate.store.channels import open_conversation, save_channel
from tagmate.store.database import Database
from tagmate.store.migrate import migrate
from tagmate.store.runs import add_run
from tagmate.store.schema import spend
from tests.governance import spending
from tests.governance.spending import Spender

KEYS = [key for key in Budget.model_fields if key != ALERT]
CAPS = [(installation, key) for installation in (False, True) for key in KEYS]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Two channels and two people, whose requests each have a sub-task."""

    def fill(tx):
        for name in ("C1", "C2"):
            channel = save_channel(tx, Channel("slack", "T", name))
            for person in (Person("U1", "", Role.MEMBER), Person("U2", "", Role.MEMBER)):
                where = channel, open_conversation(tx, channel, person.id)
                add_run(tx, *where, "task", person, parent_id=add_run(tx, *where, "ask", person))

    async def make():
        db = Database(path)
        await db.write(fill)
        await db.close()

    migrate(path := tmp_path_factory.mktemp("spending") / "tagmate.db")
    asyncio.run(make())
    return path


def sharing(installation, key):
    """The fields of a bill that a cap's account goes by."""
    if key.endswith("request"):
        return ["request"]
    return ["channel"] * (not installation) + ["person"] * ("person" in key)


def install(template, data_dir, dice, tight, size=1):
    """Every cap at once. The `tight` ones are low enough to be reached first."""
    shutil.copy(template, data_dir)
    limits = {}
    for cap in CAPS:
        share = 4 if "request" in sharing(*cap) else 2 ** len(sharing(*cap))
        tokens = size * dice.randrange(30_000, 40_000) // share * (1 if cap in tight else 3)
        limits[cap] = tokens if "tokens" in cap[1] else round(tokens * 8e-6, 4)
    for installation, folder in ((True, data_dir), (False, data_dir / "channels/default")):
        folder.mkdir(parents=True, exist_ok=True)
        lines = (f"{key} = {limits[installation, key]:.4f}" for key in KEYS)
        (folder / "BUDGET.md").write_text("\n".join(lines))
    return limits


def assert_within(data_dir, limits):
    bills = [json.loads(line) for line in (data_dir / "bills").read_text().splitlines()]
    for (installation, key), limit in limits.items():
        billed = Counter()
        for bill in bills:
            billed[tuple(bill[name] for name in sharing(installation, key))] += bill[
                key.split("_")[1]
            ]
        assert max(billed.values()) <= limit + 1e-9, (installation, key)
    return bills


async def assert_settled(db, bills):
    rows = await db.write(lambda tx: tx.all(select(spend)))
    assert not any(row.held or row.cost_held for row in rows)
    days = [row for row in rows if row.account.endswith(":all") and row.account.count("-") == 2]
    assert sum(row.used for row in days) >= sum(bill["tokens"] for bill in bills)


@pytest.fixture(autouse=True)
def midday(time_machine):
    time_machine.move_to(spending.MIDDAY)


@pytest.mark.parametrize("cap", CAPS, ids=lambda cap: "all-" * cap[0] + cap[1])
async def test_meters_that_share_a_database_never_pass_a_cap(template, tmp_path, cap):
    dice = random.Random(str(cap))
    limits = install(template, tmp_path, dice, [cap])
    doomed, *living = spenders = [Spender(tmp_path, f"{cap}{n}") for n in range(3)]
    lost = asyncio.gather(*(doomed.spend(100) for _ in range(3)))
    work = asyncio.gather(*(spender.spend(14) for spender in living for _ in range(3)))
    await asyncio.sleep(dice.random() / 30)
    doomed.dead = True
    lost.cancel()
    await asyncio.gather(lost, doomed.db.close(), return_exceptions=True)
    await living[0].db.write(ledger.settle_abandoned, [doomed.name])
    await work
    for spender in living * 2:  # Twice, since giving a hold back follows the write that took it.
        await spender.db.write(lambda tx: None)
    await assert_settled(living[0].db, assert_within(tmp_path, limits))
    assert any(cap in spender.refusals for spender in spenders)
    for spender in living:
        await spender.db.close()


async def test_processes_that_are_killed_in_mid_request_never_pass_a_cap(template, tmp_path):
    dice = random.Random(0)
    limits = install(template, tmp_path, dice, CAPS, size=12)
    db, bills = Database(tmp_path / "tagmate.db"), tmp_path / "bills"
    bills.touch()

    async def live_and_die(name, requests):
        command = sys.executable, spending.__file__, tmp_path, name
        child = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        try:
            assert await child.stdout.readline() == b"ready\n"
            for _ in range(50):
                if bills.read_text().count("\n") < requests:
                    await asyncio.sleep(0.02)
        finally:
            child.kill()
            await child.wait()
        await db.write(ledger.settle_abandoned, [name])

    await asyncio.gather(*map(live_and_die, "abc", (15, 60, 10_000)))
    await assert_settled(db, found := assert_within(tmp_path, limits))
    assert len(found) >= 15
    await db.close()
