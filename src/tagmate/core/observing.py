"""What metrics, traces and JSON logs are told. With none of them on, nobody listens."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, Literal

Facts = dict[str, Any]
Step = Literal["advance", "model", "tool", "delivery"]
Moment = Literal["run_ended", "charged", "called", "database", "committed"]


class Watcher:
    """Called on the event loop, so it must not wait."""

    def during(self, step: Step, facts: Facts) -> AbstractContextManager[object]:
        """By its end, `facts` may hold more."""
        return nullcontext()

    def note(self, moment: Moment, facts: Facts) -> None:
        return None


class Observer:
    def __init__(self, watchers: Sequence[Watcher] = ()) -> None:
        self._watchers = watchers

    def __bool__(self) -> bool:
        return bool(self._watchers)

    def during(self, step: Step, **facts: object) -> AbstractContextManager[Facts]:
        return self._during(step, facts) if self._watchers else nullcontext(facts)

    def note(self, moment: Moment, /, **facts: object) -> None:
        for watcher in self._watchers:
            watcher.note(moment, facts)

    @contextmanager
    def _during(self, step: Step, facts: Facts) -> Iterator[Facts]:
        with ExitStack() as stack:
            for watcher in self._watchers:
                stack.enter_context(watcher.during(step, facts))
            try:
                yield facts
            except BaseException as error:
                # Only its type, since its text may quote a message.
                cancelled = not isinstance(error, Exception)
                facts.setdefault("outcome", "cancelled" if cancelled else "failed")
                facts["error"] = type(error).__name__
                raise
            facts.setdefault("outcome", "ok")


NOBODY = Observer()
