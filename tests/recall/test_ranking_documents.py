import asyncio
import time

import numpy as np
import pytest

from tagmate.recall import Document, Search, put_document, remove_document

pytestmark = pytest.mark.both_stores


class Senses:
    """An embedder with a dimension for each group of words that mean the same."""

    name, floor, instant, progress = "first", 0, True, None

    def __init__(self):
        self.groups, self.asked = ["car automobile", "dog puppy", "tea"], []

    async def of(self, channel_id):
        return self

    async def passages(self, texts):
        rows = [[any(w in text for w in g.split()) for g in self.groups] for text in texts]
        return np.array(rows, np.float32)

    async def query(self, text):
        self.asked.append(text)
        return (await self.passages([text]))[0]


async def put(store, kind="fact", **texts):
    for key, text in texts.items():
        await store.db.write(put_document, 1, Document(kind, key, text))


async def keys(search, text, kind="fact"):
    return [hit.key for hit in await search.rank(1, kind, text)]


async def test_rare_words_and_phrases_come_first_and_every_change_shows_at_once(store):
    await put(store, a="Service 16 is with squad 7", b="Service 7 is with squad 2", c="Service 3")
    assert await keys(store.search, "who has service 7?") == ["b", "a", "c"]
    await put(store, b="Lunch is at noon", d="To be or not to be")
    await store.db.write(remove_document, 1, "fact", "a")
    assert await keys(store.search, "who has service 7?") == ["c"]
    assert await keys(store.search, "not to be") == ["d"]
    assert await keys(store.search, "") == []
    for key in "bcd":
        await store.db.write(remove_document, 1, "fact", key)
    assert await keys(store.search, "lunch") == []


async def test_meaning_follows_new_vectors_and_a_new_model(store):
    search = Search(store.db, senses := Senses())
    await put(store, a="a car", b="a dog")
    assert await keys(search, "puppy") == []
    await search.finish()
    assert [(h.key, h.similarity) for h in await search.rank(1, "fact", "puppy")] == [
        ("b", 1),
        ("a", 0),
    ]
    await put(store, b="some tea", c="a dog")
    assert await keys(search, "puppy") == ["a"]
    await search.finish()
    assert (await keys(search, "puppy"))[0] == "c"
    senses.name, senses.groups = "second", ["tea puppy", "car", "dog", "cat"]
    assert await keys(search, "my puppy") == []
    await search.finish()
    assert (await keys(search, "puppy"))[0] == "b"


async def test_one_request_is_embedded_once_for_facts_and_skills(store):
    search = Search(store.db, senses := Senses())
    await put(store, a="a car")
    await put(store, "skill", s="wash a car")
    await search.finish()
    assert await keys(search, "<@U1|bot> my automobile") == ["a"]
    assert await keys(search, "my\nautomobile", "skill") == ["s"]
    assert senses.asked == ["my automobile"]


async def test_a_question_about_time_prefers_what_tells_of_it_or_was_learned_then(store):
    await put(store, a="The offsite starts tomorrow, by the lake", b="The offsite starts")
    assert await keys(store.search, "Does the offsite start?") == ["b", "a"]
    assert await keys(store.search, "When does the offsite start?") == ["a", "b"]
    for key, days in (("old", 1), ("new", 0)):
        learned = Document("fact", key, "Prices rise", at=time.time() - days * 86400)
        await store.db.write(put_document, 1, learned)
    assert await keys(store.search, "prices") == ["new", "old"]
    assert await keys(store.search, "prices yesterday") == ["old", "new"]


async def test_texts_do_not_stay_in_memory_once_nobody_ranks_them(store, monkeypatch):
    monkeypatch.setattr("tagmate.recall.search.KEPT_SECONDS", 0)
    await put(store, a="a car")
    assert await keys(store.search, "car") == ["a"]
    await asyncio.sleep(0.01)
    assert not store.search._decks
