"""Describes charts as plain data, which the ``chart`` macro embeds and ``charts.js`` draws.

A tone is one of the stylesheet's colours: good, bad, unsure or muted. A series without one takes
the next colour of the palette, so a run keeps its colour from chart to chart.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rankgauge.base.results import plain

Chart = dict[str, Any]
Values = Sequence[float | None]

# The colour of each verdict, on every page.
TONES = {"better": "good", "pass": "good", "worse": "bad", "fail": "bad", "invalid": "bad"}
TONES |= {"conflict": "unsure", "inconclusive": "muted"}


@dataclass(frozen=True)
class Series:
    """One value per label. A line may have a band from ``low`` to ``high``; bars, a tone each."""

    name: str
    values: Values
    low: Values = ()
    high: Values = ()
    tone: str | Sequence[str] = ""
    dashed: bool = False


@dataclass(frozen=True)
class Interval:
    label: str
    value: float | None
    interval: Values
    tone: str = ""


def lines(
    labels: Sequence[Any],
    series: Sequence[Series],
    x: str,
    y: str,
    marks: Mapping[str, float] | None = None,
) -> Chart:
    """Lines over labels: numbers lie to scale, text evenly. ``marks`` names levels of ``y``."""
    return _chart("lines", x, y, marks, labels=labels, series=[*map(vars, series)])


def histogram(
    edges: Sequence[float],
    series: Sequence[Series],
    x: str,
    y: str,
    marks: Mapping[str, float] | None = None,
    bands: Mapping[str, float] | None = None,
) -> Chart:
    """Shares between even ``edges``. ``marks`` names values of ``x``; ``bands``, lower ends."""
    shaded = sorted((bands or {}).items(), key=lambda band: band[1])
    return _chart("histogram", x, y, marks, edges=edges, series=[*map(vars, series)], bands=shaded)


def intervals(rows: Sequence[Interval], x: str, marks: Mapping[str, float] | None = None) -> Chart:
    """An estimate and its interval on each row. ``marks`` names values of ``x``."""
    return _chart("intervals", x, "", marks, rows=[*map(vars, rows)])


def _chart(kind: str, x: str, y: str, marks: Mapping[str, float] | None, **data: Any) -> Chart:
    chart: Chart = plain({"kind": kind, "x": x, "y": y, "marks": [*(marks or {}).items()], **data})
    return chart
