"""Measures label and score arrays, whose items are their positions."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, lengths_of, owners
from rankgauge.base.threads import in_threads
from rankgauge.inputs.arrays.matrices import Cells, Matrices
from rankgauge.scoring.checks import Check
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.options import LARGEST_GRADE
from rankgauge.scoring.ordering import (
    NotANumber,
    Top,
    comparable,
    count_above,
    spans_for,
    text_order,
    top_rows,
)
from rankgauge.scoring.plan import Plan, measure_each
from rankgauge.scoring.ranking import Judged, Ranking, Rows, hits_by_score

_NEEDS_TABLES = Needs.SUBTOPICS | Needs.TRAIN | Needs.FEATURES
EXCLUDED_RELEVANT = Check(
    "excluded_relevant", "Relevant items were among those excluded, and left the truth too"
)


def measure_arrays(data: Matrices, plan: Plan, n_jobs: int = -1) -> Measured:
    plan = on_scale(data, plan)
    spans = spans_for(data.starts, plan.depth())
    return Measured.join(in_threads(lambda span: _measure(data, span, plan), spans, n_jobs))


def refuse_unfit(plan: Plan) -> None:
    """Raise for what needs ids or further columns, which arrays lack."""
    unfit = {
        m.name: m.definition.needs & _NEEDS_TABLES or m.definition.attributes or m.cutoff == "k"
        for m in plan.metrics
    }
    unfit |= {"drop_self": plan.options.drop_self, 'order="rank"': plan.options.order == "rank"}
    for name in filter(unfit.get, unfit):
        raise InputError(f"{name} does not apply to score arrays. Use rg.evaluate with rg.Scores.")


def on_scale(data: Matrices, plan: Plan) -> Plan:
    """The plan, fit for these arrays."""
    refuse_unfit(plan)
    if not plan.needs_scale and plan.options.max_grade is None:
        return plan
    grades = data.truth.values if isinstance(data.truth, Cells) else data.truth
    return plan.on_scale(max(0.0, float(grades.max())) if len(grades) else 0.0)


def refuse_nan(data: Matrices, position: int) -> InputError:
    place = data.where("y_score", position)
    return InputError(f"{place} is NaN. Fix the model's output, or exclude the item.")


def _measure(data: Matrices, span: slice, plan: Plan) -> Measured:
    low, high = int(data.starts[span.start]), int(data.starts[span.stop])
    origins = starts = data.starts[span.start : span.stop + 1] - low
    scores = data.scores[low:high]
    truth = data.truth.between(span, low) if isinstance(data.truth, Cells) else data.truth[low:high]
    check_grades(data, truth, low)
    gaps, truth_left, hiding = None, truth, None
    if data.excluded is not None:
        excluded, kept = data.excluded.between(span, low), np.ones(len(scores), bool)
        kept[excluded.positions] = False
        scores, starts = scores[kept], starts - excluded.starts
        gaps = excluded.positions - np.arange(len(excluded.positions))
        hiding = owners(excluded.starts)[_at(truth, excluded.positions) > 0]
        truth_left = truth.keep(kept[truth.positions]) if isinstance(truth, Cells) else truth[kept]
    if isinstance(truth_left, Cells):
        judged = Judged(truth_left.values, truth_left.starts)
    else:
        judged = Judged(truth_left, starts)

    def before_exclusion(rows: Array) -> Array:
        return rows if gaps is None else rows + gaps.searchsorted(rows, "right")

    def columns(top: Top) -> pl.Series:
        return pl.Series(before_exclusion(top.rows) - origins[owners(top.starts)])

    def rank(plans: list[Plan]) -> Ranking:
        options, depth = plans[0].options, max(plan.depth(None, judged) for plan in plans)
        shuffled = options.order == "random"
        keys = np.zeros(len(scores)) if shuffled else comparable(scores, options.score_bits)

        @cache
        def rows() -> Rows:
            top = top_rows(keys, starts, depth)
            if options.id_order:
                ids = text_order(columns(top), top.size > 1)
                top = replace(top, rows=top.rows[top.order_within_ties(options.id_order * ids)])
            return Rows.graded(top, _at(truth, before_exclusion(top.rows)), partial(columns, top))

        every_row = isinstance(truth_left, Cells) or any(plan.reads_zeros for plan in plans)
        try:
            if few := None if every_row else judged.few_above_zero():
                cells, above_zero = few
                scored = owners(above_zero.starts), keys.take(cells), above_zero.grades
                hits = hits_by_score(*scored, keys, starts, depth)
            else:
                hits = rows().hits()
        except NotANumber as error:
            raise refuse_nan(data, low + int(before_exclusion(np.array(error.args))[0])) from None
        above = None if shuffled else partial(count_above, scores, starts)
        return Ranking(hits, lengths_of(starts), judged, rows, count_above=above)

    (measured,) = measure_each([plan], rank)
    measured.flag(EXCLUDED_RELEVANT, hiding)
    return measured


def _at(truth: Array | Cells, positions: Array) -> Array:
    return (
        truth.at(positions)
        if isinstance(truth, Cells)
        else truth.take(positions).astype(np.float64)
    )


def are_grades(values: Array) -> bool:
    return float(values.max()) <= LARGEST_GRADE and float(values.min()) > -np.inf


def check_grades(data: Matrices, truth: Array | Cells, origin: int) -> None:
    grades = truth.values if isinstance(truth, Cells) else truth
    if grades.dtype.kind != "f" or not len(grades) or are_grades(grades):
        return
    bad = int((~np.isfinite(grades) | (grades.astype(np.float64) > LARGEST_GRADE)).argmax())
    place = data.where(
        "y_true", origin + (truth.positions[bad] if isinstance(truth, Cells) else bad)
    )
    raise InputError(
        f"{place} is {'NaN' if np.isnan(grades[bad]) else grades[bad]}. A grade is a number up to "
        f"{LARGEST_GRADE:g}; to leave items unjudged, give y_true as a sparse matrix."
    )
