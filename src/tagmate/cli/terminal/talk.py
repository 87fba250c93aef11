"""Asking, and following a request to its end. It is the same with or without a server."""

import contextlib
import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import typer

from tagmate.cli import common
from tagmate.cli.terminal.line import Frame, Line, call_server
from tagmate.cli.terminal.screen import Screen
from tagmate.core.chat import Channel
from tagmate.core.errors import TagmateError
from tagmate.platforms.local.files import attach
from tagmate.platforms.local.names import local_channel, shell_user

MAX_TEXT = 200_000  # Characters: all that the teammate keeps of a message.
MAX_FILES = 10


def at_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


class Talk:
    def __init__(self, line: Line, data_dir: Path, channel: Channel) -> None:
        self._line, self._data_dir, self.channel = line, data_dir, channel
        self._screen = Screen()
        self._retry: Frame | None = None
        self._files: list[Frame] = []
        line.send("hello", channel=channel.folder, **asdict(shell_user()))
        self._receive()

    def attach(self, path: Path) -> None:
        """It goes with the next message."""
        if len(self._files) >= MAX_FILES:
            raise TagmateError(f"Attach at most {MAX_FILES} files to one message.")
        self._files.append(asdict(attach(self._data_dir, self.channel, path)))

    def say(self, text: str) -> str:
        """Returns how the request ended: "done", "failed" or "stopped"."""
        files, self._files = self._files, []
        self._line.send("say", text=text, files=files)
        return self._follow()

    def offer_retry(self) -> str:
        """Returns how the last attempt ended."""
        state = "failed"
        while state == "failed" and self._retry and at_terminal():
            try:
                if self._pick(["Retry", "Leave it"]):
                    break
            except (KeyboardInterrupt, EOFError):
                common.say("")
                break
            self._line.send("retry", action="retry", value=self._retry["value"])
            state = self._follow()
        return state

    def _follow(self) -> str:
        """Ctrl-C stops the request. A second one gives up waiting for that."""
        self._retry = None
        try:
            return self._until_end(stopping=False)
        except (KeyboardInterrupt, EOFError):
            self._line.send("stop")
            self._screen.end_text()
            return self._until_end(stopping=True)

    def _until_end(self, stopping: bool) -> str:
        while (frame := self._receive())["kind"] != "end":
            match frame["kind"]:
                case "draft" if not stopping:
                    self._screen.draft(frame)
                case "choice" if not stopping:
                    self._decide(frame)
                case "answer":
                    self._screen.answer(frame)
                case "notice":
                    self._screen.notice(frame)
                    retry = (button for button in frame["buttons"] if button["action"] == "retry")
                    self._retry = next(retry, self._retry)
        self._screen.end_text()
        return str(frame["state"])

    def _receive(self) -> Frame:
        frame = self._line.receive()
        if frame["kind"] == "error":
            raise TagmateError(frame["text"])
        return frame

    def _decide(self, post: Frame) -> None:
        buttons = post["buttons"]
        self._screen.end_text()
        common.say(post["text"])
        if at_terminal():
            button = buttons[self._pick([button["label"] for button in buttons])]
        elif buttons[-1]["action"] == "stop":
            common.say("There is no terminal to grant more at, so the request is stopped.")
            button = buttons[-1]
        else:
            common.say("There is no terminal to approve this at, so it is denied.")
            button = next(button for button in buttons if button["value"].endswith(":deny"))
        self._line.send("click", action=button["action"], value=button["value"])

    def _pick(self, labels: Sequence[str]) -> int:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed ahead is no answer to this.
        numbers = [str(number) for number in range(1, len(labels) + 1)]
        common.say("  ".join(f"[{n}] {label}" for n, label in zip(numbers, labels, strict=True)))
        while True:
            print(f"Choose 1-{len(labels)}: ", end="", file=sys.stderr, flush=True)
            if not (typed := sys.stdin.readline()):
                raise EOFError
            if typed.strip() in numbers:
                return numbers.index(typed.strip())


@contextlib.contextmanager
def talking(ctx: typer.Context, name: str, request: str = "") -> Iterator[Talk]:
    """A new thread in a local channel, on the server if one answers."""
    channel, settings = local_channel(name), common.settings(ctx)
    with contextlib.ExitStack() as stack:
        # Hanging up stops the request. Dying would leave it for the next server to carry out.
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:  # Not under nohup.
                signal.signal(number, lambda heard, _: sys.exit(128 + heard))
        if line := call_server(settings.data_dir):
            stack.callback(line.close)
        else:
            from tagmate.cli.first_start import with_model
            from tagmate.cli.terminal.alone import own_tagmate

            line = stack.enter_context(own_tagmate(with_model(ctx, channel.folder, request)))
        yield Talk(line, settings.data_dir, channel)
