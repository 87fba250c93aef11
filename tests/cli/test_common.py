import pytest

from tagmate.cli.common import operator_scope
from tagmate.core.chat import Role
from tagmate.core.errors import TagmateError
from tests.fakes.slack import DM, GENERAL
from tests.governance.commandline import tagmate


async def test_a_channel_is_found_by_folder_id_or_name(team):
    services = (await team.start()).app.services
    await team.ask("help")
    await team.say("help", channel=DM)
    for name in (GENERAL, GENERAL.lower(), "#General", " general "):
        scope = await operator_scope(services, name)
        assert (scope.channel.id, scope.person.role) == (GENERAL, Role.OPERATOR)
    for name in ("#nowhere", "", "#"):
        with pytest.raises(TagmateError, match=rf"Known: .*{GENERAL} \(#general\)"):
            await operator_scope(services, name)

    assert (await operator_scope(services, "local-general")).channel.platform == "local"
    with pytest.raises(TagmateError, match=f"Choose one of: {GENERAL}, local-general"):
        await operator_scope(services, "#general")


@pytest.mark.parametrize(
    "command", ["memory list", "memory history", "memory review", "skills list", "skills show door"]
)
async def test_a_secret_that_only_another_channels_connector_names_stays_one(team, command):
    team.env["DESK"] = secret = "q7f3k9d2w8h5"
    server = '[[mcp_server]]\nname = "desk"\ncommand = "desk"\nenv = { TOKEN = "${DESK}" }'
    team.write("local-ops", "tools.toml", server)
    team.write("local-general", "MEMORY.md", f"- The desk opens with {secret}\n")
    team.write("local-general", "skills/door.md", f"---\ndescription: Say {secret}\n---\nKnock.")
    said = (await tagmate(team, *command.split())).stdout
    assert "[redacted]" in said or command == "memory review"
    assert secret not in said + (await tagmate(team, "memory", "history")).stdout


@pytest.mark.parametrize("command", ["budget", "ambient status", "schedules list", "webhooks list"])
async def test_a_look_takes_other_plugins_tables_and_names_a_real_fault(team, command):
    words = *command.split(), "-c", "local-general"
    plain = (await tagmate(team, *words)).output
    team.write("default", "tools.toml", "[retention]\n[skills]\n")
    assert (await tagmate(team, *words)).output == plain
    team.write("default", "tools.toml", "[skills]\n[retentoin]\n")
    with pytest.raises(TagmateError, match=r"line 2.*Did you mean \[retention\]"):
        await tagmate(team, *words)


async def test_an_answer_says_whose_and_where_it_is(team):
    said = (await tagmate(team, "schedules", "list")).stderr
    assert said == "No schedules in local-general. For another channel, add -c.\n"
    team.write("local-ops", "BUDGET.md", "max_usd_per_person_per_day = 5")
    said = (await tagmate(team, "budget", "-c", "local-ops")).stdout
    assert "- You (each person has this limit): $0.00 of $5.00" in said
