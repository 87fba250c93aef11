"""What a suite returns, and the table that it is printed as."""

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

BEST = "best peer"  # The one with the lowest value.
_BAR = 50


@dataclass(frozen=True)
class Target:
    limit: float
    at_least: bool = False
    times: str = ""  # A peer's name makes `limit` a multiple of that peer's value.

    def __str__(self) -> str:
        return f"{'>=' if self.at_least else '<='} {self.limit:g}" + (
            f" x {self.times}" if self.times else ""
        )


@dataclass(frozen=True)
class Row:
    """A value of None was not obtained, which misses any target."""

    figure: str
    value: float | None
    unit: str = ""
    target: Target | None = None
    peers: Mapping[str, float | None] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        peers = dict(self.peers)
        if peers:
            peers[BEST] = min(filter(None, peers.values()), default=None)
        if self.target.times and self.target.times not in peers:
            return "not compared"
        scale = peers[self.target.times] if self.target.times else 1
        if self.value is None or scale is None:
            return "MISS"
        limit = self.target.limit * scale
        met = self.value >= limit if self.target.at_least else self.value <= limit
        return "pass" if met else "MISS"


def table(rows: Sequence[Row]) -> str:
    peers = list(dict.fromkeys(peer for row in rows for peer in row.peers))
    lines = [["figure", "tagmate", *(h for peer in peers for h in (peer, "ratio")), "target", ""]]
    for row in rows:
        line = [f"{row.figure}, {row.unit}" if row.unit else row.figure, _number(row.value)]
        for other in map(row.peers.get, peers):
            ratio = f"{row.value / other:.2f}" if row.value is not None and other else "-"
            line += [_number(other), ratio]
        lines.append([*line, str(row.target or ""), row.verdict])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligns = "<" + ">" * (len(widths) - 3) + "<<"
    return "\n".join(
        "  ".join(f"{c:{a}{w}}" for c, a, w in zip(line, aligns, widths, strict=True)).rstrip()
        for line in lines
    )


def chart(rows: Sequence[Row]) -> str:
    """Bars for the figures that are held against the best peer. Shorter is better."""
    lines = []
    for row in rows:
        if row.target and row.target.times == BEST and row.peers:
            values = {n: v for n, v in {"tagmate": row.value, **row.peers}.items() if v}
            lines.append(f"\n{row.figure}, {row.unit}")
            for name, value in values.items():
                bar = "█" * max(round(_BAR * value / max(values.values())), 1)
                lines.append(f"  {name:8}{bar} {_number(value)}")
    return "\n".join(lines)


def machine() -> str:
    details = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in details if line.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{next(names, platform.machine())}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory:.0f} GiB, Linux {platform.release()}, Python {platform.python_version()}, "
        f"load {os.getloadavg()[0]:.1f}"
    )


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
