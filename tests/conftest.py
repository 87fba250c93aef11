import gc
import os
import signal
from pathlib import Path

import pytest
import structlog

from tagmate.config.settings import load_settings
from tagmate.core.errors import TagmateError
from tagmate.recall.embedding.local import LocalEmbedder
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.harness import Team
from tests.servers import Postgres, Temporal, missing

_FOREIGN = ("ANTHROPIC_", "OPENAI_", "AZURE_", "GEMINI_", "GOOGLE_", "GROQ_", "OLLAMA_", "SLACK_")
_FOREIGN += ("DISCORD_", "TELEGRAM_", "TEAMS_")


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, which the tests' children would inherit.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    plain = structlog.dev.ConsoleRenderer(
        colors=False, exception_formatter=structlog.dev.plain_traceback
    )
    structlog.configure(processors=[structlog.processors.add_log_level, plain])


@pytest.fixture(autouse=True)
def same_logging():
    """A CLI command that runs in this process sets up logging for all of it."""
    before = structlog.get_config()
    yield
    structlog.configure(**before)


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch):
    """No test can reach a real model or chat by way of the developer's environment."""
    for name in os.environ:
        if name.startswith(_FOREIGN):
            monkeypatch.delenv(name)


def pytest_collection_finish():
    """Collecting garbage among everything that the tests import would take much of their time."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)


def pytest_addoption(parser):
    parser.addoption("--form", choices=("postgres", "cluster"), help="Run every test in this form.")


def pytest_generate_tests(metafunc):
    if "form" in metafunc.fixturenames:
        marked = metafunc.definition.get_closest_marker
        forms = ["postgres"] * bool(marked("both_stores")) + ["cluster"] * bool(
            marked("both_engines")
        )
        if only := metafunc.config.getoption("form"):
            metafunc.parametrize("form", [only])
        elif forms:
            metafunc.parametrize("form", ["sqlite", *forms])


@pytest.fixture
def form():
    """`both_stores` marks a test to run on PostgreSQL too, and `both_engines` on a cluster."""
    return "sqlite"


@pytest.fixture(scope="session")
def temporal():
    if not Temporal.available():
        missing(Temporal.MISSING)
    with Temporal() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    if not Postgres.available():
        missing(Postgres.MISSING)
    with Postgres() as server:
        yield server


@pytest.fixture
def database_url(request, form):
    if form == "sqlite":
        yield None
    else:
        with request.getfixturevalue("postgres").database() as url:
            yield url


@pytest.fixture
async def team(request, tmp_path, form, database_url):
    """Not yet started. `@pytest.mark.slack(agents=True)` sets up its fake Slack."""
    marker = request.node.get_closest_marker("slack")
    async with FakeSlack(**marker.kwargs if marker else {}) as slack, FakeModel() as model:
        team = Team(slack, model, tmp_path)
        team.env |= {"DATABASE_URL": database_url} if database_url else {}
        if form == "cluster":
            team.env["TEMPORAL_ADDRESS"] = request.getfixturevalue("temporal").address
            team.env["TEMPORAL_TASK_QUEUE"] = database_url.rpartition("/")[2]
        try:
            yield team
        finally:
            await team.stop()
        assert not model.refused


@pytest.fixture
async def model_folder(tmp_path):
    """The real embedding model, from the hub or its cache. Skips where neither has it."""
    cache = Path(os.environ.get("HF_HOME", Path.home() / ".cache" / "huggingface"))
    pattern = "hub/models--Xenova--all-MiniLM-L6-v2/snapshots/*/tokenizer.json"
    if not any(cache.glob(pattern)):
        env = {"DATA_DIR": str(tmp_path), "HF_HOME": str(cache)}
        embedder = LocalEmbedder(load_settings(environ=env))
        try:
            await embedder.passages(["A test."])
        except TagmateError as error:
            pytest.skip(str(error))
        finally:
            await embedder.close()
    return next(cache.glob(pattern)).parent
