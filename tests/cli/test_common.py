import pytest

from tagmate.cli.common import operator_scope
from tagmate.core.chat import Role
from tagmate.core.errors import TagmateError
from tests.fakes.slack import DM, GENERAL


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
