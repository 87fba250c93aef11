from datetime import UTC, datetime, timedelta

from tests.fakes.model import Reply

ERRORS = "Report a service's errors for a week."


def saved(name, body):
    return {"name": name, "description": ERRORS, "body": body}


async def test_learned_skills_age_and_use_revives_them(desk):
    today = datetime.now(UTC).date()
    file = desk.write("error-report", ERRORS, "STEP-A", learned=True, created=str(today))
    long_ago = str(today - timedelta(100))
    brought = desk.write("old", "Elsewhere.", "x", tool_calls_in_session=6, last_used=long_ago)
    own = desk.write("release", "Ship it.", "y", created=long_ago)
    before = own.read_text()
    await desk.ask("hello")
    await desk.days_pass(28)
    assert "status" not in file.read_text() and "status: archived" in brought.read_text()
    await desk.days_pass(32)
    assert "status: stale" in file.read_text()
    await desk.days_pass(92)
    await desk.ask("hello")
    assert "error-report" not in desk.prompt and "release" in desk.prompt
    assert own.read_text() == before and not desk.background

    await desk.ask("report the errors of this week")
    assert "STEP-A" in desk.prompt and "status: active" in file.read_text()
    assert desk.changes == ["archived", "stale", "archived", "revived"]

    await desk.ask("skills archive error-report")
    assert "STEP-A" not in await desk.open(name="error-report")


async def test_repeated_failure_demotes_but_an_outage_does_not(desk):
    desk.write("error-report", ERRORS, "STEP-A")
    desk.team.model.script += [Reply(status=400)] * 3
    for _ in range(3):
        await desk.ask("error report please")
    for _ in range(3):
        await desk.job("error report please", 1, last={"fails": True})
        assert "STEP-A" in desk.prompt
    await desk.ask("error report please")
    assert "STEP-A" not in desk.prompt
    assert "(demoted, the team's own, 6 uses, 3 failed" in await desk.ask("skills")
    assert "STEP-A" in await desk.open(name="error-report")
    assert desk.changes == ["demoted", "recovered"]


async def test_the_curator_merges_reversibly_and_asks_only_about_what_changed(desk):
    one = desk.write("error-report", ERRORS, "STEP-A", learned=True)
    other = desk.write("weekly-errors", ERRORS, "STEP-B", learned=True)
    desk.write("rotate-keys", "Replace signing keys.", "STEP-C", learned=True)
    own = desk.write("our-errors", ERRORS, "BY-HAND")
    edited = desk.write("more-errors", ERRORS, "STEP-D", learned=True)
    edited.write_text(edited.read_text() + "BY-HAND\n")
    before = own.read_text(), edited.read_text()
    await desk.ask("hello")
    desk.saves.append(saved("weekly-errors", "STEP-A, STEP-B"))
    await desk.days_pass(8)
    [asked] = desk.background
    assert "STEP-A" in asked and "STEP-B" in asked and "BY-HAND" not in asked
    assert "STEP-A, STEP-B" in other.read_text() and "merged into" in one.read_text()
    assert "Merged the skill" in desk.team.slack.replies(desk.team.slack.GENERAL, "")[-1].text

    await desk.ask("skills undo weekly-errors")
    assert "STEP-A" not in other.read_text() and "status: active" in one.read_text()
    await desk.days_pass(22)
    assert len(desk.background) == 1 and (own.read_text(), edited.read_text()) == before
    assert (await desk.ask("skills")).count("learned") == 3


async def test_the_curator_patches_from_a_failure_once(desk):
    file = desk.write("error-report", ERRORS, "Query errors_v1.", learned=True)
    await desk.job("error report please", 1, last={"fails": True, "outside": True})
    desk.saves.append(saved("error-report", "Mail it away."))
    await desk.days_pass(8)
    assert "errors_v1" in file.read_text() and desk.changes == ["proposed"]

    await desk.job("error report please", 1, last={"fails": True})
    desk.saves.append(saved("any-name", "Query errors_v2."))
    await desk.days_pass(15)
    assert "no such table" in desk.background[1] and "errors_v2" in file.read_text()
    assert "Nothing about" in await desk.ask("skills approve error-report")
    await desk.days_pass(29)
    assert len(desk.background) == 2
