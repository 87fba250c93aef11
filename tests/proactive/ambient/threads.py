"""The labelled threads, and their split. Filters are tuned on `tuning` alone."""

import random
import re
from pathlib import Path
from typing import NamedTuple

from tagmate.core.chat import Role
from tagmate.store.messages import Line

SEED = 5
START = 1_803_891_600.0  # Monday 1 March 2027, 09:00 UTC.
DESERVING = ("question", "promise", "deadline", "stalled", "trouble")


class Thread(NamedTuple):
    label: str
    lines: list[Line]

    @property
    def deserves(self):
        return self.label in DESERVING


def parse(text, start=START):
    lines = []
    for n, said in enumerate(text.split(" || ")):
        top, who, minutes, words = re.fullmatch(r"(\^?)([A-Z])(?:\+(\d+))?: (.+)", said).groups()
        role = Role.BOT if who == "X" else Role.MEMBER
        words, at = re.sub(r"@([A-Z])\b", r"<@\1|\1>", words), start + int(minutes or 0) * 60
        thread = str(n) if top else "0"
        lines.append(Line(n + 1, str(n), thread, who, who, role, words, None, at, False, None))
    return lines


def read(name):
    rows = Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines()
    pairs = [row.split(" | ", 1) for row in rows if not row.startswith("#")]
    return [Thread(label, parse(text)) for label, text in pairs]


def split():
    """(tuning, held back). A third of threads.txt is held back."""
    threads = read("threads")
    random.Random(SEED).shuffle(threads)
    return threads[len(threads) // 3 :] + read("harder"), threads[: len(threads) // 3]
