"""A fake Bot API on a loopback port, with Telegram's limits enforced.

    async with FakeTelegram() as telegram:
        ...  # Start the app, in this process or another, with the variables in `telegram.env`.
        chat = telegram.add_chat("supergroup")
        telegram.say(chat, ALICE, f"@{USERNAME} hello")
        [reply] = await telegram.until(lambda: telegram.replies(chat))

`world.py` has what people can do, `methods.py` what the bot can, and `rules.py` the limits. Where
the Bot API's schema is at hand, `spec.py` checks every request, result and update against it.
"""

from tests.fakes.telegram.server import FakeTelegram
from tests.fakes.telegram.world import ADMIN, ALICE, BOB, BOT, USERNAME

__all__ = ["ADMIN", "ALICE", "BOB", "BOT", "USERNAME", "FakeTelegram"]
