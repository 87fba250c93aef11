"""Each role against each action, through each surface, on one server.

In chat everyone is in the same Slack channel. The console takes no Slack member, so there the
three roles that have rights use local accounts, and the others are handed a session and a token
that they could never get. The CLI is the operator.
"""

import asyncio
import contextlib
import copy
import itertools
import re
import sqlite3
from dataclasses import dataclass, field, replace

import pytest
from typer.testing import CliRunner

from tagmate.cli import build
from tagmate.core.chat import Person, Role
from tagmate.platforms.local.names import local_channel
from tagmate.skills.text import Content
from tagmate.store.channels import save_channel
from tagmate.web.console import sessions, tokens
from tests.fakes.model import Reply, text_of
from tests.fakes.slack import ADMIN, ALICE, BOB, GENERAL, GUEST, OTHER_BOT, OUTSIDER, RANDOM
from tests.fakes.slack.workspace import TEAM, buttons_in
from tests.web.console.administering import API
from tests.web.console.conftest import site  # noqa: F401

PEOPLE = {
    Role.BOT: OTHER_BOT,
    Role.OUTSIDER: OUTSIDER,
    Role.GUEST: GUEST,
    Role.MEMBER: ALICE,
    Role.ADMIN: ADMIN,
    Role.OPERATOR: BOB,
}
LOCAL = "local-general"
MEMBER, LEADER, OPERATOR = Role.MEMBER, Role.ADMIN, Role.OPERATOR


@dataclass
class Action:
    """`…` is the channel's path. `$fact`, `$schedule`, `$skill` and `$draft` are made afresh for
    whoever may act, `$n` is a number that falls and `$up` one that rises."""

    least: Role
    chat: str = ""
    web: str = ""  # Posted to, by a form and by the API, if there is a body. Otherwise read.
    body: dict | None = None
    tool: str = ""
    arguments: dict = field(default_factory=dict)
    first: str = ""  # A path that the operator posts to before, so that there is something to do.
    or_else: str = ""  # What only those who may are told, where this server can't do it.


def tool(name, **arguments):
    return {"tool": name, "arguments": arguments}


# fmt: off
ACTIONS = [
    *(Action(MEMBER, typed) for typed in (
        "help", "settings", "model", "effort", "fast", "tools", "tools list", "budget", "mcp",
        "ambient", "ambient log", "privacy", "reset", "mute", "unmute", "memory list",
        "memory review", "skills history $skill", "opt out", "opt in",
        "timezone",
    )),
    Action(MEMBER, "memory", "…/facts"),
    Action(MEMBER, "memory history", "…/facts/history"),
    Action(MEMBER, "memory add Desk $n", "…/facts", {"text": "Room $n"},
           **tool("memory_append", content="Locker $n is free")),
    Action(MEMBER, "memory correct $fact Bay $n", "…/facts/$fact/correct", {"text": "Dock $n"},
           **tool("memory_replace", old="Shelf $n", new="Gate $n")),
    Action(MEMBER, "memory forget $fact", "…/facts/$fact/forget", {},
           **tool("memory_forget", fact="Shelf $n")),
    Action(MEMBER, "memory undo", "…/facts/undo", {}, first="…/facts/$fact/forget"),
    Action(MEMBER, "", "…/facts/$fact/undo", {}),
    Action(LEADER, "memory share Floor $n", **tool("memory_share", content="Lift $n is out")),
    Action(MEMBER, "schedules", "…/schedules"),
    Action(MEMBER, "", "…/schedules", {"instruction": "Count $n", "at": "tomorrow 9:00"},
           **tool("schedule_task", instruction="Tally $n", delay_seconds=9000)),
    Action(MEMBER, "schedules pause $schedule", "…/schedules/$schedule/pause", {},
           **tool("pause_scheduled_task", id="$schedule")),
    Action(MEMBER, "schedules resume $schedule", "…/schedules/$schedule/resume", {},
           first="…/schedules/$schedule/pause"),
    Action(MEMBER, "schedules run $schedule", "…/schedules/$schedule/run", {}),
    Action(MEMBER, "schedules delete $schedule", "…/schedules/$schedule/delete", {},
           **tool("cancel_scheduled_task", id="$schedule")),
    Action(MEMBER, "skills", "…/skills"),
    Action(MEMBER, "skills show $skill", "…/skills/$skill"),
    Action(MEMBER, "skills approve $draft", "…/skills/$draft/approve", {"seen": "$digest"}),
    Action(MEMBER, "skills reject $draft", "…/skills/$draft/reject", {}),
    Action(MEMBER, "skills archive $skill", "…/skills/$skill/archive", {}),
    Action(MEMBER, "skills restore $skill", first="…/skills/$skill/archive"),
    Action(MEMBER, "skills undo $skill", first="…/skills/$skill/archive"),
    Action(MEMBER, "skills delete $skill", "…/skills/$skill/delete", {}),
    Action(MEMBER, **tool("write_file", path="notes.txt", text="$n")),
    Action(MEMBER, **tool("share_file", path="notes.txt")),
    Action(MEMBER, **tool("run_python", code="print(1)")),
    Action(MEMBER, **tool("post_to_channel", text="Lunch at $n")),
    Action(MEMBER, **tool("create_canvas", title="Plan", markdown="Step $n")),
    Action(MEMBER, **tool("start_subtask", instruction="Look")),
    Action(MEMBER, **tool("update_checklist", done=[], to_do=["Look"])),
    Action(LEADER, "model openai/gpt-4.1", "…/model", {"model": "openai/gpt-4.1"}),
    Action(OPERATOR, "model gpt-4o-mini", "…/model", {"model": "openai/gpt-4o-mini"}),
    Action(LEADER, "model reset"),
    Action(LEADER, "effort off", "…/model", {"thinking": "off"}),
    Action(LEADER, "effort reset"),
    Action(LEADER, "fast off", or_else="not offered"),
    Action(LEADER, "timezone Europe/Oslo"),
    Action(LEADER, "timezone reset"),
    Action(LEADER, "tools deny web_search", "…/tools", {"tool": "fetch_url", "rule": "deny"}),
    Action(LEADER, "tools reset"),
    Action(LEADER, "mcp deny desk", "…/connectors/desk", {"on": False}),
    Action(LEADER, "mcp reset"),
    Action(LEADER, "ambient off", "…/ambient/mode", {"mode": "off"}),
    Action(LEADER, "", "…/instructions", {"text": "Be brief, $n"}),
    Action(LEADER, "", "…/sources/refresh", {}),
    Action(LEADER, "budget set max_usd_per_day $n", "…/budget", {"max_usd_per_day": "$n"}),
    Action(OPERATOR, "budget set max_tokens_per_day $up", "…/budget",
           {"max_tokens_per_day": "$up"}),
    Action(OPERATOR, "budget reset max_usd_per_day"),
    Action(OPERATOR, "budget grant 1000", "…/budget/grant", {"amount": "1000"}),
    Action(OPERATOR, "", "/budget", {"max_usd_per_month": "$n"}),
    Action(OPERATOR, "", "…/access", {"outsiders": "full"}),
    Action(OPERATOR, "", "…/retention", {"days": "$n"}),
    Action(OPERATOR, "", "…/ambient", {"posts_per_day": 3}),
    Action(OPERATOR, "", "/audit/verify", {}),
    *(Action(LEADER, "", path) for path in ("/audit", "…/budget", "…/access", "…/instructions")),
    Action(OPERATOR, "", "/health"),
]
# fmt: on
BUTTONS = {"stop": MEMBER, "retry": MEMBER, "review": MEMBER, "approve": MEMBER}
BUTTONS |= {"always": LEADER, "failure": LEADER, "grant": OPERATOR}  # On Alice's request.
APART = {"console", "stop"}  # Commands with a step of their own below.
# They exist only with a sandbox, a repository or a bridge, so their roles are tested with those:
# see `held_for_a_member`, and the test of pushing. A new source of tools must be looked at here.
TOOLSETS = {
    "tagmate.tools.workspace.running": {"run_shell"},
    "tagmate.coding.handing": {"start_coding_task", "push_branch"},
    "tagmate.hub.bridge.plugin": {"message_agents"},
    **{f"tagmate.{name}": set() for name in ("tools.connectors.pool", "tools.on_demand")},
    "tagmate.skills.using": set(),
}
POLICY = f"""
[memory]
curate = false
[skills]
learn = false
[access]
outsiders = "full"
[approvals]
approvers = {list(PEOPLE.values())}
[tools]
memory_share = "allow"
list_files = "ask"
[[mcp_server]]
name = "desk"
command = "true"
[mcp]
desk = "deny"
"""


def in_slack(user):
    return sessions.Identity("slack", TEAM, user, user)


class Office:
    def __init__(self, site):  # noqa: F811
        self.site, self.team, self.slack = site, site.team, site.team.slack
        self.numbers, self.calls, self.writing = itertools.count(9000, -1), {}, set()
        self.pages, self.api, self.wrong = {}, {}, []

    async def open(self):
        self.team.write("default", "tools.toml", POLICY)
        self.team.model.respond = self.answer
        settings = {"TAGMATE_ADMINS": BOB, "LLM_OFFERED_MODELS": "openai/gpt-4.1"}
        await self.site.start(plugins=[self.watch], TAGMATE_MODEL_ATTEMPTS=1, **settings)
        self.services = self.team.app.services
        await self.services.db.write(save_channel, local_channel("general"))
        await self.team.say("Hello")
        for role, user in PEOPLE.items():
            local = Person(role.name.lower(), role.name, role)
            slack = in_slack(user)
            who = sessions.Identity.local(local) if role >= MEMBER else slack
            self.pages[role] = await self.site.signed_in(local if role >= MEMBER else slack)
            self.api[role] = await self.with_token(who)
        self.operators = {LOCAL: self.api[OPERATOR], GENERAL: await self.with_token(in_slack(BOB))}

    async def with_token(self, who):
        rights = "read", "write", "ask", "approve"
        secret = await self.services.db.write(tokens.issue, who, "Test", rights, None, 1)
        client = await self.site.stranger()
        client.headers["Authorization"] = f"Bearer {secret}"
        return client

    def watch(self, registry):
        @registry.section
        async def note_tools(ctx):
            self.writing |= {t.name for t in (await ctx.all_tools()).values() if not t.read_only}
            return ""

    def answer(self, body):
        asked = re.findall(r"REQ-(\d+)", text_of(body))
        return self.calls.pop(max(asked, default="", key=lambda n: -int(n)), "Done.")

    def state(self, roles):
        """The channels' files, and all that is on record as done by these people."""
        files = (self.team.data_dir / "channels").rglob("*")
        kept = {p: p.read_bytes() for p in files if p.is_file() and "MEMORY" not in p.name}
        done = "action NOT LIKE '%refus%' AND action NOT LIKE 'run_%'"
        query = f"SELECT count(*) AS n FROM audit WHERE actor IN (?, ?) AND {done}"
        return kept, [self.team.rows(query, PEOPLE[role], role.name.lower()) for role in roles]

    def refusals(self, user):
        query = "SELECT count(*) AS n FROM audit WHERE actor = ? AND action = 'refusal'"
        return self.team.rows(query, user)[0]["n"]

    def expect(self, role, least, happened, what):
        if happened != (role >= least):
            self.wrong.append(f"{role.name} {'could' if happened else 'could not'}: {what}")

    async def post(self, folder, path, **body):
        path = path.replace("…", f"/channels/{folder}")
        response = await self.operators[folder].post(API + path, json=body)
        assert response.status_code == 200, response.text
        return response.json()["id"]

    async def prepared(self, action, folder, wanted):
        """The action, with what it acts on. Those who may not act are given names of nothing."""
        n, text = next(self.numbers), repr(action)
        made = {"$n": n, "$fact": 1, "$schedule": 1, "$skill": f"s{n}", "$draft": f"s{n}"}
        made["$digest"] = Content(f"Do {n}.", f"Do {n}.").digest
        made["$up"] = 100_000_000 - n
        if wanted and "$fact" in text:
            made["$fact"] = await self.post(folder, "…/facts", text=f"Shelf {n}")
        if wanted and "$schedule" in text:
            daily = {"instruction": f"Check {n}", "cron": "0 9 1 1 *"}
            made["$schedule"] = await self.post(folder, "…/schedules", **daily)
        if wanted and re.search(r"\$skill|\$draft", text):
            status = "draft" if "$draft" in text else "active"
            self.team.write(folder, f"skills/s{n}.md", f"---\nstatus: {status}\n---\nDo {n}.")

        def fill(value):
            if isinstance(value, dict):
                return {name: fill(inner) for name, inner in value.items()}
            known = isinstance(value, str)
            return re.sub(r"\$\w+", lambda found: str(made[found[0]]), value) if known else value

        action = Action(**fill(vars(action)))
        if wanted and action.first:
            await self.post(folder, action.first)
        return action

    async def request(self, user, text, channel=GENERAL):
        """The run that a mention starts, if any."""
        key = await self.slack.mention(channel, user, text)
        await self.team.idle()
        query = "SELECT runs.*, m.key AS ts FROM runs JOIN messages m ON m.id = message_id"
        return next(iter(self.team.rows(f"{query} WHERE m.key = ?", key)), None)

    async def scripted(self, user, reply, channel=GENERAL):
        self.calls[n := str(next(self.numbers))] = reply
        return await self.request(user, f"REQ-{n}", channel)

    async def by_chat(self, role, action):
        before = self.refusals(PEOPLE[role])
        run = await self.request(PEOPLE[role], action.chat)
        assert not run or run["kind"] == "command", action
        if role < action.least:  # A bot is only ignored.
            refusals = self.refusals(PEOPLE[role]) - before
            if refusals != (role != Role.BOT):
                self.wrong.append(f"{refusals} refusals of {role.name} are audited: {action.chat}")
        return bool(run and run["state"] == "done" and not run["result"]), run and run["result"]

    async def by_tool(self, role, action):
        run = await self.scripted(PEOPLE[role], Reply(calls=[(action.tool, action.arguments)]))
        results = [r for r in self.team.audit("tool_result") if run and r["run_id"] == run["id"]]
        return [r["outcome"] for r in results] == ["ok"], run and (
            run["result"] or self.team.results
        )

    async def by_page(self, role, action):
        path, visitor = self.path(role, action), self.pages[role]
        if action.body is None:
            path = path.replace("/facts", "/memory")
            return self.judged(role, action, await visitor.get(path))
        return self.judged(role, action, await visitor.submit(path, **action.body))

    async def by_api(self, role, action):
        method, path = "GET" if action.body is None else "POST", API + self.path(role, action)
        response = await self.api[role].request(method, path, json=action.body)
        return self.judged(role, action, response)

    def path(self, role, action):
        return action.web.replace("…", f"/channels/{LOCAL if role >= MEMBER else GENERAL}")

    def judged(self, role, action, response):
        if role < action.least and response.status_code not in (403, 404):
            self.wrong.append(f"{role.name} got {response.status_code}: {action.web}")
        return response.is_success, response.text[:200]

    async def go_through(self, surface, needs, folder):
        for action in (action for action in ACTIONS if getattr(action, needs)):

            async def attempt(role, ready):
                happened, said = await surface(role, ready)
                happened = happened or bool(ready.or_else and ready.or_else in str(said))
                what = f"{surface.__name__} {getattr(ready, needs)} ({said})"
                self.expect(role, ready.least, happened, what)

            below = [role for role in PEOPLE if role < action.least]
            ready, before = await self.prepared(action, folder, wanted=False), self.state(below)
            await asyncio.gather(*(attempt(role, ready) for role in below))
            assert self.state(below) == before, action
            for role in sorted(PEOPLE.keys() - below):
                await attempt(role, await self.prepared(action, folder, wanted=True))

    async def button(self, name):
        """A message with that button, under a new request of Alice's."""
        waits = Reply(calls=[("list_files", {})])
        if name == "grant":
            self.team.write(RANDOM, "BUDGET.md", "max_tokens_per_request = 10")
        channel = RANDOM if name == "grant" else GENERAL
        reply = Reply(status=400) if name in ("retry", "failure") else waits
        run = await self.scripted(ALICE, reply, channel)
        shown = self.slack.replies(channel, run["ts"])[-1]
        raw = copy.deepcopy(shown.raw)
        first = buttons_in(raw)[0]
        # Not everyone is shown these, so the click is one that a changed client could send.
        if name in ("approve", "always"):
            choice = "once" if name == "approve" else "confirm"
            first |= {"action_id": "approve#0", "value": f"{first['value']}:{choice}"}
        if name == "failure":
            first |= {"action_id": "failure#0", "value": f"{first['value']}:report"}
        return replace(shown, raw=raw), "Stop" if name == "stop" else shown.buttons[0]

    async def click(self, user, shown, label):
        """Whether it had an effect: a change, or something shown that is no refusal."""

        def seen():
            entries = self.team.rows("SELECT action FROM audit WHERE actor = ?", user)
            return [entry["action"] for entry in entries], len(self.slack.ephemerals(user))

        before = seen()
        await self.slack.click(user, shown, label)
        await self.team.until(lambda: seen() != before)
        if refused := "refusal" in seen()[0][len(before[0]) :]:
            await self.team.until(lambda: seen()[1] > before[1])
        await self.team.idle()
        return not refused

    async def press_buttons(self):
        for name, least in BUTTONS.items():
            pressable = None
            for role in sorted(PEOPLE):
                pressable = pressable or await self.button(name)
                user = "U0COLLEAGUE" if (name, role) == ("failure", MEMBER) else PEOPLE[role]
                self.expect(role, least, worked := await self.click(user, *pressable), name)
                if worked:
                    pressable = None
                    self.team.write(GENERAL, "tools.toml", "")

    async def stop_and_sign_in(self):
        for role, user in sorted(PEOPLE.items()):
            run = await self.scripted(ALICE, Reply(calls=[("list_files", {})]))
            await self.slack.mention(GENERAL, user, "stop", thread=run["ts"])
            await self.team.idle()
            [now] = self.team.rows("SELECT state FROM runs WHERE id = ?", run["id"])
            self.expect(role, MEMBER, now["state"] == "stopped", "stop")
            run = await self.request(user, "console", self.slack.dm(user))
            could = bool(run and run["state"] == "done" and not run["result"])
            self.expect(role, LEADER, could, "console")


def assert_nothing_lacks_a_row(office):
    registry = office.services.registry
    typed = [re.sub(r"\$\w+", "1", action.chat) for action in ACTIONS if action.chat]
    covered = {registry.find_command(text)[0] for text in (*typed, *APART)}
    # Those with no usage are other spellings and hints, and run one of the same functions.
    assert not [c.usage for c in registry.commands if c.usage and c not in covered]
    writing = office.writing | {tool.name for tool in registry.tools.values() if not tool.read_only}
    assert {toolset.__module__ for toolset in registry.toolset} == set(TOOLSETS)
    assert not writing.difference((action.tool for action in ACTIONS), *TOOLSETS.values())
    assert set(registry.actions) == BUTTONS.keys() - {"always"}


@contextlib.contextmanager
def one_connection(team):
    """Opening the database for each look would be most of this test's time."""
    with contextlib.closing(sqlite3.connect(team.data_dir / "tagmate.db", timeout=10)) as db:
        db.row_factory = sqlite3.Row
        if not team.env.get("DATABASE_URL"):
            team.rows = lambda sql, *args: [dict(row) for row in db.execute(sql, args)]
        yield


@pytest.mark.timeout(300)
@pytest.mark.slack(time_scale=0.0001)
async def test_each_role_can_do_just_what_is_its_own_on_every_surface(site, monkeypatch):  # noqa: F811
    office = Office(site)
    office.slack.add_person("Colleague")
    await office.open()
    with one_connection(site.team):
        await office.go_through(office.by_tool, "tool", GENERAL)
        await office.press_buttons()
        await office.stop_and_sign_in()
        await office.go_through(office.by_chat, "chat", GENERAL)
        await office.go_through(office.by_page, "web", LOCAL)
        await office.go_through(office.by_api, "web", LOCAL)
    assert not office.wrong, "\n".join(office.wrong)
    assert_nothing_lacks_a_row(office)

    for name, value in site.team.env.items():
        monkeypatch.setenv(name, value)
    raising = "budget", "set", "max_tokens_per_day", "200M", "-c", GENERAL
    assert (await asyncio.to_thread(CliRunner().invoke, build(), raising)).exit_code == 0
    assert "200" in (site.team.data_dir / "channels" / GENERAL / "BUDGET.md").read_text()
