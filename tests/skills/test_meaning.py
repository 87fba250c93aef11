import tomllib
from pathlib import Path

from tagmate.cli.common import operator_scope
from tagmate.skills.matching import matching
from tagmate.skills.shelf import shelf_of
from tests.fakes.slack import GENERAL
from tests.skills.conftest import Desk

LABELS = tomllib.loads(Path(__file__).with_name("requests.toml").read_text())


async def test_the_default_model_loads_skills_for_other_words_and_seldom_for_other_requests(
    team, model_folder, monkeypatch
):
    monkeypatch.setattr("tagmate.recall.search.RANK_SECONDS", 20)
    await team.start(TAGMATE_EMBEDDINGS="local", HF_HOME=model_folder.parents[3], HF_HUB_OFFLINE=1)
    desk, services = Desk(team), team.app.services
    for name, skill in LABELS["skills"].items():
        when = "".join(f"- {example}\n" for example in skill.get("when", ()))
        desk.write(name, skill["description"], f"## When to use\n{when}\n## Steps\nDo {name}.")
    await desk.ask("hello")
    assert await services.search.finish() == []
    await desk.ask("give this buyer back what they paid")
    assert "Do refund-customer." in desk.prompt

    scope = await operator_scope(services, GENERAL)
    skills = shelf_of(services, GENERAL).skills.values()

    async def loaded(request):
        return [skill.name for skill in await matching(scope, skills, request)]

    asked = [(name, text) for name, skill in LABELS["skills"].items() for text in skill["asked"]]
    right = [name in await loaded(text) for name, text in asked]
    wrong = [bool(await loaded(text)) for text in LABELS["unrelated"]]
    assert sum(right) > 0.55 * len(right) and sum(wrong) < 0.2 * len(wrong)
