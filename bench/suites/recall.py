"""Recall@10 through `tagmate import slack` and `tagmate search`, with and without the model."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.report import Row, Target
from tagmate.config.settings import load_settings
from tagmate.recall.embedding.local import LocalEmbedder
from tests.servers import Postgres, postgres_rows

Question = dict[str, Any]

K = 10
MODELS = os.environ.get("HF_HOME") or str(Path.home() / ".cache" / "huggingface")
TARGETS = {("locomo", "local"): 80, ("locomo", "off"): 76}
LEADS = {"friendsqa": 20}  # Points above plain vectors.
_CROWD = """
    WITH copies AS (
        SELECT 1000000 + row_number() OVER () AS id, traits, terms, signs, vector
        FROM generate_series(1, 1000), recall_entries
        JOIN recall_words ON rowid = id JOIN recall_vectors ON entry_id = id LIMIT 200000
    ), entries AS (INSERT INTO recall_entries SELECT id, 9999, id, traits FROM copies
    ), vectors AS (INSERT INTO recall_vectors SELECT id, 9999, signs, vector FROM copies)
    INSERT INTO recall_words
    SELECT id, regexp_replace(terms::text, '[0-9]+x', '9999x', 'g')::tsvector FROM copies"""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--recall-sets",
        type=Path,
        default=Path(__file__).parents[3] / "shared" / "recall",
        help="a folder of Slack exports, each with a questions.jsonl",
    )


def prepare(options: argparse.Namespace) -> None:
    if sets(options):
        asyncio.run(embed([["Fetch the model."]]))


def run(options: argparse.Namespace) -> list[Row]:
    rows = []
    for folder in sets(options):
        asked = questions(folder)
        plain = statistics.mean(plain_vectors(folder, asked))
        with tempfile.TemporaryDirectory() as data:
            tagmate(data, "local", "import", "slack", str(folder))
            found = {mode: statistics.mean(search(data, mode, asked)) for mode in ("local", "off")}
            moved = on_postgres(data, asked) if Postgres.available() else {}
        for mode, label in (("local", "default model"), ("off", "no model")):
            target = _at_least(TARGETS.get((folder.name, mode)))
            rows.append(Row(f"{folder.name}: {label}", found[mode], f"recall@{K}", target))
            if moved:
                name, near = f"{folder.name}: {label}, PostgreSQL", _at_least(found[mode] - 2)
                rows.append(Row(name, moved[mode], f"recall@{K}", near))
        rows.append(Row(f"{folder.name}: plain MiniLM vectors", plain, f"recall@{K}"))
        lead = _at_least(LEADS.get(folder.name))
        rows.append(Row(f"{folder.name}: lead over them", found["local"] - plain, "points", lead))
    return rows or [Row(f"not run: {options.recall_sets} has no sets", None)]


def sets(options: argparse.Namespace) -> list[Path]:
    return sorted(path.parent for path in options.recall_sets.glob("*/questions.jsonl"))


def questions(folder: Path) -> dict[str, list[Question]]:
    by_channel = defaultdict(list)
    for question in map(json.loads, (folder / "questions.jsonl").read_text().splitlines()):
        by_channel[question["channel"]].append(question)
    return by_channel


def recall(question: Question, ids: Iterable[str]) -> float:
    evidence = set(question["evidence"])
    return 100 * len(evidence.intersection(ids)) / len(evidence)


def environment(data: str, mode: str) -> dict[str, str]:
    """No credentials, and the user's own model cache, so that a run downloads nothing."""
    kept = {k: v for k, v in os.environ.items() if k.startswith(("HF_", "PYTHON")) or k == "PATH"}
    return kept | {"HF_HOME": MODELS} | {"HOME": data, "DATA_DIR": data, "TAGMATE_EMBEDDINGS": mode}


def tagmate(data: str, mode: str, *args: str, stdin: str = "") -> str:
    command, env = [sys.executable, "-m", "tagmate", *args], environment(data, mode)
    done = subprocess.run(command, input=stdin, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def search(data: str, mode: str, asked: Mapping[str, Sequence[Question]]) -> Iterable[float]:
    for channel, here in asked.items():
        lines = "".join(" ".join(question["query"].split()) + "\n" for question in here)
        args = "search", "--channel", channel, "--limit", str(K), "--json", "-"
        answers = map(json.loads, tagmate(data, mode, *args, stdin=lines).splitlines())
        for question, hits in zip(here, answers, strict=True):
            yield recall(question, (hit["id"] for hit in hits))


def on_postgres(data: str, asked: Mapping[str, Sequence[Question]]) -> dict[str, float]:
    """The same store, moved over, with a far larger channel of like words and vectors beside it."""
    with Postgres() as postgres, postgres.database(migrated=False) as url:
        tagmate(data, "local", "migrate", "--to", url)
        postgres_rows(url, _CROWD)
        postgres_rows(url, "ANALYZE")
        Path(data, ".env").write_text(f"DATABASE_URL={url}")
        return {mode: statistics.mean(search(data, mode, asked)) for mode in ("local", "off")}


def plain_vectors(folder: Path, asked: Mapping[str, Sequence[Question]]) -> Iterable[float]:
    """The usual design: the nearest vectors of "speaker: text"."""
    users = json.loads((folder / "users.json").read_text())
    names = {user["id"]: user.get("real_name") or user["name"] for user in users}
    for channel in json.loads((folder / "channels.json").read_text()):
        if here := asked.get(channel["id"]):
            days = sorted((folder / channel["name"]).glob("*.json"))
            said = [message for day in days for message in json.loads(day.read_text())]
            texts = [f"{names[message['user']]}: {message['text']}" for message in said]
            stored, queries = asyncio.run(embed([texts, [q["query"] for q in here]]))
            for question, scores in zip(here, queries @ stored.T, strict=True):
                yield recall(question, (said[n]["ts"] for n in np.argsort(-scores)[:K]))


async def embed(groups: Sequence[Sequence[str]]) -> list[Any]:
    with tempfile.TemporaryDirectory() as data:
        embedder = LocalEmbedder(load_settings(environ=environment(data, "local")))
        try:
            found = await asyncio.gather(*map(embedder.passages, groups))
        finally:
            await embedder.close()
    return [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in found]


def _at_least(limit: float | None) -> Target | None:
    return Target(limit, at_least=True) if limit else None
