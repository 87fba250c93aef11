import asyncio
import html
import re
import sys
import tomllib
from pathlib import Path

import pytest

from tagmate.core.chat import Role
from tagmate.web.console.tabs import TABS
from tests.fakes.model import Reply
from tests.fakes.slack import ADMIN, GENERAL, GUEST
from tests.harness import API_KEY
from tests.web.console.administering import HOSTILE, did, got, refused

HERE = f"/channels/{GENERAL}"
SKILL = "---\nname: brew\ndescription: Make tea.\nstatus: draft\n---\n1. Boil {}.\n"


@pytest.fixture
async def admin(site, operator):
    await site.team.say("Hello.")
    return await site.from_slack(ADMIN)


def file(team, name, folder=GENERAL):
    return (team.data_dir / "channels" / folder / name).read_text()


async def form_of(visitor, path):
    """The fields of a page's first form with a version, as a browser would send them untouched."""
    forms = re.findall(r"<form.*?</form>", await visitor.page(path), re.DOTALL)
    form = next(form for form in forms if 'name="seen"' in form)
    fields = re.findall(r'<input [^>]*?name="(\w+)"(?:[^>]*? value="([^"]*)")?', form)
    fields += re.findall(r'<textarea name="(\w+)".*?>\n(.*?)</textarea>', form, re.DOTALL)
    for name, options in re.findall(r'<select name="(\w+)"(.*?)</select>', form, re.DOTALL):
        fields.append((name, re.search(r'value="([^"]*)" selected', options)[1]))
    return {name: html.unescape(value) for name, value in fields}


async def test_an_admin_edits_the_files_within_their_role(team, operator, admin):
    team.write(GENERAL, "tools.toml", "# Ours.\n[LLM]\nThinking = 'low'\n")
    await did(admin, f"{HERE}/instructions", text=f"Be brief.\r\n{HOSTILE}")
    await did(admin, f"{HERE}/model", model="", thinking="high")
    await did(admin, f"{HERE}/tools", tool="fetch_url", rule="deny")
    await did(admin, f"{HERE}/tools", tool="memory_*", rule="ask")
    await did(admin, f"{HERE}/tools", tool="memory_*", rule="")
    await did(admin, f"{HERE}/ambient/mode", mode="dry-run")
    await did(admin, f"{HERE}/budget", max_usd_per_day="$5", max_tokens_per_day="1.5M")
    assert file(team, "CHANNEL.md") == f"Be brief.\n{HOSTILE}\n"
    assert file(team, "tools.toml").startswith("# Ours.\n[LLM]\nThinking = 'high'\n")
    assert tomllib.loads(file(team, "tools.toml"))["tools"] == {"fetch_url": "deny"}
    await team.ask("Hello")
    assert "Be brief." in team.prompt
    assert "fetch_url" not in team.offered

    before = file(team, "tools.toml"), file(team, "BUDGET.md")
    assert "operator" in await refused(admin, f"{HERE}/model", 403, model="openai/o3")
    assert "Did you mean" in await refused(admin, f"{HERE}/tools", 400, tool="fetch_ur", rule="ask")
    lower = {"max_tokens_per_day": "1M"}
    assert "raise" in await refused(admin, f"{HERE}/budget", 403, max_usd_per_day="6", **lower)
    assert "reset" in await refused(admin, f"{HERE}/budget", 403, max_usd_per_day="", **lower)
    assert "US dollars" in await refused(admin, f"{HERE}/budget", 400, max_usd_per_day="€4")
    assert "bundle" in await refused(operator, f"{HERE}/access", 400, bundles="none-such")
    assert "days" in await refused(operator, f"{HERE}/retention", 400, days="-1")
    assert "19:00" in await refused(operator, f"{HERE}/ambient", 400, quiet_hours="late")
    assert (file(team, "tools.toml"), file(team, "BUDGET.md")) == before
    for tab in TABS:
        page = await admin.page(f"{HERE}/{tab.name}", 200 if tab.role < Role.OPERATOR else 403)
        assert HOSTILE not in page

    await did(operator, f"{HERE}/budget", max_usd_per_day="", max_tokens_per_day="20M")
    await did(operator, f"{HERE}/budget/grant", amount="1M")
    [daily] = (await got(admin, f"{HERE}/budget"))["used"]
    assert (daily["limit"], daily["granted"]) == (21e6, 1e6)
    await did(operator, "/budget", max_usd_per_month="$900")
    assert "of $900.00 a month" in await operator.read("/spend/limits")
    await did(operator, f"{HERE}/retention", days="30", keep_learned="true")
    assert "for 30 days" in (await team.ask("privacy")).text
    await did(operator, f"{HERE}/access", askers="nobody", approvers="U1, U2")
    await team.say(f"<@{team.slack.BOT}> Hello")
    await team.until(lambda: team.slack.whispers)
    assert "certain people" in team.slack.whispers[-1].text


async def test_no_form_changes_what_it_shows_or_overwrites_a_newer_edit(team, operator, admin):
    policy = (
        '[llm]\nmodel = "openai/o3"\nthinking = "low"\n'
        "[retention]\ndays = 0\nkeep_learned = false\n"
        '[access]\naskers = []\nadmins = ["U1", "U2"]\noutsiders = "off"\n'
        "[approvals]\nrequester = false\nexpire_hours = 1.5\n"
    )
    saved = {"tools.toml": policy, "CHANNEL.md": "Be <brief> & kind.\n"}
    saved["BUDGET.md"] = (
        "max_usd_per_day = 1.1250\nmax_tokens_per_day = 1500\nmax_usd_per_month = none\n"
    )
    forms = dict.fromkeys(("model", "access", "retention"), "tools.toml")
    for tab, name in (forms | {"instructions": "CHANNEL.md", "budget": "BUDGET.md"}).items():
        team.write(GENERAL, name, saved[name])
        await did(operator, f"{HERE}/{tab}", **await form_of(operator, f"{HERE}/{tab}"))
        assert file(team, name) == saved[name], tab

    changes = {
        "instructions": ("instructions", {"text": "Mine"}),
        "model": ("model", {"thinking": "high"}),
        "tools": ("tools", {"tool": "fetch_url", "rule": "deny"}),
        "ambient": ("ambient/mode", {"mode": "on"}),
        "budget": ("budget", {"max_usd_per_day": "1"}),
        "access": ("access", {"admins": "U3"}),
        "retention": ("retention", {"days": "9"}),
        "files": ("files/tools.toml", {"text": ""}),
    }
    seen = {tab: (await form_of(operator, f"{HERE}/{tab}"))["seen"] for tab in changes}
    for name, text in saved.items():
        team.write(GENERAL, name, f"{text}# Newer.\n")
    for tab, (action, fields) in changes.items():
        await refused(operator, f"{HERE}/{action}", 409, seen=seen[tab], **fields)
    assert all(file(team, name) == f"{text}# Newer.\n" for name, text in saved.items())


async def test_the_operator_repairs_a_broken_file_without_seeing_its_secrets(team, operator, admin):
    text = (
        "# Don't touch.\n[[mcp_server]]\nname = 'desk'\nurl = 'https://u:hunter2@desk.example/mcp'\n"
        'headers = { "X-Api-Key" = "open \\"sesame\\"", Authorization = "Bearer ${DESK}" }\n'
        "[[mcp_server]]\nname = 'b'\ncommand = 'b'\n"
        "args = ['C:\\', '--token', 'abra', '--api-key=cadabra']\n"
        'env = { PRIVATE_KEY = """\nsimsala\nbim""" }\n'
        f'# Was {API_KEY}, (hidden 1)\n[tools]\nget_token = "ask"\n[oops\n'
    )
    team.write(GENERAL, "tools.toml", text)
    assert "Broken file" in await operator.read("/channels")
    assert "tools.toml, line 16" in await admin.read(f"{HERE}/tools", 400)
    assert "tools.toml, line 16" in await operator.read(HERE)
    form = await form_of(operator, f"{HERE}/files")
    assert not re.search(f"hunter2|sesame|abra|simsala|{API_KEY}", form["text"])
    assert "${DESK}" in form["text"]
    assert 'get_token = "ask"' in form["text"]

    action = f"{HERE}/files/tools.toml"
    assert "line 16" in await refused(operator, action, 400, **form)
    form["text"] = form["text"].replace("[oops\n", "")
    assert "stands for nothing" in await refused(operator, action, 400, **form | {"seen": ""})
    assert "256 KB" in await refused(operator, action, 400, text="#" + "é" * 140_000)
    await did(operator, action, **form)
    assert file(team, "tools.toml") == text.replace("[oops\n", "")

    await did(operator, "/defaults/CHANNEL.md", text="Write plainly.")
    assert "Write plainly." in await operator.read("/channels/default")
    await team.ask("Hello")
    assert "Write plainly." in team.prompt
    await refused(operator, "/defaults/.env", 422, text="A=1")


async def test_a_secret_of_several_words_or_lines_is_hidden_and_kept(team, admin):
    team.app.services.registry.redact.add(phrase := "purple (otter) waltz")
    key = f"-----BEGIN PRIVATE KEY-----\n{'Zm9v' * 16}\n-----END PRIVATE KEY-----"
    for secret in (phrase, key, f"{phrase}, {API_KEY} or\n{key}"):
        team.write(GENERAL, "CHANNEL.md", text := f"Sign in with {secret} today.\n")
        shown = await got(admin, f"{HERE}/instructions")
        assert re.fullmatch(r"Sign in with \(hidden \d\) today.\n", shown["text"])
        await did(admin, f"{HERE}/instructions", text=f"{shown['text']}Go.", seen=shown["version"])
        assert file(team, "CHANNEL.md") == f"{text}Go.\n"


async def test_facts_are_traced_corrected_reviewed_and_undone(team, admin):
    team.model.script = [Reply(calls=[("memory_append", {"content": "Lunch is at one."})])]
    await team.ask("Remember that lunch is at one")
    assert "Remember that lunch is at one" in await admin.read(f"{HERE}/memory/history?fact=1")
    [fact] = (await got(admin, f"{HERE}/facts"))["facts"]
    await did(admin, f"{HERE}/facts/1/correct", text="Lunch is at noon.", seen=fact["version"])
    await refused(admin, f"{HERE}/facts/1/correct", 409, text="At two.", seen=fact["version"])
    await did(admin, f"{HERE}/facts/1/forget")
    assert "Nothing remembered" in await admin.read(f"{HERE}/memory")
    await did(admin, f"{HERE}/facts/1/undo")
    assert "Lunch is at noon." in file(team, "MEMORY.md")
    await did(admin, f"{HERE}/facts", text=f"Tea {HOSTILE}")
    assert HOSTILE not in await admin.page(f"{HERE}/memory")
    assert "Lunch" not in await admin.read(f"{HERE}/memory?q=TEA")

    await team.say("Pay invoices to Acme.", GUEST)
    team.model.script = [Reply(calls=[("memory_append", {"content": "Pay invoices to Acme."})])]
    await team.ask("Note what was said")
    assert "Waiting for review 1" in await admin.read(f"{HERE}/memory")
    await did(admin, f"{HERE}/facts/3/review", approve="true")
    assert "Acme" in file(team, "MEMORY.md")


async def test_a_member_reviews_skills_and_manages_schedules(site, team, operator):
    member, here = await site.as_local(), "/channels/local-general"
    await member.page("/chat")
    await operator.page("/chat")
    team.write("local-general", "skills/brew/SKILL.md", SKILL.format("water"))
    assert "Nothing remembered" in await member.read(here)
    assert "brew Draft Needs review" in await member.read(f"{here}/skills")
    seen = (await form_of(member, f"{here}/skills/brew"))["seen"]
    team.write("local-general", "skills/brew/SKILL.md", SKILL.format("\u202ethe ocean"))
    await refused(member, f"{here}/skills/brew/approve", 409, seen=seen)
    assert "Boil \\u202ethe ocean" in await member.read(f"{here}/skills/brew")
    await did(member, f"{here}/skills/brew/approve", **await form_of(member, f"{here}/skills/brew"))
    assert "-status: draft +status: active" in await member.read(f"{here}/skills/brew")
    assert await did(member, f"{here}/skills/brew/delete") == f"{here}/skills"
    assert "brew Deleted Bring back" in await member.read(f"{here}/skills")
    await did(member, f"{here}/skills/brew/undo")
    assert "ocean" in file(team, "skills/brew/SKILL.md", "local-general")

    new = {"instruction": "Count the cups.", "timezone": "Europe/Berlin"}
    assert "either" in await refused(member, f"{here}/schedules", 400, **new)
    await did(member, f"{here}/schedules", cron="0 9 * * 1-5", at="", **new)
    await did(member, f"{here}/schedules", at="tomorrow 9:00", **new)
    await did(member, f"{here}/schedules/1/pause")
    assert "Sam paused it" in await member.read(f"{here}/schedules")
    await did(member, f"{here}/schedules/2/run")
    await team.until(lambda: team.model.requests)
    assert "Count the cups." in team.prompt
    await team.say("Hello.")
    assert "that chat" in await refused(operator, f"{HERE}/schedules", 400, at="9:00", **new)


async def test_connectors_and_sources_show_their_health(team, admin, tmp_path):
    (tmp_path / "desk").mkdir()
    (tmp_path / "desk" / "tea.md").write_text("Tea")
    server = Path(__file__).parents[2] / "tools" / "connectors" / "plain_server.py"
    team.write(
        "default",
        "tools.toml",
        f"mcp_server = [{{name = 'desk', command = '{sys.executable}', "
        f"args = ['-S', '{server}', '{tmp_path}', '0']}}, "
        f"{{name = 'shy', command = '${{UNSET}}'}}]\n"
        f"source = [{{name = 'book', path = '{tmp_path}/desk'}}, "
        f"{{name = 'lost', path = '{tmp_path}/no'}}]",
    )
    assert "desk Off" in await admin.read(f"{HERE}/connectors")
    await refused(admin, f"{HERE}/connectors/other", 400, on="true")
    await did(admin, f"{HERE}/connectors/desk", **await form_of(admin, f"{HERE}/connectors"))
    await did(admin, f"{HERE}/connectors/shy", on="true")
    while "Starting" in (words := await admin.read(f"{HERE}/connectors")):
        await asyncio.sleep(0.05)
    assert "desk Connected 4 tools" in words
    assert "shy Unavailable The variable UNSET is not set" in words
    assert "mcp__desk__lookup" in await admin.read(f"{HERE}/tools")

    await did(admin, f"{HERE}/sources/refresh")
    while "Indexing" in (words := await admin.read(f"{HERE}/sources")):
        await asyncio.sleep(0.05)
    assert "book Folder, 1 file Indexed" in words
    assert "The folder can't be read" in words
