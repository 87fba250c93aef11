import random
from datetime import UTC, datetime

import pytest

from tagmate.recall import (
    Document,
    Search,
    put_document,
    remove_document,
    remove_documents,
    timeline,
)
from tagmate.recall.dates import find_dates
from tagmate.store.schema import messages
from tests.recall.conftest import START

pytestmark = pytest.mark.both_stores

FOUND_BY = {
    "auth/session.py": "The bug is in src/auth/session.py:42",
    "ERR-4012": "err-4012 again",
    "user id": "Call getUserById first",
    "数据库": "我们决定迁移数据库到云端",
    "会議": "明日の会議は十時からです",
    "서버": "서버가 느립니다",
    "cafe zurich": "Meet at the Café in Zürich",
    "ΚΑΦΕΣ": "ο καφές",
    "buy laptop": "I bought two laptops",
    "to be or not": "To be, or not to be",
    "🎉": "🎉",
}


async def test_each_kind_of_text_is_found_before_its_lookalikes(store):
    await store.say(*FOUND_BY.values(), "Our auth keeps a session for each py job", "ERR-4013 4012")
    assert {query: (await store.find(query))[0] for query in FOUND_BY} == FOUND_BY


async def test_any_text_is_a_valid_query(store):
    await store.say("The rollout is done")
    rng = random.Random(4)
    pieces = [*"\"'*^:()-+\\%\0\ud800年月 ", "NEAR(", " AND ", " OR ", "31 February", "2026-13-45"]
    pieces += ["in 1900", "ſept 3", "Aprİl 3", "last frıday", "99 months ago", "may 0", "x" * 3000]
    for query in ["", *pieces, *("".join(rng.choices(pieces, k=6)) for _ in range(100))]:
        assert await store.find(f"rollout {query}") == ["The rollout is done"]
        await store.find(query)


async def test_an_answer_is_found_by_its_question_among_interleaved_threads(store):
    launch = await store.say("When is the launch?")
    lunch = await store.say("Where is lunch?")
    await store.say("Upstairs", thread=lunch)
    await store.say("Friday", thread=launch)
    found = await store.find("launch")
    assert "Friday" in found and "Upstairs" not in found


async def test_speaker_and_date_decide_between_equals_and_otherwise_the_latest(store):
    await store.say("Price: nine", by="José Díaz", at=datetime(2025, 3, 9, tzinfo=UTC).timestamp())
    await store.say("Price: ten", by="Will", at=datetime(2025, 7, 9, tzinfo=UTC).timestamp())
    await store.say("Price: twelve", by="Carol")
    firsts = {
        "what did jose say about the price": "Price: nine",
        "Which price did Will give?": "Price: ten",
        "price in July 2025": "Price: ten",
        "Will the price hold?": "Price: twelve",
    }
    assert {query: (await store.find(query))[0] for query in firsts} == firsts


async def test_a_word_that_resembles_a_speaker_is_still_a_word(store):
    await store.say("The outage is over", by="Bill")
    await store.say("Billing had an outage")
    assert (await store.find("Billing outage"))[0] == "Billing had an outage"


@pytest.mark.parametrize(
    ("words", "first", "after"),
    [
        ("yesterday", "2026-03-17", "2026-03-18"),
        ("last month", "2026-02-01", "2026-03-01"),
        ("last week", "2026-03-09", "2026-03-16"),
        ("on Monday", "2026-03-16", "2026-03-17"),
        ("3rd of May, 2024", "2024-05-03", "2024-05-04"),
        ("2025年12月", "2025-12-01", "2026-01-01"),
    ],
)
def test_dates(words, first, after):
    span = tuple(datetime.fromisoformat(f"{day}T00:00Z").timestamp() for day in (first, after))
    assert find_dates(words, datetime(2026, 3, 18, 15, tzinfo=UTC))[0] == [span]


async def test_nothing_crosses_to_another_channel_or_kind(store):
    await store.say("The merger is on", channel=2)
    await store.db.write(put_document, 2, Document("fact", "1", "The merger is secret"))
    await store.db.write(put_document, 1, Document("skill", "a", "Announce a merger"))
    await store.say("Hello")
    assert await store.find("merger") == []
    assert len(await store.find("merger", channel=2)) == 2
    [hit] = await store.search.rank(1, "skill", "merger")
    assert (hit.key, hit.coverage, hit.similarity) == ("a", 1, None)
    assert await store.search.rank(2, "skill", "merger") == []


async def test_a_source_is_shown_only_once_something_has_screened_it(store):
    await store.db.write(put_document, 1, Document("source", "wiki/a", "Holiday policy"))
    assert await store.find("holiday") == []

    async def let_through(channel_id, query, hits):
        return hits

    store.search.screen = let_through
    assert await store.find("holiday") == ["Holiday policy"]
    assert await store.db.write(remove_documents, 1, "source", "wiki/") == 1
    assert await store.find("holiday") == []


async def test_after_any_changes_a_warm_search_agrees_with_a_fresh_one(store, monkeypatch):
    monkeypatch.setattr(timeline, "_COMMON", 3)
    rng, words, live = random.Random(1), ["red", "green", "blue", "plum", "teal"], {}

    def change(tx, key, values):
        tx.run(messages.update().where(messages.c.key == key).values(values))

    for _ in range(120):
        text, step, fact = " ".join(rng.sample(words, 2)), rng.random(), f"f{rng.randrange(4)}"
        said = [key for key in live if key[0] == "m"]
        if step < 0.4 or not said:
            live[await store.say(text, thread=rng.choice([None, *said[:2]]))] = text
        elif step < 0.55:
            await store.db.write(change, key := rng.choice(said), {"text": text})
            live[key] = text
        elif step < 0.7:
            await store.db.write(change, key := rng.choice(said), {"text": "", "deleted": True})
            del live[key]
        elif step < 0.9:
            await store.db.write(put_document, 1, Document("fact", fact, text))
            live[fact] = text
        else:
            await store.db.write(remove_document, 1, "fact", fact)
            live.pop(fact, None)
        word = rng.choice(words)
        hits = await store.search.find(1, word, limit=200)
        assert hits == await Search(store.db).find(1, word, limit=200)
        holders = {key: text for key, text in live.items() if word in text}
        assert {hit.key: hit.text for hit in hits if hit.coverage} == holders


async def test_an_index_kept_up_to_date_ranks_as_one_read_afresh(store):
    rng, keys = random.Random(0), []
    for _ in range(120):  # Out of order, and some replies come before the message they answer.
        thread = f"m{rng.randrange(len(keys) + 5)}" if rng.random() < 0.5 else None
        text = " ".join(rng.sample(["red", "green", "blue", "cat", "dog", "fox", "owl"], 2))
        keys.append(await store.say(text, thread=thread, at=START + rng.randrange(400_000)))
        kept = await store.search.find(1, "red fox", limit=200)
        assert kept == await Search(store.db).find(1, "red fox", limit=200)
