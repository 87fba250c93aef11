"""One search over a channel's messages and documents: words, meaning, neighbours, speaker, date.

Messages need no call: triggers queue whatever is inserted into `messages`, and take edited or
deleted text out of the index in the same transaction.

Documents change inside the caller's transaction, and are found by word as soon as it commits:

    put_document(tx, channel_id, Document("fact", key, text, title="", at=0))  # Add or replace.
    remove_document(tx, channel_id, "fact", key)
    remove_documents(tx, channel_id, "source", prefix="handbook/")
    document_keys(tx, channel_id, "skill", prefix="")

Putting an unchanged document changes nothing. Only its first 1,000 characters or so count towards
meaning, so split long files. The rest is on `Search`, which is `services.search`:

    await search.find(channel_id, query, kinds=("message", "fact", "source"), limit=10)
    await search.rank(channel_id, "skill", text, limit=5)
    await search.finish(progress)  # For importers. Calls progress(stage, done, total).

`find` and `rank` give `Hit`s, best first, and never wait for the embedder to load: while it is cold
they go by words and `Hit.similarity` is None. `find` wakes it for the next search; `rank`, which is
for the reply path and keeps its documents in memory, does not. For a threshold, use `Hit.coverage`
and `Hit.similarity`.

After erasing, `scrub` rewrites the word index, so that not even hashes of the words remain.
"""

from tagmate.core.search import MESSAGE, Document, Hit
from tagmate.recall.documents import (
    document_keys,
    put_document,
    remove_document,
    remove_documents,
    scrub,
)
from tagmate.recall.search import Search

__all__ = [
    "MESSAGE",
    "Document",
    "Hit",
    "Search",
    "document_keys",
    "put_document",
    "remove_document",
    "remove_documents",
    "scrub",
]
