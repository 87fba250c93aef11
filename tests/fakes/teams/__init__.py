"""A fake Teams on a loopback port: Entra, the Bot Connector, Graph and SharePoint.

    async with FakeTeams() as teams:
        ...  # Start the app, in this process or another, with the variables in `teams.env`.
        chat = teams.add_chat("channel")
        asked = await teams.say(chat, ALICE, "hello", mention=True)
        ...  # `chat.ours` lists the bot's messages.

Acting as people: say, edit, delete, click, react, consent, update, or deliver for any activity.
Each waits for the endpoint's answer and notes its status in `statuses`, unless `waits` is off.
While the endpoint is down, messages reach only the history.

`permissions` (resource-specific, from the real manifest) and `roles` (granted in Entra) are sets
that can be changed. `fail(name, how)` makes the next call of that handler go wrong. `calls` lists
(name, status), and `violations` what Teams would refuse or mangle. `time_scale` shortens the
windows of rate limits.
"""

from tests.fakes.teams.server import FakeTeams
from tests.fakes.teams.tenant import ADMIN, ALICE, APP, BOB, GUEST, OUTSIDER, TENANT

__all__ = ["ADMIN", "ALICE", "APP", "BOB", "GUEST", "OUTSIDER", "TENANT", "FakeTeams"]
