"""The chart that a notebook shows for a result: inline SVG, with no script and no network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from rankgauge.base.display import printable

_MOST_POINTS, _LONGEST_LABEL = 24, 36
_ROW, _PLOT, _LETTER = 22, 340, 7  # pixels
_COLOUR = "#3b82c4"  # Readable on light and dark pages. All else takes the colour of the text.


class Point(NamedTuple):
    label: str
    value: float
    interval: Sequence[float] = ()


@dataclass(frozen=True)
class Chart:
    """A row for each point: a dot on its interval, or else a bar. The axis always includes 0."""

    title: str
    points: Sequence[Point]
    spec: str = ".4f"  # the format of the values

    def svg(self) -> str:
        """Empty if no value is finite."""
        finite = [point for point in self.points if math.isfinite(point.value)]
        if not (points := finite[:_MOST_POINTS]):
            return ""
        title = self.title + f" (first {len(points)} of {len(finite):,})" * (points != finite)
        ends = [x for p in points for x in (0, p.value, *p.interval) if math.isfinite(x)]
        low, high = min(ends), max(ends) if any(ends) else 1
        labels = [_shortened(printable(point.label)) for point in points]
        left = 16 + _LETTER * max(len(label.encode("gb18030", "replace")) for label in labels)
        bottom, right = _ROW * (len(points) + 1) + 6, left + _PLOT

        def x(value: float) -> float:
            """An endless interval runs to the edge."""
            return round(left + _PLOT * (min(max(value, low), high) - low) / (high - low), 1)

        parts = [_text(0, 14, title, 'font-weight="600"')]
        parts.append(f'<path d="M{x(0)} {_ROW + 2}V{bottom}" stroke="currentColor" opacity=".5"/>')
        ticks = {end: format(end, self.spec) for end in (low, high) if abs(x(end) - x(0)) > 40}
        for tick, text in (ticks | {0: "0"}).items():
            parts.append(_text(x(tick), bottom + 13, text, 'text-anchor="middle" opacity=".7"'))
        for row, (label, (_, value, interval)) in enumerate(zip(labels, points, strict=True)):
            y = _ROW * row + 39
            dot = len(interval) > 0
            start, end = interval if dot and not any(map(math.isnan, interval)) else (value, value)
            line = f'd="M{x(start if dot else 0)} {y}H{x(end)}" stroke-width="{2 if dot else 12}"'
            parts.append(f'<path {line} stroke="{_COLOUR}"/>')
            parts.append(f'<circle cx="{x(value)}" cy="{y}" r="4" fill="{_COLOUR}"/>' * dot)
            parts.append(_text(left - 10, y + 4, label, 'text-anchor="end"'))
            parts.append(_text(right + 12, y + 4, format(value, self.spec)))
        width, height = max(right + 100, _LETTER * len(title) + 20), bottom + 18
        return (
            f'<svg role="img" aria-label="{escape(title)}" viewBox="0 0 {width} {height}" '
            f'width="{width}" style="max-width:100%" font-size="12" font-family="sans-serif" '
            f'fill="currentColor">{"".join(parts)}</svg>'
        )


def _shortened(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(text)}</text>'
