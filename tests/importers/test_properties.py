"""Seeded: any layout reads the same, and no damage does worse than be reported."""

import contextlib
import io
import json
import random

import pytest

from tagmate.core.chat import Message
from tagmate.core.errors import TagmateError
from tagmate.core.report import Report
from tagmate.importers import discord, slack, telegram
from tagmate.importers.archive import Archive
from tagmate.importers.stream import Damaged, JsonStream
from tests.importers import samples

ODD = [None, True, -1, 1.5e300, 10**30, "", "x", "\ud83d", "9" * 30, [], [[]], {}, {"id": []}]
FILE = {"id": "1", "name": "a", "fileName": "a", "size": 1}
EXTRAS = {
    slack: {"files": [FILE], "edited": {"ts": "5"}, "attachments": [{"text": "t"}], "subtype": ""},
    telegram: {"poll": {"answers": [{"text": "a"}]}, "file": "f", "reply_to_message_id": 1},
    discord: {"attachments": [FILE], "forwardedMessage": {"embeds": [{"fields": [{}]}]}},
}


def export(reader, texts, **more):
    """The files, and the name of the one with the messages."""
    if reader is slack:
        files = samples.slack(*(samples.said(n, t, **more) for n, t in enumerate(texts, 1)))
        return files, "general/2023-11-14.json"
    entry, whole = (samples.telegram, samples.chat)
    if reader is discord:
        entry, whole = samples.discord, samples.guild_channel
    body = whole(*(entry(n, t, **more) for n, t in enumerate(texts, 1)))
    return {"result.json": body}, "result.json"


def read(reader, root):
    report = Report()
    found = reader.read(Archive(root, report), {})
    return [item for item in found if isinstance(item, Message)], report.problems


def text(rng):
    return "a" + "".join(rng.choices('ab "\\{}[],:\n\té漢😀\u2028', k=rng.randrange(12)))


def value(rng, depth=0):
    if depth < 3 and rng.random() < 0.4:
        items = [value(rng, depth + 1) for _ in range(rng.randrange(4))]
        return items if rng.random() < 0.5 else {text(rng): item for item in items}
    return rng.choice([*ODD, text(rng), rng.uniform(-1, 1) * 10 ** rng.randint(-30, 30)])


def walk(stream):
    if stream.peek() == "{":
        return {key: walk(stream) for key in stream.keys()}  # noqa: SIM118
    return [walk(stream) for _ in stream.positions()] if stream.peek() == "[" else stream.value()


def spoil(node, rng):
    if rng.random() < 0.03:
        return rng.choice(ODD)
    if isinstance(node, dict):
        return {k: spoil(v, rng) for k, v in node.items() if rng.random() > 0.02}
    return [spoil(item, rng) for item in node] if isinstance(node, list) else node


def test_the_stream_agrees_with_json_wherever_its_chunks_end():
    rng = random.Random(1)
    for _ in range(2000):
        written = json.dumps(
            value(rng), indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5
        )
        source = io.StringIO(written)
        stream = JsonStream(lambda _, source=source: source.read(rng.randint(1, 9)))
        assert walk(stream) == json.loads(written)
        stream.end()


@pytest.mark.parametrize("written", ["[" * 100_000, '"' + "a" * 9_000_000, "1" * 5000], ids=len)
def test_the_stream_refuses_what_has_no_bound(written):
    with pytest.raises(Damaged, match=r"too deeply|in one entry|too long"):
        JsonStream(io.StringIO(written).read).value()


@pytest.mark.parametrize("reader", EXTRAS)
def test_text_survives_any_layout_and_a_cut_keeps_what_came_before(reader, folder):
    rng = random.Random(2)
    for _ in range(60):
        texts = [text(rng) for _ in range(6)]
        files, name = export(reader, texts)
        written = json.dumps(files[name], indent=rng.choice([None, "\t"]), ensure_ascii=False)
        written = written.replace("\n", rng.choice(["\n", "\r\n"]))
        saved = rng.choice(["", "\ufeff"]) + written
        found, problems = read(reader, folder(files | {name: saved}))
        assert ([m.text for m in found], problems) == (texts, [])

        cut = written[: rng.randrange(len(written))]
        found, problems = read(reader, folder(files | {name: cut}))
        assert [m.text for m in found] == texts[: len(found)]
        assert len(found) >= cut.count('"Default"' if reader is discord else '"message"') - 1
        assert [problem.partition(":")[0] for problem in problems] == [name]


@pytest.mark.parametrize("reader", EXTRAS)
def test_fields_of_any_type_give_storable_messages(reader, folder):
    rng, seen = random.Random(3), 0
    files, _ = export(reader, ["<@1> a"] * 8, **EXTRAS[reader])
    for _ in range(300):
        spoilt = {name: json.dumps(spoil(body, rng)) for name, body in files.items()}
        with contextlib.suppress(TagmateError):
            for m in read(reader, folder(spoilt))[0]:
                names = (m.id, m.text, m.author.id, m.author.name, m.place.thread)
                assert "".join((*names, *(f.id + f.name + f.media_type for f in m.files))).encode()
                assert m.id and 0 < m.at < 1e12 and all(0 <= f.size < 2**63 for f in m.files)
                assert m.place.channel.folder.replace("-", "").isalnum()
                seen += 1
    assert seen > 1000
