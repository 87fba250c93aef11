"""Servers' bytes as they really come, TLS and proxies."""

import asyncio
import gzip
import itertools
import json
import random
import ssl

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.core.errors import ConfigError, ModelError
from tagmate.core.model import Prompt, Said
from tagmate.models import Providers, transport

PROMPT = Prompt("", (Said("Hi"),))


def chunk(text="", finish=None, **delta):
    return json.dumps({"choices": [{"delta": {"content": text, **delta}, "finish_reason": finish}]})


async def answer(pieces, tls=None, name="compatible/x", url=None, head=None, **env):
    async def stream(request):
        response = web.StreamResponse(**head or {})
        await response.prepare(request)
        for piece in pieces:
            await response.write(piece)
            await asyncio.sleep(0)
        return response

    app = web.Application()
    app.router.add_post("/{path:.*}", stream)
    server = TestServer(app)
    await server.start_server(ssl=tls)
    address = str(server.make_url("")).rstrip("/")
    providers = Providers({"COMPATIBLE_BASE_URL": url(address) if url else address, **env})
    try:
        return await (await providers.get(name)).request(PROMPT, len)
    finally:
        await providers.close()
        await server.close()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
async def test_events_are_read_however_they_are_spelt_and_split(end):
    spread = chunk("é ").replace(": [", ":\ndata: [")
    text = (
        f": waiting\n\nevent: message\nid: 1\ndata:{chunk('Caf')}\n\n\ndata: {spread}\n\n"
        f"data:\n\ndata: {chunk('x' * 300_000, 'stop')}\n\ndata: [DONE]\n\ndata: rubbish\n\n"
    )
    sent, rng = text.replace("\n", end).encode(), random.Random(1)
    for _ in range(10):
        cuts = sorted(rng.choices(range(350), k=30))
        pieces = [sent[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert (await answer(pieces)).text == "Café " + "x" * 300_000


@pytest.mark.parametrize("end", ["", "\n", "\n\ndata: [DONE]", "\n\ndata: [DONE] bye\n\n"])
async def test_the_last_event_counts_however_the_stream_ends(end):
    assert (await answer([f"data: {chunk('Yes.', 'stop')}{end}".encode()])).text == "Yes."


async def test_a_stream_that_ends_within_an_event_was_broken_off():
    with pytest.raises(ModelError, match="broke off"):
        await answer([f"data: {chunk('Yes')}\n\ndata: {chunk('.', 'stop')[:-9]}".encode()])


async def test_any_status_of_success_will_do_and_so_will_compression():
    sent = gzip.compress(f"data: {chunk('Yes.', 'stop')}\n\n".encode())
    head = {"status": 201, "headers": {"content-encoding": "gzip"}}
    assert (await answer([sent], head=head)).text == "Yes."


async def test_only_the_start_of_a_refusal_is_read():
    page = itertools.repeat(b"<p>\xff</p>" * 8192, 1000)
    with pytest.raises(ModelError, match="is overloaded"):
        await answer(page, head={"status": 503})
    assert next(page, None)


async def test_a_refusal_that_cannot_be_read_is_known_by_its_status():
    head = {"status": 401, "headers": {"content-encoding": "gzip"}}
    with pytest.raises(ModelError, match="did not accept the API key"):
        await answer([b"not compressed"], head=head)


_KEYS = "choices delta content tool_calls function name arguments index id usage finish_reason"
_JSON = st.recursive(
    st.sampled_from([None, 0, -1, 1.5, True, "", "stop", "\ud83d"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS.split()), inner)
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(_JSON, _JSON, _JSON, st.lists(_JSON, max_size=1))
def test_any_event_gives_an_answer_in_order_or_a_model_error(said, text, call, more):
    named = {"id": text, "function": {"name": call}}
    events = chunk(said, tool_calls=[named, *more]), chunk("", "stop")
    try:
        response = asyncio.run(answer([f"data: {event}\n\n".encode() for event in events]))
    except ModelError as error:
        assert error.billed
    else:
        assert all(f"{response.text}{call.id}".encode() for call in response.calls)
        assert all(isinstance(call.name, str) for call in response.calls)


async def test_only_a_trusted_certificate_is_accepted(tmp_path, monkeypatch):
    authority, served = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(served)
    done = [f"data: {chunk('Yes.', 'stop')}\n\n".encode()]
    with pytest.raises(ModelError, match="can't be reached"):
        await answer(done, served)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    transport.tls.cache_clear()
    with pytest.raises(ConfigError, match="SSL_CERT_FILE"):
        await answer(done, served)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    assert (await answer(done, served)).text == "Yes."
    transport.tls.cache_clear()


async def test_a_proxy_carries_all_but_a_local_models_requests(monkeypatch):
    done = [f"data: {chunk('Yes.', 'stop')}\n\n".encode()]
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)

    def through(address):
        monkeypatch.setenv("http_proxy", address.removeprefix("http://"))
        return "http://models.invalid/v1"

    assert (await answer(done, url=through)).text == "Yes."
    assert (await answer(done)).text == "Yes."  # That proxy is gone by now.
