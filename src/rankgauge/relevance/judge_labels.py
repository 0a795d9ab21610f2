"""Blends grades from behaviour with labels."""

from typing import Any

import polars as pl

from rankgauge.base.ragged import owners
from rankgauge.base.results import Finding
from rankgauge.inputs.grouping import alike
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_truth
from rankgauge.relevance.judge_options import Judging
from rankgauge.relevance.scales import CURVE_ERROR, RESCALE_ERROR, SHARED_ERRORS, Scale
from rankgauge.scoring.judgments import Judgments

_PAIR = ["query", "item"]
ENOUGH_OVERLAP = 20  # judgments that both sources need before one is scaled to the other


def read_labels(
    source: Any, reading: Reading, combine: str | None
) -> tuple[pl.DataFrame, list[Finding]]:
    """``query``, ``item`` and ``label``, from a truth in any form."""
    truth = open_truth(source, reading, "labels")
    known = Judgments.prepare(truth.lists(), combine)
    columns = {"query": known.queries.gather(owners(known.starts)), "item": known.items}
    return pl.DataFrame(columns | {"label": known.grades.astype(float)}), truth.findings


def blend(
    behaviour: pl.DataFrame,
    scale: Scale,
    labels: pl.DataFrame,
    settings: Judging,
    notes: list[Finding],
) -> tuple[pl.DataFrame, Scale]:
    """Every pair of either table, with its ``source``: behaviour, label or blend; and the scale."""
    for name in _PAIR:
        ours, theirs = alike(behaviour[name], labels[name])
        behaviour, labels = behaviour.with_columns(ours), labels.with_columns(theirs)
    both = behaviour.join(labels, _PAIR, "full", coalesce=True, maintain_order="left_right")
    grade, label, looks = pl.col("grade"), pl.col("label"), pl.col("looks")
    if not settings.label_weight and not both["label"].has_nulls():
        scale = Scale.MAPPED  # The labels replace every grade.

    # A rate per examination is far smaller than a label, and would sink every unlabelled item.
    shared = both.drop_nulls(["grade", "label"]).with_columns(label.clip(0))
    earned, given = shared.select(grade.sum(), label.sum()).row(0)
    if settings.rescale and len(shared) >= ENOUGH_OVERLAP and earned and given:
        grade = grade * given / earned
        if scale is Scale.RATE:
            both = _with_errors_of_factor(both, shared)
        else:
            grade = grade.clip(upper_bound=label.max())
        message = (
            f"Grades from behaviour were multiplied by {given / earned:.3g}, which matches the "
            f"labels' mean on the {len(shared):,} judgments that both have."
        )
        notes.append(Finding("rescaled", message))
    elif settings.rescale:
        message = (
            f"Labels and behaviour keep their own scales: the {len(shared):,} judgments that "
            "both have are too few, or all 0. Check that the ids match."
        )
        notes.append(Finding("mixed_scales", message))
        beside = label.is_not_null() & grade.is_not_null().any().over("query")
        if scale is Scale.RATE and both.select(beside.sum()).item() >= ENOUGH_OVERLAP:
            scale = Scale.MIXED

    if scale is Scale.RATE:  # If labels had more say at low positions, rankers would not be equal.
        looks = pl.col("weight") * (looks.sum() / pl.sum("weight")).over("query")
    weight = settings.label_weight
    say = looks / (looks + weight) if weight else pl.lit(0.0)
    blended = pl.coalesce(grade * say + label * (1 - say), label, grade)
    # The errors concern only that part of a grade which comes from behaviour.
    part = pl.when(label.is_null()).then(1.0).when(blended > 0).then(grade * say / blended)
    table = both.with_columns(
        pl.col("impressions").fill_null(0),
        *((pl.col(name) * part).fill_null(0) for name in SHARED_ERRORS if name in both.columns),
        grade=blended,
        source=pl.when(label.is_null())
        .then("source")
        .when(grade.is_not_null() & bool(weight))
        .then(pl.lit("blend"))
        .otherwise(pl.lit("label")),
    )
    return table, scale


def _with_errors_of_factor(both: pl.DataFrame, shared: pl.DataFrame) -> pl.DataFrame:
    """Adds the relative error of the factor that ``shared`` gives, which the curve moves too."""
    grade, label = (pl.col(name) / pl.sum(name) for name in ("grade", "label"))
    if CURVE_ERROR in both.columns:
        absorbed = shared.select((grade * pl.col(CURVE_ERROR)).sum()).item()
        both = both.with_columns(pl.col(CURVE_ERROR) - absorbed)
    error = shared.select((grade - label).pow(2).sum().sqrt()).item()
    return both.with_columns(pl.lit(error, pl.Float64).alias(RESCALE_ERROR))
