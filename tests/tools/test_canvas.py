from tests.fakes.slack import GENERAL
from tests.harness import API_KEY
from tests.tools.using import use


def canvas(markdown="# Plan"):
    return "create_canvas", {"title": "Launch\nplan", "markdown": markdown}


async def test_a_canvas_is_made_in_this_channel(team):
    await team.start()
    [result] = await use(team, canvas(f"# Plan\n{API_KEY} ![](@U0BOB) <!channel>"))
    [(id_, made)] = team.slack.canvases.items()
    assert result.endswith(id_) and "create_canvas" not in team.offered
    assert GENERAL in made.values() and made["title"] == "Launch plan" and "# Plan" in str(made)
    assert not [text for text in (API_KEY, "![", "<!channel>") if text in str(made)]


async def test_a_missing_scope_is_named(team):
    await team.start()
    team.slack.scopes.remove("canvases:write")
    [result] = await use(team, canvas())
    assert result.startswith("Error") and "canvases:write" in result


async def test_one_request_makes_only_a_few(team):
    await team.start()
    results = await use(team, *[canvas()] * 4)
    assert len(team.slack.canvases) == 3 and "at most 3" in results[-1]
