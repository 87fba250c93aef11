"""One request in a Codex thread: as many turns as it takes for the answer to stand."""

import asyncio
import base64
import hashlib
from dataclasses import dataclass, field

from tagmate.backends.codex.failures import failure_of
from tagmate.backends.codex.launch import Plan
from tagmate.backends.codex.rpc import AppServer, Ended, Json, Refused
from tagmate.backends.codex.steps import SETTLED, Steps
from tagmate.backends.codex.tally import Tally
from tagmate.core.coding import Answer, ConversationGone, Job
from tagmate.core.model import Said

_CARRY_ON = "Carry on with the request, and then give the complete answer."
_REPORTS = (
    "Your sub-agents had not finished, so your last text was not posted. They have now. Give the "
    "complete answer."
)
_REPLACED = "These instructions replace the ones about this channel that you had before."
_LISTEN_EVERY = 1
_PAUSE = 1  # Seconds before the first retry of a turn. It doubles.


@dataclass(slots=True)
class _Text:
    """What the main agent has written since it last read anything."""

    answer: str = ""
    commentary: str = ""
    streaming: str = ""  # The id of the item that people are being shown.
    final: bool = False  # Not every model says which of its messages is the answer.
    late: list[str] = field(default_factory=list)  # Sub-agents' reports that it has not read.


class Conversation:
    def __init__(self, job: Job, server: AppServer, plan: Plan) -> None:
        self._job, self._server, self._plan = job, server, plan
        self._steps = Steps(job, server, self._steer)
        self._tally = Tally(job)
        self._root = self._model = ""
        self._turns: dict[str, str] = {}  # By thread. "" if it is about to start.
        self._finished: set[str] = set()
        self._unread: dict[str, Said] = {}  # Steers, until Codex has taken them in.
        self._steers = 0
        self._text = _Text()
        self._ending: Json = {}

    async def hold(self) -> Answer:
        await self._open()
        said, failures = [self._job.brief.said], 0
        self._job.before_results(self._pass_on_news)
        listening = asyncio.create_task(self._listen_during_commands())
        try:
            while said:
                await self._turn(said)
                said = await self._still_to_read()
                if self._ending["status"] != "completed":
                    error = failure_of(self._ending, signed_in=not self._job.brief.model_url)
                    failures += 1
                    if not error.transient or failures >= self._job.brief.attempts:
                        raise error
                    await asyncio.sleep(_PAUSE * 2 ** (failures - 1))
                    said.append(Said(_CARRY_ON))
            await self._steps.end_the_rest()
        finally:
            listening.cancel()
            self._steps.cancel()
            await self._tally.cut_short(self._model)
        return Answer(self._text.answer or self._text.commentary, self._model, self._plan.thinking)

    async def _open(self) -> None:
        resume, _, instructed = self._job.brief.resume.partition(" ")
        if resume:
            try:
                opened = await self._server.ask(
                    "thread/resume", threadId=resume, excludeTurns=True, **self._plan.thread
                )
            except (Refused, Ended) as error:
                raise ConversationGone(str(error)) from None
        else:
            opened = await self._server.ask("thread/start", **self._plan.thread)
        self._root, self._model = opened["thread"]["id"], opened["model"]
        # A resumed thread keeps the instructions that it began with.
        instructions = self._plan.thread["developerInstructions"]
        digest = hashlib.sha256(instructions.encode()).hexdigest()[:16]
        if resume and instructed != digest:
            content = [{"type": "input_text", "text": f"{_REPLACED}\n\n{instructions}"}]
            items = [{"type": "message", "role": "developer", "content": content}]
            await self._server.ask("thread/inject_items", threadId=self._root, items=items)
        self._job.opened(f"{self._root} {digest}")

    async def _turn(self, said: list[Said]) -> None:
        """Until the main agent and every sub-agent is at rest, and no approval is open."""
        self._text = _Text()
        self._job.end_text()
        self._turns[self._root] = ""
        content = [part for each in said for part in _input(each)]
        self._tally.read(self._root, sum(len(each.text) for each in said))
        await self._server.ask("turn/start", threadId=self._root, input=content, **self._plan.turn)
        while self._turns or self._steps.busy:
            message = await self._server.next()
            if "id" in message:
                self._steps.asked(message)
            elif message["method"] != SETTLED:
                self._job.write("")
                await self._notice(message["method"], message.get("params") or {})

    async def _still_to_read(self) -> list[Said]:
        said, self._unread = list(self._unread.values()), {}
        if self._text.late:
            said.append(Said("\n\n".join((_REPORTS, *self._text.late))))
        if said and (news := await self._job.news()):
            said.append(news)
        return said

    async def _notice(self, method: str, params: Json) -> None:
        thread = params.get("threadId", "")
        match method:
            case "turn/started":
                self._turns[thread] = params["turn"]["id"]
                self._tally.asking(thread)
            case "turn/completed":
                await self._ended(thread, params["turn"])
            case "thread/closed" if thread != self._root:
                self._turns.pop(thread, None)
            case "item/started":
                self._started(thread, params["item"])
            case "item/completed":
                await self._completed(thread, params["item"])
            case "item/agentMessage/delta":
                self._tally.wrote(thread, len(params["delta"]))
                if params["itemId"] == self._text.streaming:
                    self._job.write(params["delta"], sure=self._text.final)
            case "item/autoApprovalReview/completed":
                self._steps.reviewed(params)
            case "thread/tokenUsage/updated":
                await self._tally.reported(thread, self._model, params["tokenUsage"])
            case "model/rerouted" if thread == self._root:
                self._model = params["toModel"]

    async def _ended(self, thread: str, turn: Json) -> None:
        self._turns.pop(thread, None)
        self._finished.add(thread)
        self._tally.rest(thread)
        if thread == self._root:
            self._ending = turn
        elif self._root not in self._turns or self._text.answer or self._text.streaming:
            texts = [i["text"] for i in turn.get("items") or () if i["type"] == "agentMessage"]
            report = texts[-1] if texts else "(no report)"
            self._text.late.append(f"A sub-agent ({turn['status']}) reports:\n{report}")

    def _started(self, thread: str, item: Json) -> None:
        self._steps.started(item)
        if thread != self._root or item["type"] in ("reasoning", "subAgentActivity"):
            return
        text = self._text
        text.answer = text.streaming = ""
        self._job.end_text()
        if item["type"] == "agentMessage" and not _is_aside(item) and len(self._turns) == 1:
            text.streaming, text.final = item["id"], item.get("phase") == "final_answer"

    async def _completed(self, thread: str, item: Json) -> None:
        self._steps.completed(item)
        match item:
            case {"type": "agentMessage", "text": text} if thread == self._root:
                if _is_aside(item):
                    self._text.commentary = text
                else:
                    self._text.answer = text
                return
            case {"type": "userMessage"}:
                self._unread.pop(item.get("clientId") or "", None)
                return
            case {"type": "reasoning" | "mcpToolCall"}:
                return
            case {"type": "imageGeneration", "result": image} if image:
                await self._job.share("image.png", base64.b64decode(image))
            case {"tool": "spawnAgent", "receiverThreadIds": children}:
                self._expect(*children)
            case {"kind": "started", "agentThreadId": child}:
                self._expect(child)
        await self._steer(thread, None)

    def _expect(self, *children: str) -> None:
        """Their turns may be announced only after that of their parent has ended."""
        for child in set(children) - self._finished:
            self._turns.setdefault(child, "")

    async def _steer(self, thread: str, said: Said | None) -> None:
        """Pass this on and, to the main agent, whatever people have said since."""
        if said:
            await self._pass_on(thread, said)
        if thread == self._root:
            await self._pass_on_news()

    async def _pass_on_news(self) -> None:
        if self._turns.get(self._root) and (news := await self._job.news()):
            await self._pass_on(self._root, news)

    async def _listen_during_commands(self) -> None:
        """Codex asks its model the moment that a command ends, so news must be there by then."""
        while True:
            await asyncio.sleep(_LISTEN_EVERY)
            if self._steps.under_way:
                self._steps.spawn(self._pass_on_news())

    async def _pass_on(self, thread: str, said: Said) -> None:
        self._steers += 1
        name = f"steer-{self._steers}"
        if thread == self._root:
            self._unread[name] = said
        if turn := self._turns.get(thread):
            where = {"threadId": thread, "expectedTurnId": turn, "clientUserMessageId": name}
            try:
                await self._server.ask("turn/steer", input=_input(said), **where)
            except Refused:
                return  # The turn has just ended, so the next one starts with this.


def _is_aside(message: Json) -> bool:
    return message.get("phase") == "commentary" or bool(message.get("delivery"))


def _input(said: Said) -> list[Json]:
    images = (
        f"data:{i.media_type};base64,{base64.b64encode(i.data).decode()}" for i in said.images
    )
    return [{"type": "text", "text": said.text}, *({"type": "image", "url": url} for url in images)]
