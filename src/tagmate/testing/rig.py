"""A whole Tagmate between a platform's driver and a scripted model."""

import contextlib
import re
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from tagmate.app import App, Plugin, running
from tagmate.config.settings import load_settings
from tagmate.governance import pairing
from tagmate.platforms.local.names import shell_user
from tagmate.store.database import Database
from tagmate.testing.driver import Driver, Seen, Who
from tagmate.testing.loopback import until
from tagmate.testing.model import Model
from tagmate.web import public

T = TypeVar("T")

# A platform's real pacing would have every test of progress wait for seconds.
QUICK: Mapping[str, Any] = {
    "draft_after": 0.4,
    "edit_every": 0.1,
    "append_every": 0.1,
    "per_group_minute": 0,
}
CODE = re.compile(r"channels allow (\w{4}-\w{4})")
_BUSY = (
    "SELECT 1 FROM runs WHERE state IN ('queued', 'running') "
    "UNION SELECT 1 FROM outbox WHERE body IS NOT NULL AND error IS NULL"
)


class Rig:
    def __init__(self, driver: Driver, model: Model, home: Path) -> None:
        self.driver, self.model, self.data_dir = driver, model, home / "data"
        self.env = {
            **driver.env,
            "DATA_DIR": str(self.data_dir),
            "LLM_MODEL": "openai/gpt-4o",
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "sk-test-4f9d2c7b81e6a035",
            "TAGMATE_DRAIN_SECONDS": "0.05",
            "TAGMATE_BACKFILL_DAYS": "0",
            "TAGMATE_EMBEDDINGS": "off",
        }
        self._stack = contextlib.AsyncExitStack()
        self._asked = 0
        self._codes: set[tuple[str, str]] = set()

    async def start(self, plugins: Iterable[Plugin] = (), **env: str) -> App:
        serving = running(load_settings(environ=self.env | env), serving=True, plugins=plugins)
        app = await self._stack.enter_async_context(serving)
        await self._stack.enter_async_context(public.listening(app))
        platform: Any = app.services.registry.platforms[self.driver.name]
        platform.limits = replace(platform.limits, **QUICK)
        await self.until(lambda: self.driver.connected)
        return app

    async def stop(self) -> None:
        """Work in hand gets a moment and is then cut off, much as by a crash."""
        await self._stack.aclose()
        await self.until(lambda: not self.driver.connected)

    async def until(self, condition: Callable[[], T | None], seconds: float = 30) -> T:
        def explain() -> str:
            return f"Refused requests: {list(self.driver.violations)}"

        return await until(condition, seconds, explain, every=0.01)

    def rows(self, sql: str, *values: object) -> list[Any]:
        with contextlib.closing(sqlite3.connect(self.data_dir / "tagmate.db", timeout=10)) as db:
            return db.execute(sql, values).fetchall()

    async def idle(self) -> None:
        await self.until(lambda: not self.rows(_BUSY))

    def stored(self, words: str) -> bool:
        return bool(self.rows("SELECT 1 FROM messages WHERE instr(text, ?)", words))

    async def chat(self, kind: Literal["group", "dm"] = "group") -> str:
        """A new chat, paired as its operator would pair it."""
        chat = await self.driver.new_chat(kind)
        if "strangers" not in self.driver.lacks:
            await self.driver.say(chat, "alice", "hello", mention=kind == "group")
            await self.pair(await self.shown(chat, "channels allow"))
        return chat

    async def pair(self, notice: Seen) -> pairing.Pairing:
        self._codes.add((notice.chat, notice.id))
        db = Database(self.data_dir / "tagmate.db")
        try:
            return await db.write(pairing.allow, shell_user(), CODE.findall(notice.text)[0])
        finally:
            await db.close()

    def seen(self, chat: str) -> list[Seen]:
        """What everyone there can see, apart from the code that paired it."""
        public = (seen for seen in self.driver.seen(chat) if not seen.only_for)
        return [seen for seen in public if (chat, seen.id) not in self._codes]

    async def shown(self, chat: str, words: str = "", button: str = "") -> Seen:
        """Wait for a message with these words and this button, and return the newest."""

        def matching() -> list[Seen]:
            found = (seen for seen in self.driver.seen(chat) if words in seen.text)
            return [seen for seen in found if not button or button in seen.buttons]

        return (await self.until(matching))[-1]

    async def answered(self, chat: str, words: str) -> Seen:
        """Wait for these words, and for all work to end."""
        await self.shown(chat, words)
        await self.idle()
        return await self.shown(chat, words)

    async def ask(self, chat: str, text: str = "", who: Who = "alice", **how: Any) -> Seen:
        """Mention the teammate, and wait for the model's usual answer."""
        self._asked += 1
        number = 1000 + self._asked
        how.setdefault("mention", True)
        await self.driver.say(chat, who, f"{text} REQ-{number}".strip(), **how)
        return await self.answered(chat, f"ANS-{number}")


@contextlib.asynccontextmanager
async def rigged(driver: Driver, home: Path) -> AsyncIterator[Rig]:
    """With a model of its own, and not yet started."""
    async with Model() as model:
        rig = Rig(driver, model, home)
        try:
            yield rig
        finally:
            await rig.stop()
