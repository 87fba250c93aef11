"""The console on a real port, and people who visit it."""

import contextlib
import html
import os
import re
import shutil

import httpx

from tagmate.core.chat import Person, Role
from tagmate.store.local_people import save_account
from tagmate.web.console import sessions
from tagmate.web.console.listener import Console
from tests.servers import missing


class Visitor(httpx.AsyncClient):
    """Asks as a browser with its scripts on does."""

    csrf = ""

    async def page(self, path, status=200):
        response = await self.get(path, headers={"Accept": "text/html"}, follow_redirects=True)
        assert response.status_code == status, response.text
        return response.text

    async def read(self, path, status=200):
        """The page's words, without its markup."""
        words = re.sub(r"<[^>]*>", " ", await self.page(path, status))
        return " ".join(html.unescape(words).split())

    async def submit(self, path, files=None, **fields):
        """204 with `X-Go` if it worked; otherwise `.json()["detail"]` says why not."""
        headers = {"X-CSRF-Token": self.csrf, "Origin": str(self.base_url).rstrip("/")}
        return await self.post(path, data=fields, files=files, headers=headers)

    async def sign_in(self, link):
        response = await self.submit(link)
        assert response.status_code == 204, response.text
        self.csrf = re.search(r'name="csrf" value="(\w+)"', await self.page("/nowhere", 404))[1]
        return self


class Site:
    def __init__(self, team):
        self.team, self._stack = team, contextlib.AsyncExitStack()

    async def start(self, **options):
        """Starts the team too, with these options, unless it is running."""
        if not self.team.app:
            await self.team.start(TAGMATE_PORT=0, **options)
        self.console = Console(self.team.env)
        self._stack.push_async_callback(self.console.aclose)
        self._showing = self._stack.enter_context(contextlib.ExitStack())
        self._showing.enter_context(self.console.showing(self.team.app))
        return self

    async def restart(self):
        """As the server does once Set-up has saved something."""
        self.console.apply_settings()
        self._showing.close()
        await self.team.stop()
        await self.team.start()
        self._showing.enter_context(self.console.showing(self.team.app))

    async def aclose(self):
        await self._stack.aclose()

    @property
    def url(self):
        return self.console.url

    async def link(self, who):
        """`who` is a local Person, who gets an account, or an Identity."""
        db = (await self.console.app()).services.db
        if isinstance(who, Person):
            await db.write(save_account, who, "invited")
            who = sessions.Identity.local(who)
        return await db.write(sessions.issue_link, who, "test")

    async def stranger(self):
        visitor = Visitor(base_url=self.url, timeout=60, trust_env=False, verify=False)
        return await self._stack.enter_async_context(visitor)

    async def signed_in(self, who):
        return await (await self.stranger()).sign_in(await self.link(who))

    async def as_operator(self):
        return await self.signed_in(Person("olive", "Olive", Role.OPERATOR))

    async def as_local(self, role=Role.MEMBER, name="Sam"):
        return await self.signed_in(Person(name.lower(), name, role))

    async def from_slack(self, user_id):
        """As if they had been sent a link by DM."""
        workspace = self.team.slack.TEAM
        return await self.signed_in(sessions.Identity("slack", workspace, user_id, user_id))


@contextlib.asynccontextmanager
async def chromium(**options):
    """A page in the Chromium on PATH. A script error or a breach of the content policy fails."""
    from playwright.async_api import async_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("Chromium is not on PATH.")
    faults = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=program, chromium_sandbox=False, env={"PATH": os.environ["PATH"]}
        )
        page = await browser.new_page(**options)
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        try:
            yield page
        finally:
            await browser.close()
    assert not faults


async def first_start(team):
    """`tagmate` alone, in a child process, with no model and no token. Returns its link."""
    unset = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "LLM_MODEL", "OPENAI_API_KEY", "OPENAI_BASE_URL")
    team.env = {name: value for name, value in team.env.items() if name not in unset}
    team.env["TAGMATE_PORT"] = "0"
    with (team.home / "server.log").open("ab") as log:
        team.process = await team.child(stdout=log, stderr=log)
    await team.until(lambda: "works once" in team.log or team.process.returncode is not None, 60)
    assert team.process.returncode is None, team.log
    return re.search(r"http://\S+/sign-in/\w+", team.log)[0]
