"""Describes charts as plain data, which the ``chart`` macro embeds and ``charts.js`` draws.

A tone is one of the stylesheet's colours: good, bad, unsure or muted. A series without one takes
the next colour of the palette, so a run keeps its colour from chart to chart.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from rankgauge.base.results import plain

Chart = dict[str, Any]
Values = Sequence[float | None]
Rules = Mapping[str, float] | None  # dashed lines across a chart, by name
T = TypeVar("T")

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
    """Each part of a ``label`` starts a line. A row is hidden with its ``run``.

    A click on a row with a ``segment``, which is a column and a value, shows its queries.
    """

    label: str | Sequence[str]
    value: float | None
    interval: Values
    tone: str = ""
    run: str | None = None
    segment: tuple[str, str] | None = None


def lines(
    labels: Sequence[Any], series: Sequence[Series], x: str, y: str, rules: Rules = None
) -> Chart:
    """Lines over labels: numbers lie to scale, text evenly. ``rules`` names levels of ``y``."""
    return _chart("lines", x, y, rules, labels=labels, series=[*map(vars, series)])


def histogram(
    edges: Sequence[float],
    series: Sequence[Series],
    x: str,
    y: str,
    rules: Rules = None,
    bands: Mapping[str, float] | None = None,
) -> Chart:
    """Shares between even ``edges``. ``rules`` names values of ``x``; ``bands``, lower ends."""
    shaded = sorted((bands or {}).items(), key=lambda band: band[1])
    return _chart("histogram", x, y, rules, edges=edges, series=[*map(vars, series)], bands=shaded)


def intervals(rows: Sequence[Interval], x: str, rules: Rules = None) -> Chart:
    """An estimate and its interval on each row. ``rules`` names values of ``x``."""
    return _chart("intervals", x, "", rules, rows=[*map(vars, rows)])


def worst_if_cut(rows: Sequence[T], most: int, harm_first: Callable[[T], Any]) -> Sequence[T]:
    """All the rows in their own order, or, if they are too many, the ``most`` that did worst."""
    return rows if len(rows) <= most else sorted(rows, key=harm_first)[:most]


def _chart(kind: str, x: str, y: str, rules: Rules, **data: Any) -> Chart:
    chart: Chart = plain({"kind": kind, "x": x, "y": y, "rules": [*(rules or {}).items()], **data})
    return chart
