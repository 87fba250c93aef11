import asyncio

from tests.fakes.model import Reply, text_of
from tests.fakes.slack import ALICE, GENERAL


def delegating(child):
    """A model whose parent starts two sub-tasks, then tries to answer at once."""

    def respond(body):
        text = text_of(body)
        if "Your task: " in text:
            return child(text.partition("Your task: ")[2].split()[0], body)
        if "Sub-task 2 has started" not in text:
            return Reply(calls=[("start_subtask", {"instruction": part}) for part in ("A", "B")])
        reports = [line.strip() for line in text.splitlines() if line.strip().startswith("found-")]
        return f"All: {sorted(reports)}" if reports else "I'll report back."

    return respond


async def answered(team):
    return await team.until(lambda: [r for r in team.slack.replies(GENERAL) if r.footer])


async def test_a_request_ends_only_when_its_sub_tasks_have(team):
    await team.start(TAGMATE_MAX_RUNS=1)  # A waiting parent must not hold the only place.
    hold = asyncio.Event()
    team.model.respond = delegating(lambda part, _: Reply(f"found-{part}", hold=hold))
    await team.slack.mention(GENERAL, ALICE, "research")
    await team.until(
        lambda: [r for r in team.slack.replies(GENERAL) if "2 sub-tasks" in str(r.steps)]
    )
    hold.set()
    await answered(team)
    assert [r.text for r in team.slack.replies(GENERAL)] == ["All: ['found-A', 'found-B']"]
    [task] = team.rows("SELECT used FROM spend WHERE account LIKE 'run:%'")
    [total] = team.rows("SELECT sum(input + output) AS used FROM usage")
    assert task == total


async def test_stop_ends_the_sub_tasks_too(team):
    await team.start()
    team.model.respond = delegating(lambda *_: Reply("…", hold=asyncio.Event()))
    thread = await team.slack.mention(GENERAL, ALICE, "research")
    await team.until(
        lambda: team.rows("SELECT 1 FROM runs WHERE state = 'waiting' AND kind = 'mention'")
    )
    await team.until(lambda: team.model.active == 2)
    await team.say("stop", thread=thread)
    await team.until(lambda: not team.model.active)
    [reply] = team.slack.replies(GENERAL)
    assert reply.text.startswith("Stopped by")


async def test_sub_tasks_pass_the_same_gate_and_start_none_of_their_own(team):
    ran = []

    def plugin(registry):
        @registry.tool(rule="ask")
        async def launch(ctx):
            """Launches."""
            ran.append(ctx.person.id)
            return "launched"

    def child(part, body):
        if body["messages"][-1]["role"] == "tool":
            return f"found-{body['messages'][-1]['content'].replace(' ', '-')[:14]}"
        return Reply(
            calls=[("launch", {}) if part == "A" else ("start_subtask", {"instruction": "C"})]
        )

    await team.start([plugin])
    team.model.respond = delegating(child)
    await team.slack.mention(GENERAL, ALICE, "research")
    [prompt] = await team.until(lambda: team.slack.ephemerals(ALICE))
    assert not ran
    await team.slack.click(ALICE, prompt, "Allow once")
    [answer] = await answered(team)
    assert answer.text == "All: ['found-Error:-No-tool', 'found-launched']" and ran == [ALICE]


async def test_a_failed_sub_task_is_reported_to_its_parent(team):
    await team.start()
    team.model.respond = delegating(lambda part, _: "found-A" if part == "A" else Reply(status=400))
    await team.slack.mention(GENERAL, ALICE, "research")
    await answered(team)
    assert "Sub-task 2 failed" in team.prompt
