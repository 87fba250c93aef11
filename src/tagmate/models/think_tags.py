"""Local models often open their answer with their reasoning, in <think> tags."""

TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "[THINK]": "[/THINK]"}


class ThinkFilter:
    """Drops such blocks however the stream is cut up. A tag later in the answer is just text."""

    def __init__(self) -> None:
        self.reasoned = False
        self._held = ""
        self._closing = ""
        self._answering = False

    def feed(self, piece: str) -> str:
        if self._answering:
            return piece
        self._held += piece
        while True:
            if self._closing:
                _, closed, rest = self._held.partition(self._closing)
                if not closed:
                    self._held = self._held[-len(self._closing) :]
                    return ""
                self._held, self._closing = rest, ""
            start = self._held.lstrip()
            if not (tag := next((tag for tag in TAGS if start.startswith(tag)), None)):
                break
            self._held, self._closing, self.reasoned = start[len(tag) :], TAGS[tag], True
        return "" if any(tag.startswith(start) for tag in TAGS) else self.finish()

    def finish(self) -> str:
        """What was held back in case it began a tag."""
        held, self._held, self._answering = self._held, "", not self._closing
        if self._closing:
            return ""
        return held.lstrip() if self.reasoned else held
