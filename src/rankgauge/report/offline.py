"""What the pages of an evaluation and of a comparison both show."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from rankgauge.engines.interface import Stored
from rankgauge.engines.options import refuse_on_spark
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.report import charts
from rankgauge.report.explorer import ASSETS, Explorer, explorer_of
from rankgauge.report.figures import Figures, bands, figures_of
from rankgauge.report.queries import Queries


def kept_rows(rows: Stored[PerQuery]) -> PerQuery:
    """A result's per-query table, which a page needs on this machine."""
    refuse_on_spark(html=rows.kept is None)
    assert rows.kept is not None
    return rows.kept


@dataclass(frozen=True)
class Offline:
    """All of it is about the first metric that is a mean, and is empty if there is none."""

    metric: str = ""
    figures: Figures | None = None
    bands: Mapping[str, float] | None = None
    spread: charts.Chart | None = None
    explorer: Explorer | None = None

    @classmethod
    def of(cls, queries: Queries, run: str) -> "Offline":
        """``run`` is the one that the explorer opens on."""
        details = queries.first.details(queries.runs)
        if not queries.values:
            return cls()
        figures = figures_of(details, queries.runs, queries.metric)
        shaded = bands(queries.first, queries.metric, figures)
        spread = queries.histogram(figures.chance if figures else math.nan, shaded)
        explorer = explorer_of(queries, details, figures, run)
        return cls(queries.metric.name, figures, shaded, spread, explorer)

    @property
    def assets(self) -> tuple[str, ...]:
        return ASSETS if self.explorer else ()
