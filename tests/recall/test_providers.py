import pytest
from aiohttp import web

from tagmate.recall import indexer
from tests.fakes.model import FakeModel
from tests.fakes.slack import RANDOM
from tests.harness import API_KEY

TOPICS = [("car", "vehicle"), ("dog", "puppy")]


class FakeEmbeddings(FakeModel):
    """Its vectors say which topics a text has. A longer model name gives longer ones."""

    status, width = 200, 10

    def routes(self):
        return [web.post("/v1/embeddings", self.embed)]

    async def embed(self, request):
        self.requests.append(body := await request.json())
        self.headers.append(request.headers)
        if self.status != 200:
            return web.json_response({"error": {"message": "No."}}, status=self.status)
        assert all(body["input"]) and len(body["input"]) <= 2048
        rows = [[float(any(w in text for w in t)) for t in TOPICS] for text in body["input"]]
        padding = [0.01] * self.width * len(body["model"])
        data = [{"index": n, "embedding": row + padding} for n, row in enumerate(rows)]
        return web.json_response({"data": data[::-1], "usage": {"prompt_tokens": 7 * len(rows)}})

    @property
    def texts(self):
        return [text for body in self.requests for text in body["input"]]


@pytest.fixture
async def provider(team, monkeypatch):
    monkeypatch.setattr(indexer, "EVERY_SECONDS", 0.02)
    monkeypatch.setattr(indexer, "GATHER_SECONDS", 0.02)
    monkeypatch.setattr(indexer, "SURVEY_SECONDS", 0.1)
    async with FakeEmbeddings() as fake:
        team.env |= {"OPENAI_BASE_URL": fake.url, "COMPATIBLE_BASE_URL": fake.url}
        team.env |= {"TAGMATE_EMBEDDINGS": "openai/small", "HF_HUB_OFFLINE": "1"}
        yield fake
        await team.stop()


async def embedded(team, model):
    done = "SELECT 1 FROM recall_shelves WHERE model = ? AND embedded = newest"
    queued = "SELECT 1 FROM recall_pending"
    await team.until(lambda: not team.rows(queued) and team.rows(done, model))


async def find(team, query):
    [row] = team.rows("SELECT id FROM channels WHERE key = ?", team.slack.GENERAL)
    return await team.app.services.search.find(row["id"], query, patient=True)


async def test_a_providers_embeddings_are_metered_and_a_new_model_indexes_again(team, provider):
    await team.start()
    await team.say("My vehicle broke down")
    await team.say("The puppy is asleep")
    await embedded(team, "openai/small")
    assert (await find(team, "car"))[0].text == "My vehicle broke down"
    assert provider.headers[0]["Authorization"] == f"Bearer {API_KEY}"
    await team.app.services.db.write(lambda tx: None)
    used = team.rows("SELECT sum(input) AS tokens FROM usage WHERE purpose = 'embedding'")
    assert used == [{"tokens": 21}]
    assert {(row["used"], row["held"]) for row in team.rows("SELECT * FROM spend")} == {(21, 0)}

    team.write(
        team.slack.GENERAL, "tools.toml", '[llm]\nembedding_model = "compatible/much-larger"'
    )
    assert (await find(team, "puppy"))[0].text == "The puppy is asleep"
    await embedded(team, "compatible/much-larger")
    assert (await find(team, "dog"))[0].text == "The puppy is asleep"
    assert len(team.rows("SELECT 1 FROM recall_vectors")) == 2


@pytest.mark.parametrize(
    ("name", "text", "default"),
    [
        ("tools.toml", '[llm]\nmodel = "ollama/llama3"', ""),
        ("tools.toml", '[llm]\nmodel = "ollama/llama3"', '[llm]\nembedding_model = "openai/small"'),
        ("tools.toml", '[llm]\nmodel = "gpt-4o"\nembedding_model = "off"', ""),
        (
            "tools.toml",
            '[access]\nmodels = ["ollama/a"]',
            '[llm]\nembedding_model = "openai/small"',
        ),
        ("tools.toml", "[llm", ""),
        ("BUDGET.md", "max_tokens_per_day = 10", ""),
    ],
)
async def test_a_channels_text_stays_from_a_provider_it_may_not_use(
    team, provider, name, text, default
):
    team.write(RANDOM, name, text)
    team.write("default", "tools.toml", default)
    await team.start()
    await team.say("The merger is on", channel=RANDOM)
    await team.say("My vehicle broke down")
    await team.app.services.search.finish()
    assert set(provider.texts) == {"Alice: My vehicle broke down"}


async def test_a_failing_provider_costs_nothing_and_search_goes_by_words(team, provider):
    provider.status = 429
    await team.start()
    await team.say("My vehicle broke down")
    await team.until(lambda: provider.requests)
    provider.status = 200
    await embedded(team, "openai/small")
    provider.status = 429
    [hit] = await find(team, "vehicle")
    assert hit.similarity is None
    await team.app.services.db.write(lambda tx: None)
    assert {row["used"] for row in team.rows("SELECT used FROM spend")} == {7}

    provider.status, provider.width = 200, 50  # Another model behind the same name.
    [hit] = await find(team, "vehicle")
    assert hit.similarity is None
