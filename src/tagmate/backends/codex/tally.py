"""Usage under a sign-in, which no proxy sees. Codex reports it after each request."""

from dataclasses import dataclass

from tagmate.backends.codex.rpc import Json
from tagmate.core.coding import Job
from tagmate.core.model import Usage

_CHARACTERS = 4  # For a token.
_PREAMBLE = 8000  # Tokens of its own instructions and tools.


@dataclass(slots=True)
class _Thread:
    total: int = 0
    context: int = _PREAMBLE
    written: int = 0  # Characters since its last report.
    asking: bool = False


class Tally:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._threads: dict[str, _Thread] = {}

    def read(self, thread: str, characters: int) -> None:
        self._of(thread).context += characters // _CHARACTERS

    def wrote(self, thread: str, characters: int) -> None:
        self._of(thread).written += characters

    def asking(self, thread: str) -> None:
        self._of(thread).asking = True

    def rest(self, thread: str) -> None:
        self._of(thread).asking = False

    async def reported(self, thread: str, model: str, usage: Json) -> None:
        """It also repeats its last report: on resuming, and when only a rate limit has moved."""
        known, last, total = self._of(thread), usage["last"], usage["total"]["totalTokens"]
        fresh = known.asking and total != known.total
        known.total, known.context = total, last["totalTokens"]
        if fresh:
            known.written = 0
            cached = last["cachedInputTokens"], last.get("cacheWriteInputTokens", 0)
            await self._charge(model, Usage(last["inputTokens"], last["outputTokens"], *cached))

    async def cut_short(self, model: str) -> None:
        for known in self._threads.values():
            if known.asking:
                known.asking = False
                guess = Usage(known.context, known.written // _CHARACTERS)
                await self._charge(model, guess, estimated=True)

    async def _charge(self, model: str, usage: Usage, *, estimated: bool = False) -> None:
        if not self._job.brief.model_url:
            await self._job.used(model, usage, estimated=estimated)

    def _of(self, thread: str) -> _Thread:
        return self._threads.setdefault(thread, _Thread())
