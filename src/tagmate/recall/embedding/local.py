"""An ONNX model in a process of its own: it can't hold up replies, and unloads completely."""

import asyncio
import base64
import contextlib
import itertools
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import orjson

from tagmate.config.settings import Settings
from tagmate.core.errors import TagmateError
from tagmate.recall.embedding import worker
from tagmate.recall.index import Array

DEFAULT = "Xenova/all-MiniLM-L6-v2"
IDLE_SECONDS = 300.0
RETRY_SECONDS = 600.0

Progress = Callable[[str, int, int], object]  # The stage, how much is done, and of how much.

_PASSED_ON = re.compile(
    r"HF_.*|.*_PROXY|SSL_CERT_.*|XDG_CACHE_HOME|PATH|HOME|USERPROFILE|SYSTEMROOT|LD_LIBRARY_PATH",
    re.IGNORECASE,
)
# Some families were trained with a word before each query and each passage.
_PREFIXES = {
    r"\be5-": ("query: ", "passage: "),
    "nomic-embed": ("search_query: ", "search_document: "),
}
_UNRELATED = (
    "How long should rice boil?",
    "The invoice is overdue",
    "Restart the database server",
    "Penguins nest on the ice",
)
_BEYOND_LATIN = re.compile(r"[^\W\x00-\u024f\u1e00-\u1eff]")


def prefixes(name: str) -> tuple[str, str]:
    return next((p for family, p in _PREFIXES.items() if re.search(family, name.lower())), ("", ""))


class LocalEmbedder:
    def __init__(self, settings: Settings, source: str | Path = DEFAULT) -> None:
        """The source is a folder, or a repository on the model hub."""
        self._settings, self.source, self.name = settings, source, str(source)
        if isinstance(source, Path) and (graph := worker.graph_in(source)):
            self.name += f" ({graph.stat().st_size} bytes, {graph.stat().st_mtime:.0f})"
        self.progress: Progress | None = None
        self.may_download = True
        self.floor = 0.0
        self._life: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[asyncio.StreamWriter | TagmateError] | None = None
        self._answers: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._ids = itertools.count()
        self._used = self._retry_at = 0.0

    @property
    def instant(self) -> bool:
        ready = self._ready
        return bool(ready and ready.done() and not isinstance(ready.result(), TagmateError))

    async def passages(self, texts: Sequence[str]) -> Array:
        prefix = prefixes(Path(self.source).name)[1]
        return await self._ask([prefix + text for text in texts], urgent=False)

    async def query(self, text: str) -> Array | None:
        # To the default model all text in another script looks alike, which would bury real hits.
        if self.source == DEFAULT and len(_BEYOND_LATIN.findall(text)) * 4 > len(text):
            return None
        if self.source != DEFAULT and not self.floor:
            await self._measure_floor()
        rows = await self._ask([prefixes(Path(self.source).name)[0] + text], urgent=True)
        return rows.reshape(-1)

    def wake(self) -> bool:
        self._start()
        return self.instant

    def _start(self) -> asyncio.Future[asyncio.StreamWriter | TagmateError]:
        self._used = time.monotonic()
        if not self._ready or 0 < self._retry_at < self._used:
            self._ready, self._retry_at = asyncio.get_running_loop().create_future(), 0
            self._life = asyncio.create_task(self._live(self._ready), name="embedder")
        return self._ready

    async def close(self) -> None:
        if self._life:
            self._life.cancel()
            await asyncio.wait([self._life])

    async def _measure_floor(self) -> None:
        """Some models give any two texts 0.7, and callers' thresholds must hold for all."""
        import numpy as np

        rows = await self._ask(list(_UNRELATED), urgent=True)
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
        self.floor = float((rows[1:] * rows[:-1]).sum(1).mean().clip(1e-6, 0.95))

    async def _ask(self, texts: list[str], *, urgent: bool) -> Array:
        import numpy as np

        pipe = await asyncio.shield(self._start())
        if isinstance(pipe, TagmateError) or pipe.is_closing():
            raise TagmateError(str(pipe)) if isinstance(pipe, TagmateError) else self._failure()
        number = next(self._ids)
        self._answers[number] = asyncio.get_running_loop().create_future()
        try:
            pipe.write(orjson.dumps({"id": number, "texts": texts, "urgent": urgent}) + b"\n")
            answer = await self._answers[number]
        finally:
            del self._answers[number]
        if "error" in answer:
            raise self._failure(answer["error"])
        packed = base64.b64decode(answer["vectors"])
        return np.frombuffer(packed, np.float32).reshape(len(texts), -1)

    async def _live(self, ready: asyncio.Future[asyncio.StreamWriter | TagmateError]) -> None:
        process, cause = None, "its process ended"
        try:
            process = await self._spawn()
            cause = await self._listen(process, ready) or cause
        except OSError as error:
            cause = str(error)
        finally:
            if ready.done():
                self._ready = None
            else:
                ready.set_result(self._failure(cause))
                self._retry_at = time.monotonic() + RETRY_SECONDS
            for answer in self._answers.values():
                if not answer.done():
                    answer.set_result({"error": cause})
            if process and process.stdin:
                process.stdin.close()
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                try:
                    await process.wait()
                finally:
                    await process.wait()  # Even if `close` came during the first wait.

    async def _listen(
        self,
        process: asyncio.subprocess.Process,
        ready: asyncio.Future[asyncio.StreamWriter | TagmateError],
    ) -> str:
        """Until it ends or has been idle. Returns why it could not load, if so."""
        assert process.stdin and process.stdout
        while True:
            try:
                async with asyncio.timeout(IDLE_SECONDS / 10):
                    line = await process.stdout.readline()
            except TimeoutError:
                if ready.done() and time.monotonic() - self._used > IDLE_SECONDS:
                    return ""
                continue
            if not line.endswith(b"\n"):
                return ""
            said = orjson.loads(line)
            if "id" in said:
                if (answer := self._answers.get(said["id"])) and not answer.done():
                    answer.set_result(said)
            elif "error" in said:
                return str(said["error"])
            elif "ready" in said:
                ready.set_result(process.stdin)
            elif self.progress:
                self.progress(f"Downloading {self.source}", *said["progress"])

    async def _spawn(self) -> asyncio.subprocess.Process:
        given = os.environ | dict(self._settings.env)
        env = {name: value for name, value in given.items() if _PASSED_ON.fullmatch(name)}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
        env |= {"OPENBLAS_NUM_THREADS": "1"}
        shared = env.keys() & {"HF_HOME", "HF_HUB_CACHE"}
        cache = None if shared else str(self._settings.data_dir / "models")
        hub = {"repository": self.name, "cache": cache, "download": self.may_download}
        asked = {"folder": str(self.source)} if isinstance(self.source, Path) else hub
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", worker.__file__, orjson.dumps(asked).decode()),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env=env,
            limit=2**24,
        )

    def _failure(self, cause: str = "its process ended") -> TagmateError:
        return TagmateError(
            f"The embedding model {self.source} can't be used: {cause.rstrip('.')}."
        )
