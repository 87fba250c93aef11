"""A newcomer, in a real Chromium, from an empty data folder."""

import asyncio
import re
import signal

from tests.fakes.model import Reply
from tests.harness import API_KEY
from tests.web.console.visiting import chromium, first_start

HOSTILE = '<img src=x onerror="document.title=1"> ![leak](http://127.0.0.1:9/leak.png)'


async def test_from_an_empty_folder_to_a_working_teammate(team):
    team.env["TAGMATE_RUN_SUMMARIES"] = "false"  # Only the requests below reach the model.
    link = await first_start(team)
    async with chromium() as page:
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        await page.goto(link)
        await page.get_by_role("button", name="Continue").press("Enter")
        await choose_a_model(page, team)
        await chat_with_an_approval(page, team)
        await edit_memory_and_budget(page, team)
        await keep_unsaved_text(page)
        await connect_slack(page, team)
        assert all(url.startswith(link.partition("/sign-in")[0]) for url in fetched)

        await page.context.clear_cookies()
        status, out, err = await team.cli("console")
        assert status == 0, err
        await page.set_viewport_size({"width": 390, "height": 800})
        await page.goto(out.strip())
        await button(page, "Continue").click()
        await page.get_by_role("link", name=re.compile("Post lunch")).click()
        await page.get_by_text("It is posted.").wait_for()
        assert await page.evaluate("document.documentElement.scrollWidth") <= 390

        await team.kill(signal.SIGTERM)  # With a page still listening for news.
    assert team.process.returncode == 0
    assert "Traceback" not in team.log
    assert API_KEY not in team.log
    assert "No Tagmate is serving" in (await team.cli("console"))[2]


def button(page, name):
    return page.get_by_role("button", name=name)


async def choose_a_model(page, team):
    team.model.script = [Reply(status=401)]
    await page.get_by_role("link", name="Own server").click()
    await page.get_by_label("Address").fill(team.model.url)
    await page.get_by_label("API key").fill(API_KEY)
    await page.get_by_role("textbox", name="Model", exact=True).fill("gpt-4o")
    await button(page, "Test and save").click()
    await page.get_by_role("alert").wait_for()
    await button(page, "Test and save").click()  # What was typed is still there.
    await page.get_by_text("What can I help with?").wait_for()


async def chat_with_an_approval(page, team):
    team.write("local-general", "tools.toml", '[tools]\npost_to_channel = "ask"')
    going_on = asyncio.Event()
    post = Reply(calls=[("post_to_channel", {"text": "Lunch at one"})])
    team.model.script = [
        Reply(f"{HOSTILE} I read it, and more", hold=going_on),
        post,
        "It is posted.",
    ]
    box = page.get_by_role("textbox", name="Message")
    menu = {"name": "menu.csv", "mimeType": "text/csv", "buffer": b"Soup,4711"}
    await page.get_by_label("Attach files").last.set_input_files(menu)
    await box.fill("Post lunch soon")
    await box.press("Enter")
    await page.get_by_text("I read it").wait_for()
    assert "Soup,4711" in team.prompt
    await box.fill("Do it now")
    going_on.set()
    await button(page, "Stop").wait_for(state="detached")
    assert await page.locator(".prose img").count() == 0
    await box.press("Enter")  # The update left it as it was.
    await button(page, "Allow once").click()
    await page.get_by_text("It is posted.").wait_for()
    await page.get_by_role("link", name=re.compile("Lunch at one")).wait_for()
    assert [row["decision"] for row in team.audit("approval")] == ["allowed"]


async def edit_memory_and_budget(page, team):
    await page.get_by_role("link", name="Channels").click()
    for name in ("general Local", "Memory"):
        await page.get_by_role("link", name=name).click()
    await page.get_by_label("New fact").fill("We ship on Thursdays.")
    await button(page, "Remember").click()
    await page.locator("summary", has_text="We ship on Thursdays.").click()
    await page.get_by_label("Fact 1").fill("We ship on Fridays.")
    await button(page, "Save").click()
    await page.locator("summary", has_text="We ship on Fridays.").wait_for()

    await page.get_by_role("link", name="Budget").click()
    await page.get_by_label("This channel, a day, in tokens").fill("750k")
    async with page.expect_event("load"):
        await button(page, "Save limits").click()
    await page.get_by_role("link", name="Chat", exact=True).click()
    box = page.get_by_role("textbox", name="Message")
    await box.fill("When do we ship?")
    await box.press("Enter")
    await page.get_by_text("Done.", exact=True).wait_for()
    assert "Fridays" in team.prompt
    assert "Thursdays" not in team.prompt
    await box.fill("budget")
    await box.press("Enter")
    await page.get_by_text(re.compile("750(,000|k)")).first.wait_for()


async def keep_unsaved_text(page):
    await page.get_by_role("link", name="Channels").click()
    await page.get_by_role("link", name="Defaults").click()
    await page.get_by_role("textbox", name="Instructions").fill("Be brief.")
    await page.get_by_role("textbox", name="Budget").fill("max_tokens_per_day = 5M")
    asked = []
    page.on("dialog", lambda dialog: asked.append(dialog.type) or dialog.accept())
    for _ in range(2):  # Only the first time is there anything to lose.
        async with page.expect_event("load"):
            await button(page, "Save").first.click()
        assert asked == ["beforeunload"]


async def connect_slack(page, team):
    await page.get_by_role("link", name="Set-up").click()
    await page.get_by_role("link", name="Slack").click()
    await page.get_by_label("App-level token").fill(team.slack.app_token)
    await page.get_by_label("Bot token").fill(team.slack.bot_token)
    await button(page, "Connect").click()
    await page.get_by_text("Connected", exact=True).wait_for()
    assert (await team.ask("Hello")).text == "Done."
