"""The real model, from the hub or its cache. These skip where neither has it."""

import json
import os
import signal
from pathlib import Path

import pytest

from tagmate.config.settings import load_settings
from tagmate.recall import Document, indexer, put_document
from tagmate.recall.embedding import local
from tests.fakes.slack import GENERAL


def workers():
    found = (p.read_text().split() for p in Path("/proc/self/task").glob("*/children"))
    pids = [pid for listed in found for pid in listed]
    return [int(pid) for pid in pids if b"worker.py" in Path(f"/proc/{pid}/cmdline").read_bytes()]


async def test_meaning_is_indexed_in_the_background_and_the_model_comes_and_goes(
    team, model_folder, monkeypatch
):
    monkeypatch.setattr(indexer, "EVERY_SECONDS", 0.02)
    monkeypatch.setattr(indexer, "GATHER_SECONDS", 0.02)
    await team.start(TAGMATE_EMBEDDINGS="local", HF_HOME=model_folder.parents[3], HF_HUB_OFFLINE=1)
    services = team.app.services
    for text in ("My vehicle broke down", "Lunch is at noon", "我们决定迁移数据库", "今天天气很好"):
        await team.say(text)
    [channel] = (row["id"] for row in team.rows("SELECT id FROM channels WHERE key = ?", GENERAL))
    await services.db.write(put_document, channel, Document("skill", "a", "Ship a new release"))
    await team.until(lambda: len(team.rows("SELECT 1 FROM recall_vectors")) == 5, 60)

    async def first(query, **options):
        hits = await services.search.find(channel, query, **options)
        return hits[0] if hits else None

    monkeypatch.setattr("tagmate.recall.search.RANK_SECONDS", 20)
    assert (await first("car trouble", patient=True)).text == "My vehicle broke down"
    assert (await first("数据库", patient=True)).text == "我们决定迁移数据库"
    [skill] = await services.search.rank(channel, "skill", "publish the next version")
    assert skill.similarity > 0.3 and skill.coverage == 0

    [pid] = workers()
    os.kill(pid, signal.SIGKILL)
    await team.until(lambda: not Path(f"/proc/{pid}").exists())
    monkeypatch.setattr(local, "IDLE_SECONDS", 0.5)
    assert (await first("vehicle")).similarity is None  # It does not wait for the model,
    await team.until(workers)  # but wakes it,
    await team.until(lambda: not workers(), 60)  # and it ends once idle.


async def test_the_command_uses_a_folder_and_without_a_model_goes_by_words(team, model_folder):
    await team.start(TAGMATE_EMBEDDINGS=model_folder)
    vehicle = await team.say("My vehicle broke down")
    lunch = await team.say("Lunch is at noon")
    assert await team.app.services.search.finish() == []
    await team.stop()
    command = "search", "--channel", GENERAL, "--limit", "1", "--json", "-"
    status, out, _ = await team.cli(*command, stdin=b"\xef\xbb\xbfcar trouble\r\n\r\nfood")
    ids = [[hit["id"] for hit in json.loads(line)] for line in out.splitlines()]
    assert (status, ids) == (0, [[vehicle], [], [lunch]])
    assert not list(team.home.rglob(".onnxruntime"))  # Where its telemetry would keep an id.

    status, out, _ = await team.cli("search", "-c", "#general", "noon", TAGMATE_EMBEDDINGS="local")
    assert status == 0 and "Lunch is at noon" in out.splitlines()[1]


@pytest.mark.parametrize(
    ("choice", "status", "said"),
    [
        ("local", "warn", "not been downloaded"),
        ("/no/such/folder", "warn", "needs tokenizer.json"),
        ("minilm", "warn", "names no embedding model"),
        ("OFF", "ok", "off"),
    ],
)
async def test_doctor_says_why_search_goes_by_words(tmp_path, monkeypatch, choice, status, said):
    from tagmate.app import load_registry
    from tagmate.core.secrets import Redactor

    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    settings = load_settings(environ={"DATA_DIR": str(tmp_path), "TAGMATE_EMBEDDINGS": choice})
    hooks = load_registry(settings, Redactor({})).doctor
    [check] = await next(hook for hook in hooks if hook.__module__.endswith("history"))()
    assert check.status == status and "By words alone" in check.detail and said in check.detail
