"""Measures label and score arrays, whose items are their positions."""

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.kernels import Array, in_threads
from rankgauge.base.ragged import CHUNK_ROWS, chunks, owners
from rankgauge.inputs.matrices import Cells, Matrices
from rankgauge.scoring.options import LARGEST_GRADE
from rankgauge.scoring.ordering import NotANumber, Top, comparable, count_above, top_rows
from rankgauge.scoring.plan import Mark, Measured, Plan, mark
from rankgauge.scoring.ranked import Judged


def measure_arrays(data: Matrices, plan: Plan, n_jobs: int = -1) -> Measured:
    plan = on_scale(data, plan)
    spans = chunks(data.starts, CHUNK_ROWS // 2)
    return plan.measure_split(
        lambda own: Measured.join(in_threads(lambda span: _measure(data, span, own), spans, n_jobs))
    )


def refuse_unfit(plan: Plan) -> None:
    """Raise for what needs ids or further columns, which arrays lack."""
    unfit = {
        "alpha_ndcg": plan.has("alpha_ndcg"),
        "A metric written @k": plan.own_cutoffs,
        "drop_self": plan.options.drop_self,
        'order="rank"': plan.options.order == "rank",
    }
    for name in filter(unfit.get, unfit):
        raise InputError(f"{name} does not apply to score arrays. Use rg.evaluate with tables.")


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
    rows = starts = data.starts[span.start : span.stop + 1] - low
    scores, marks = data.scores[low:high], np.zeros(len(starts) - 1, np.uint16)
    truth = data.truth.between(span, low) if isinstance(data.truth, Cells) else data.truth[low:high]
    check_grades(data, truth, low)
    gaps, truth_left = np.empty(0, np.int64), truth
    if data.excluded is not None:
        excluded, kept = data.excluded.between(span, low), np.ones(len(scores), bool)
        kept[excluded.positions] = False
        scores, starts = scores[kept], starts - excluded.starts
        gaps = excluded.positions - np.arange(len(excluded.positions))
        hidden = _at(truth, excluded.positions) > 0
        mark(marks, owners(excluded.starts)[hidden], Mark.EXCLUDED_RELEVANT)
        truth_left = truth.keep(kept[truth.positions]) if isinstance(truth, Cells) else truth[kept]

    def before_exclusion(positions: Array) -> Array:
        return positions + np.searchsorted(gaps, positions, "right") if len(gaps) else positions

    if isinstance(truth_left, Cells):
        judged = Judged(truth_left.values, truth_left.starts[:-1], truth_left.starts[1:])
    else:
        judged = Judged(comparable(truth_left, 64), starts[:-1], starts[1:])
    options = plan.options
    above_floor = count_above(options.score_floor, scores, starts)
    if options.order == "random":
        scores, above_floor = np.zeros(len(scores)), None
    try:
        top = top_rows(comparable(scores, options.score_bits), starts, plan.depth(None, judged))
    except NotANumber as error:
        raise refuse_nan(data, low + int(before_exclusion(np.array(error.args))[0])) from None
    positions = before_exclusion(top.rows)
    if options.ties.startswith("id"):
        positions = positions[
            by_column_text(top, positions - rows[owners(top.starts)], options.ties)
        ]
    done = plan.measure(top, _at(truth, positions), np.diff(starts), judged, None, above_floor)
    return Measured(done.values, done.marks | marks)


def by_column_text(top: Top, columns: Array, rule: str) -> Array:
    """The order of ties by id, where an item's id is its column number read as text."""
    return top.order_within_ties(text_ranks(columns, rule))


def text_ranks(columns: Array, rule: str) -> Array:
    distinct, codes = np.unique(columns, return_inverse=True)
    ranks: Array = distinct.astype(str).argsort().argsort()[codes]
    return -ranks if rule == "id" else ranks


def _at(truth: Array | Cells, positions: Array) -> Array:
    return truth.at(positions) if isinstance(truth, Cells) else truth[positions].astype(np.float64)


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
