import asyncio
import runpy
import time
from pathlib import Path

import pytest

from tagmate.core.chat import Channel, Message, Person, Place, Role
from tagmate.platforms.local.platform import Local
from tagmate.runtime.tool import from_function
from tests.fakes.model import Reply
from tests.fakes.slack import GENERAL


async def test_every_built_in_plugin_loads(team):
    await team.start()
    assert team.app.services.registry.failures == {}


async def test_a_plugin_that_fails_to_register_is_left_out_whole(team):
    def broken(registry):
        @registry.tool()
        async def half(ctx):
            """Registered before the failure."""

        raise RuntimeError("no licence")

    await team.start([broken])
    assert (await team.ask("hi")).text == "Done." and "half" not in team.offered
    assert team.app.services.registry.failures["broken"] == "RuntimeError: no licence"


@pytest.mark.parametrize(
    "hook",
    ["on_start", "on_message", "section", "briefing", "toolset", "result_filter", "after_run"],
)
async def test_a_hook_that_raises_takes_nothing_down(team, hook):
    def explode(*args):
        raise RuntimeError(hook)

    await team.start([lambda registry: getattr(registry, hook)(explode)])
    team.model.script = [Reply(calls=[("post_to_channel", {"text": "News."})]), "Posted it."]
    assert (await team.ask("hi")).text == "Posted it."
    assert f"RuntimeError: {hook}" in team.app.services.registry.failures.values()


async def test_a_command_answers_while_its_thread_is_busy(team):

    def plugin(registry):
        @registry.command(r"shout (?P<word>\w+)", "shout WORD", "Shouts")
        async def shout(ctx, word):
            return f"{word.upper()}, {ctx.person.name}!"

    await team.start([plugin], TAGMATE_MAX_RUNS=1)
    team.model.script = [Reply("", hold=asyncio.Event())]
    thread = await team.slack.mention(GENERAL, team.slack.ALICE, "think hard")
    await team.until(lambda: team.model.active)
    await team.slack.mention(GENERAL, team.slack.BOB, "Shout hey", thread=thread)
    await team.until(lambda: "HEY, Bob!" in [r.text for r in team.slack.replies(GENERAL)])
    assert len(team.model.requests) == 1


async def test_the_example_plugin(team):
    example = Path(__file__).parents[2] / "examples" / "plugin" / "tagmate_dice.py"
    await team.start([runpy.run_path(str(example))["register"]])
    await team.say("Good luck!")
    assert (await team.ask("roll d1")).text == "🎲 1 🍀"
    team.model.script = [Reply(calls=[("roll_die", {"sides": 1})])]
    await team.ask("pick one for me")
    assert team.results == ["1"]


async def test_a_plugin_can_add_a_platform(team):
    channel = Channel("pager", "", "ops", "ops", "public")

    class Pager(Local):
        name = "pager"

        async def listen(self, inbox):
            author = Person("u1", "Alice", Role.MEMBER)
            await inbox.receive(Message(Place(channel), "m1", author, "hi", time.time(), True))
            await asyncio.Event().wait()

        async def send(self, place, post, key):
            await self.edit(place, key, post, key)
            return key

        async def edit(self, place, message_id, post, key):
            shown[message_id] = post.text

    shown = {}
    await team.start([lambda registry: registry.add_platform(Pager(team.data_dir))])
    await team.until(lambda: list(shown.values()) == ["Done."])


def test_a_tool_of_the_wrong_shape_is_refused_with_the_reason():
    def plain(ctx, sides: int): ...

    async def untyped(ctx, sides): ...

    for function, reason in ((plain, "async def plain"), (untyped, "needs a type for sides")):
        with pytest.raises(TypeError, match=reason):
            from_function(function)
