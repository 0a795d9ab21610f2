"""Makes a truth table from a behaviour log."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, brief, counted, figure
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding
from rankgauge.base.signatures import takes
from rankgauge.base.table_results import TableResult
from rankgauge.clicks.shuffled import RANDOM_ORDER
from rankgauge.clicks.traffic import owner
from rankgauge.evaluation.model_labelled import Labellers
from rankgauge.inputs.logs import Log, open_log
from rankgauge.inputs.logs.actions import ActionGrades
from rankgauge.inputs.options import NOT_FOR_LOGS, Reading
from rankgauge.inputs.scales import SCALE, SHARED_ERRORS, Scale
from rankgauge.labels.behaviour.blending import blend, read_labels
from rankgauge.labels.behaviour.counting import EVERYONE, count
from rankgauge.labels.behaviour.options import DEFAULT_GRADES, Judging
from rankgauge.labels.behaviour.pooling import Pooled, pool

STALE = 2.0**-5  # the weight of one impression after five half-lives
_COLUMNS = ["query", "item", "grade", "impressions", "source"]
_PREVIEW = 10


@dataclass(frozen=True, repr=False)
class Grades(TableResult):
    """A truth table, which ``evaluate`` and ``compare`` take as it is.

    ``table`` has ``query``, ``item``, ``grade``, ``impressions`` and ``source``. Its further
    columns tell ``compare`` what scale the grades have and how sure they are, so keep them.
    """

    table: pl.DataFrame
    method: Mapping[str, Any]
    findings: Sequence[Finding]

    def content(self) -> dict[str, Any]:
        return {"queries": self.table["query"].n_unique(), "judgments": self.table.to_dicts()}

    def summary(self) -> str:
        queries = counted(self.table["query"].n_unique(), "query")
        positive = (self.table["grade"] > 0).sum()
        return f"{counted(len(self), 'judgment')} for {queries}; {positive:,} above grade 0"

    def blocks(self) -> list[Block]:
        rows = [
            [str(query), str(item), figure(grade), f"{shown:,}", source]
            for query, item, grade, shown, source in self.table[:_PREVIEW, _COLUMNS].rows()
        ]
        return [self._preview(_COLUMNS, rows)]

    def _tables(self) -> dict[str, Any]:
        return {"judgments": self.table}

    def _chart(self) -> Chart:
        grades = self.table["grade"].to_numpy()
        values, counts = np.unique(grades, return_counts=True)
        labels = [f"{value:.3g}" for value in values[:11]]
        if len(values) > 10:
            counts, edges = np.histogram(grades)
            labels = [f"{low:.3g} to {high:.3g}" for low, high in pairwise(edges)]
        return Chart("Judgments by grade", [*map(Point, labels, counts.tolist())], ",")


@takes(Judging, Reading, skip=NOT_FOR_LOGS)
@fork_safe
def judge(
    log: Any, grades: Mapping[str, float] | None = None, *, labels: Any = None, **options: Any
) -> Grades:
    """Grade each query's items by what users did with them.

    Within a request the strongest action counts. A grade is the sum of those over the sum of
    the chances that the item was examined, which is right on average wherever it was shown.

    Args:
        log: The items shown and what users did: a path, a table, or UBI files.
        labels: A truth whose grades win, or act as a prior with ``label_weight``.

    Returns:
        ``Grades``, which ``evaluate`` and ``compare`` take as a truth. ``table`` has its rows.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.
    """
    refuse_unknown(options, Judging, Reading)
    settings, reading = Judging.pick(options | {"grades": grades}), Reading.pick(options)
    worth = dict(settings.grades or DEFAULT_GRADES)
    worth |= {f"dwell>={brief(least)}": grade for least, grade in (settings.dwell or {}).items()}
    grading = ActionGrades.of(worth)
    worth, floor = dict(grading.actions), grading.shown
    if labels is None and settings.label_weight:
        raise InputError("label_weight needs labels. Give them with --labels FILE.")
    known, notes = (None, []) if labels is None else read_labels(labels, reading, settings.combine)
    opened = open_log(log, reading, actions=worth, extra=[RANDOM_ORDER])
    opened.events.refuse_unread_clicks(opened.scan, opened.table, worth)
    top = max(floor, *(worth.get(name, 0) for name in opened.actions)) - floor

    per = _unit(opened, settings, notes)
    counts = count(opened, per, grading, settings, notes)
    pooled = pool(counts, top, settings, notes)
    table, scale = _well_shown(pooled, opened.name, settings, notes), pooled.scale
    table = table.with_columns(pl.col("grade") + floor, source=pl.lit("behaviour"))
    if known is not None:
        table, scale = blend(table, scale, known, settings, notes)
    notes += _about(scale)

    used = {name: worth[name] for name in opened.actions if name in worth}
    method: dict[str, Any] = {"grades": used | ({"impression": floor} if floor else {}), "per": per}
    method |= {SCALE: scale.value, **pooled.method}
    method |= {"min_impressions": settings.min_impressions, "half_life": settings.half_life}
    if known is not None:
        method |= {"labels": "prior" if settings.label_weight else "win"}
        method |= {"label_weight": settings.label_weight, "rescale": settings.rescale}
        models = Labellers.counted(Counter(dict(table["model"].value_counts().iter_rows())))
        method |= models.method()
        notes += models.findings()
    grade = pl.col("grade").round_sig_figs(12)  # The last digits vary with the order of summing.
    errors = [name for name in SHARED_ERRORS if name in table.columns and scale is Scale.RATE]
    table = table.with_columns(grade).select(
        *_COLUMNS,
        pl.lit(scale.value).alias(SCALE),
        *(pl.col(name).round(9) + 0.0 for name in errors),
    )
    table = table.sort("query", pl.col("grade").neg(), "item")
    return Grades(table, method | counts.method, [*opened.findings, *notes])


def _well_shown(
    pooled: Pooled, log_name: str, settings: Judging, notes: list[Finding]
) -> pl.DataFrame:
    """The pairs that were shown often enough and, for a rate, lately enough."""
    least, pairs = settings.min_impressions, pooled.pairs
    rules = [
        (
            "few_impressions",
            pl.col("impressions") >= least,
            f"for fewer than {least:,} impressions",
            "Lower min_impressions",
        )
    ]
    if pooled.scale is Scale.RATE and settings.half_life:
        reason = "as their impressions have faded, after five half-lives or more"
        rules.append(("stale", pl.col("weight") >= STALE, reason, "Raise half_life"))
    for code, rule, reason, way_out in rules:
        kept = pairs.filter(rule)
        if kept.is_empty():
            raise InputError(f"{log_name}: Left out {reason}: every item. {way_out}.")
        if left_out := len(pairs) - len(kept):
            notes.append(Finding(code, f"Left out {reason}: {counted(left_out, 'judgment')}."))
        pairs = kept
    return pairs


def _about(scale: Scale) -> list[Finding]:
    """Says what the grades are good for, where they are not a plain truth."""
    if scale.flaw:
        return [Finding("biased_grades", f"compare will give no verdict. {scale.flaw}")]
    message = (
        "Grades are gain per examination: right on average, but noisy, and at times above the top "
        "grade. Keep every column, as evaluate and compare need them to measure fairly."
    )
    return [Finding("rate_grades", message)] if scale is Scale.RATE else []


def _unit(log: Log, settings: Judging, notes: list[Finding]) -> str:
    """The column whose values become the truth's queries."""
    per = owner(log, settings.per)
    if per == "item":
        per = "request" if "request" in log.columns else EVERYONE
    if settings.per is None and per != "query":
        unit = f"each {per} is one" if per != EVERYONE else f"all traffic is the query {per!r}"
        notes.append(Finding("no_query_column", f"The log has no query column, so {unit}."))
    return per
