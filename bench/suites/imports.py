"""`tagmate import`, without vectors, on made-up exports of each chat platform."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import accumulate, groupby
from pathlib import Path

from bench.report import Row, Target

START = 1_600_000_000
CHANNELS = 40
PEOPLE = 200


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--import-messages", type=int, default=200_000, metavar="N")


def run(options: argparse.Namespace) -> list[Row]:
    rows, count = [], options.import_messages
    for source, write in {"slack": _slack, "telegram": _telegram, "discord": _discord}.items():
        with tempfile.TemporaryDirectory() as home:
            seconds, mib = _import(source, write(Path(home), count), Path(home), count)
        rate = Target(10_000, at_least=True)
        rows.append(Row(f"import {source}: speed", count / seconds, "messages/CPU s", rate))
        rows.append(Row(f"import {source}: peak memory", mib, "MiB", Target(500)))
    return rows


def _import(source: str, export: Path, home: Path, count: int) -> tuple[float, float]:
    command = [sys.executable, "-m", "tagmate", "import", source, str(export), "--no-vectors"]
    env = {"HOME": str(home), "DATA_DIR": str(home / "data")}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    if status or f"Imported {count:,} new" not in output:
        raise RuntimeError(f"The {source} import failed: {output}")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def _talk(count: int) -> Iterator[tuple[int, int, str]]:
    """(number, speaker, text), with words as unevenly used as in real talk."""
    rng = random.Random(count)
    words = ["".join(rng.choices("etaoinshrdlucm", k=rng.randint(2, 9))) for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for n in range(1, count + 1):
        text = " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(3, 30)))
        yield n, rng.randrange(1, PEOPLE), text


def _slack(home: Path, count: int) -> Path:
    """A fifth is in one channel, and a day has 25 messages."""

    def file(line: tuple[int, int, str]) -> str:
        day = line[0] // 25
        date = datetime.fromtimestamp(START + day * 3600 * 24, UTC).date()
        return f"c{day % CHANNELS if day % 5 else 0}/{date}.json"

    def entry(n: int, speaker: int, text: str) -> dict[str, object]:
        section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
        times = {"ts": f"{START + n * 60}.000100", "thread_ts": f"{START + n // 3 * 180}.000100"}
        blocks = [{"type": "rich_text", "elements": [section]}]
        return {"type": "message", "user": f"U{speaker}", "text": text, "blocks": blocks, **times}

    with zipfile.ZipFile(path := home / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, sign, size in (("users", "U", PEOPLE), ("channels", "C", CHANNELS)):
            listed = [{"id": f"{sign}{n}", "name": f"{sign.lower()}{n}"} for n in range(size)]
            archive.writestr(f"{name}.json", json.dumps(listed))
        for name, lines in groupby(_talk(count), file):
            archive.writestr(name, json.dumps([entry(*line) for line in lines]))
    return path


def _telegram(home: Path, count: int) -> Path:
    entries = (
        {"id": n, "type": "message", "date_unixtime": str(START + n * 60), "text": text}
        | {"from": f"Person {speaker}", "from_id": f"user{speaker}"}
        | {"text_entities": [{"type": "plain", "text": text}]}
        for n, speaker, text in _talk(count)
    )
    return _one_file(home, {"name": "Chat", "type": "private_supergroup", "id": 1}, entries)


def _discord(home: Path, count: int) -> Path:
    entries = (
        {"id": str(n), "type": "Default", "content": text, "attachments": [], "embeds": []}
        | {"timestamp": datetime.fromtimestamp(START + n * 60, UTC).isoformat()}
        | {"author": {"id": str(speaker), "name": f"person{speaker}", "isBot": False}}
        for n, speaker, text in _talk(count)
    )
    return _one_file(home, {"guild": {"id": "1"}, "channel": {"id": "2", "name": "chat"}}, entries)


def _one_file(home: Path, head: object, entries: Iterator[object]) -> Path:
    with (path := home / "result.json").open("w") as file:
        file.write(json.dumps(head)[:-1] + ', "messages": [')
        file.writelines("," * bool(n) + json.dumps(entry) for n, entry in enumerate(entries))
        file.write("]}")
    return path
