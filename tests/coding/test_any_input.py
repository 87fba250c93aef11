"""What agents, providers and operators give us, when it is almost right."""

import asyncio
import json
from contextlib import suppress
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter

from tagmate.backends.codex.rpc import AppServer
from tagmate.coding import definitions
from tagmate.coding.wires import WIRES, Tally
from tagmate.config.policy import parse_policy
from tagmate.core.errors import ConfigError, ModelError
from tests.fakes.mutants import mutants


async def test_whatever_codex_writes_no_request_waits_for_ever():
    sound = [{"id": 1, "result": {"a": 1}}, {"id": 1, "error": {"message": "No."}}]
    sound.append({"method": "turn/started", "params": {}})
    for message in ("method", *mutants(sound)):
        output, closed = asyncio.StreamReader(), SimpleNamespace(is_closing=lambda: True)
        server = AppServer(SimpleNamespace(stdin=closed, stdout=output))
        output.feed_data(json.dumps(message).encode() + b"\n")
        output.feed_eof()
        asked = asyncio.gather(server.ask("a"), server.listen(), return_exceptions=True)
        answer, raised = await asyncio.wait_for(asked, 5)
        assert isinstance(answer, dict | ModelError) and raised is None
        with suppress(ModelError):
            assert isinstance((await server.next())["method"], str)


@pytest.mark.parametrize("wire", WIRES)
def test_an_event_that_was_read_gives_text_and_usage(wire):
    counts = {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 1}}
    sound = [
        {"type": "message_start", "message": {"usage": counts}},
        {"type": "content_block_delta", "delta": {"text": "a"}},
        {"type": "response.output_text.delta", "delta": "a"},
        {"type": "response.completed", "response": {"model": "m", "usage": counts}},
    ]
    for event in mutants(sound):
        try:
            texts = list(WIRES[wire].read(event, tally := Tally()))
        except (ValueError, TypeError, AttributeError):  # The proxy reports a broken answer.
            continue
        assert all(isinstance(text, str) for text in texts)
        usage = WIRES[wire].usage(tally)
        assert min(usage.input, usage.output, usage.cache_read, usage.cache_write) >= 0


@pytest.mark.parametrize(
    ("written", "why"),
    [
        ('[codex]\nmodels = "a, b"', "line 2: codex.models: give each name alone"),
        ('[[repository]]\nname = "a"\npath = "/a"\nbranch = "-b"', "line 4: .* a branch's name"),
        ('[[grant]]\nname = "a"\nhosts = "a.example:٨٠"', "line 3: .* a host is such as"),
    ],
)
def test_a_wrong_definition_names_its_line(written, why):
    kinds = {"repository": definitions.Repositories, "grant": definitions.Grants}
    kinds["codex"] = definitions.connecting("codex")
    with pytest.raises(ConfigError, match=why):
        parse_policy(written, "tools.toml", {name: TypeAdapter(t) for name, t in kinds.items()})


def test_a_path_in_an_unknown_users_home_is_named():
    with pytest.raises(ConfigError, match="~no-such-user/bin is in the home folder"):
        definitions.path_of("~no-such-user/bin", {})
