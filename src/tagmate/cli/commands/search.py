"""`tagmate search`"""

import io
import sys
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common

if TYPE_CHECKING:
    from tagmate.core.search import Hit
    from tagmate.runtime.context import Scope


def register(app: typer.Typer) -> None:
    app.command()(search)


def search(
    ctx: typer.Context,
    words: Annotated[
        list[str],
        typer.Argument(metavar="QUERY", help="With -, a query on each line of standard input."),
    ],
    channel: common.ChannelOption = common.HOME_CHANNEL,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The most hits to print.")] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="A JSON array for each query.")] = False,
) -> None:
    """Search a channel's messages, facts and sources."""

    async def work(scope: "Scope") -> None:
        async for query in _queries(words):
            find = scope.services.search.find
            hits = await find(scope.channel_id, query, limit=limit, patient=True)
            print(_json(hits) if as_json else _text(hits, query), flush=True)

    common.in_channel(ctx, channel, work)


async def _queries(words: list[str]) -> AsyncIterator[str]:
    if words != ["-"]:
        yield " ".join(words)
        return
    # Nothing else runs meanwhile, so it may block.
    for line in io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace"):
        yield line


def _json(hits: "list[Hit]") -> str:
    import json

    return json.dumps(
        [
            {
                "id": hit.key,
                "kind": hit.kind,
                "title" if hit.message_id is None else "speaker": hit.title,
                "time": _time(hit.at) or None,
                "thread": hit.thread or None,
                "text": hit.text,
                "score": round(hit.score, 3),
            }
            for hit in hits
        ]
    )


def _text(hits: "list[Hit]", query: str) -> str:
    from tagmate.recall.reading import excerpt

    lines = []
    for hit in hits:
        label = filter(
            None, (_time(hit.at), " ".join(hit.title.split()), f"({hit.kind} {hit.key})")
        )
        lines += [" ".join(label), "    " + " ".join(excerpt(hit.text, query, 300).split())]
    return common.printable("\n".join(lines)) or "Nothing found."


def _time(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at)) if at else ""
