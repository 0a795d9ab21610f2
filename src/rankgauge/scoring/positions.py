"""Measures pages that were shown, where the ideal is each page's own graded items."""

from collections.abc import Iterable

import numpy as np

from rankgauge.base.ragged import CHUNK_ROWS, Array, chunks
from rankgauge.base.threads import in_threads
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import Top
from rankgauge.scoring.plan import Plan
from rankgauge.scoring.ranking import Judged, Ranking, Rows

_PAGE_OPTIONS = Options()


def measure_positions(
    starts: Array,
    positions: Array,
    grades: Array,
    metrics: str | Iterable[str] = "ndcg@10",
    options: Options = _PAGE_OPTIONS,
    cutoffs: Array | None = None,
) -> dict[str, Array]:
    """Each page's values. A page with no graded item scores 0.

    Page ``p`` owns the rows ``starts[p]:starts[p + 1]``: its items with a grade above 0, by
    ascending and distinct position from 1. ``cutoffs`` serves metrics written ``@k``.
    """
    plan = Plan.of(metrics, options.but(unjudged="zero"))
    starts, grades = np.asarray(starts, np.int64), np.asarray(grades, np.float64)
    plan = plan.on_scale(grades.max(initial=0)) if plan.needs_scale else plan
    first = np.asarray(positions).astype(np.int32) - np.int32(1)
    longest = int(first.max(initial=0)) + 1

    def measure(pages: slice) -> Measured:
        low, high = starts[pages.start], starts[pages.stop]
        local, own = starts[pages.start : pages.stop + 1] - low, grades[low:high]
        top = Top(local, np.empty(0), first[low:high], np.ones(high - low, np.int32))
        judged, length = Judged(own, local), np.full(len(local) - 1, longest)
        k = None if cutoffs is None else cutoffs[pages]
        return plan.measure(Ranking.of(Rows(top, None, own), length, judged, cutoffs=k))

    measured = Measured.join(in_threads(measure, chunks(starts, CHUNK_ROWS // 8)))
    return {metric.name: values for metric, values in measured.values.items()}
