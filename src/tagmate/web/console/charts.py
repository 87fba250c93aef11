"""Where the parts of a chart go. Widths are percentages, so that it fits any screen unscaled."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

HEIGHT = 220  # Of the plot, in pixels.
_MOST_LABELS = 5


@dataclass(frozen=True, slots=True)
class Piece:
    series: int
    y: float
    height: float


@dataclass(frozen=True, slots=True)
class Column:
    x: float
    width: float
    title: str
    label: str  # Empty for most.
    pieces: list[Piece]


@dataclass(frozen=True, slots=True)
class Chart:
    columns: list[Column]
    lines: list[tuple[float, str]]
    cap: float | None  # Where its line is. None if there is none, or it is far above the bars.
    height: int = HEIGHT


def stacked(
    days: Mapping[date, Sequence[float]],
    names: Sequence[str],
    cap: float | None,
    figure: Callable[[float], str],
    *,
    labels: Sequence[str] = (),
    least_step: float = 0,
) -> Chart:
    """A column for each day, of one value for each name. Other periods need `labels`."""
    highest = max(map(sum, days.values()), default=0)
    shown_cap = cap if cap is not None and cap <= 3 * highest else None
    step = max(_round_step(max(highest, shown_cap or 0) * 1.05 / 4), least_step)
    scale, slot = HEIGHT / (4 * step), 100 / len(days)
    every, columns = math.ceil(len(days) / _MOST_LABELS), []
    for n, (day, values) in enumerate(days.items()):
        pieces, top = [], float(HEIGHT)
        for series, value in enumerate(values):
            if value:
                top -= value * scale
                pieces.append(Piece(series, round(top, 1), round(value * scale, 1)))
        when = labels[n] if labels else f"{day.day} {day:%b}"
        parts = (f"{names[piece.series]}: {figure(values[piece.series])}" for piece in pieces)
        title = "\n".join((f"{when}: {figure(sum(values))}", *parts))
        label = when * (n % every == every // 2)
        width = min(slot * 0.7, 7)
        x = n * slot + (slot - width) / 2
        columns.append(Column(round(x, 3), round(width, 3), title, label, pieces))
    lines = [(HEIGHT - n * HEIGHT / 4, figure(n * step).removesuffix(".00")) for n in range(5)]
    return Chart(columns, lines, None if shown_cap is None else HEIGHT - shown_cap * scale)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least or 1))
    return next(m * power for m in (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) if m * power >= least)
