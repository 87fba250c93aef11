import pytest

from tagmate.store.channels import find_channel
from tagmate.tools.sources.library import Library
from tests.fakes.model import Reply
from tests.fakes.slack import GENERAL


class Shelf:
    """A folder of documents, and the teammate's ways to it."""

    def __init__(self, team):
        self.team, self.root = team, team.home / "handbook"
        self.write("leave.md", "# Leave\n\n## Parental\n\nParental leave is sixteen weeks.\n")

    def write(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    def give(self, entry=None, folder=GENERAL):
        entry = entry or f'path = "{self.root}"'
        self.team.write(folder, "tools.toml", f'[[source]]\nname = "docs"\n{entry}\n')

    async def sync(self, folder=GENERAL):
        services = self.team.app.services
        if not self.team.rows("SELECT 1 FROM channels WHERE key = ?", folder):
            await self.team.say("morning", channel=folder)
        found = await services.db.read(find_channel, folder)
        return (await Library(services).sync(*found)).get("docs")

    async def calls(self, *calls, channel=GENERAL):
        def respond(body):
            done = any(message["role"] == "tool" for message in body["messages"])
            return "Done." if done else Reply(calls=list(calls))

        self.team.model.respond = respond
        await self.team.ask("look", channel=channel)
        return self.team.results

    async def search(self, query, channel=GENERAL):
        return (await self.calls(("search_channel_history", {"query": query}), channel=channel))[0]

    async def read(self, *paths, channel=GENERAL):
        return await self.calls(*(("read_source", {"path": p}) for p in paths), channel=channel)

    async def list(self, *paths):
        return await self.calls(*(("list_source", {"path": p}) for p in paths))

    @property
    def indexed(self):
        rows = self.team.rows("SELECT text FROM recall_documents WHERE kind = 'source'")
        return "\n".join(row["text"] for row in rows)


@pytest.fixture
def shelf(team):
    return Shelf(team)
