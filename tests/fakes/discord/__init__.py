"""A fake Discord on a loopback port: the HTTP API and the Gateway, with Discord's limits enforced.

    async with FakeDiscord() as discord:
        ...  # Start the app, in this process or another, with the variables in `discord.env`.
        server = await discord.add_server("Acme")
        general = await discord.add_room(server, "general")
        root = await discord.say(general, ALICE, f"<@{BOT}> hello")

`world.py` has what people do, `routes.py` the API, and `server.py` the faults (`fail`) and the
record (`calls`, `violations`). `gateway` can be dropped, silenced or told to close.
`time_scale` shortens the rate windows. Where Discord's OpenAPI file is at hand, `spec.py` checks
every request against it.
"""

from tests.fakes.discord.server import FakeDiscord
from tests.fakes.discord.world import ADMIN, ALICE, BOB, BOT, OTHER_BOT, OWNER

__all__ = ["ADMIN", "ALICE", "BOB", "BOT", "OTHER_BOT", "OWNER", "FakeDiscord"]
