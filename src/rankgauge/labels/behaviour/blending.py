"""Blends grades from behaviour with labels."""

import math
from typing import Any

import polars as pl

from rankgauge.base.ragged import owners
from rankgauge.base.results import Finding
from rankgauge.engines.local.backend import LocalBackend
from rankgauge.evaluation.model_labelled import SOURCE, Labellers, with_models
from rankgauge.inputs.keys.grouping import alike
from rankgauge.inputs.options import Reading
from rankgauge.inputs.scales import CURVE_ERROR, LABEL_GAP, RESCALE_ERROR, SHARED_ERRORS, Scale
from rankgauge.inputs.sources import open_truth
from rankgauge.labels.behaviour.options import Judging
from rankgauge.scoring.judgments import Judgments

_PAIR = ["query", "item"]
ENOUGH_OVERLAP = 20  # judgments that both sources need before one is scaled to the other
_CLEARLY = 3  # standard errors


def read_labels(
    source: Any, reading: Reading, combine: str | None
) -> tuple[pl.DataFrame, list[Finding]]:
    """``query``, ``item``, ``label`` and the ``model`` that gave it, from a truth in any form."""
    truth = open_truth(source, reading, "labels")
    if Labellers.of(truth, LocalBackend(-1)).models:  # Another kind of source can hold anything.
        truth = truth.with_roles(SOURCE)
    known = Judgments.prepare(lists := truth.lists(), combine)
    columns = {"query": known.queries.gather(owners(known.starts)), "item": known.items}
    labels = pl.DataFrame(columns | {"label": known.grades.astype(float)})
    return with_models(labels, lists), truth.findings


def blend(
    behaviour: pl.DataFrame,
    scale: Scale,
    labels: pl.DataFrame,
    settings: Judging,
    notes: list[Finding],
) -> tuple[pl.DataFrame, Scale]:
    """Every pair of either table, with its ``source``; and the scale."""
    for name in _PAIR:
        ours, theirs = alike(behaviour[name], labels[name])
        behaviour, labels = behaviour.with_columns(ours), labels.with_columns(theirs)
    both = behaviour.join(labels, _PAIR, "full", coalesce=True, maintain_order="left_right")
    grade, label, examinations = pl.col("grade"), pl.col("label"), pl.col("examinations")
    if not settings.label_weight and not both["label"].has_nulls():
        scale = Scale.MAPPED  # The labels replace every grade.

    # A rate per examination is far smaller than a label, and would sink every unlabelled item.
    shared = both.drop_nulls(["grade", "label"]).with_columns(label.clip(0))
    earned, given = shared.select(grade.sum(), label.sum()).row(0)
    if settings.rescale and len(shared) >= ENOUGH_OVERLAP and earned and given:
        both = _rescaled(both, shared, given / earned)
        if scale is not Scale.RATE:
            both = both.with_columns(grade.clip(upper_bound=label.max()))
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

    if (
        scale is Scale.RATE
    ):  # If labels had more weight at low positions, rankers would not be equal.
        examinations = pl.col("weight") * (examinations.sum() / pl.sum("weight")).over("query")
    weight = settings.label_weight
    behaviour_share = examinations / (examinations + weight) if weight else pl.lit(0.0)
    blended = pl.coalesce(grade * behaviour_share + label * (1 - behaviour_share), label, grade)
    part = pl.when(label.is_null()).then(1.0).otherwise(behaviour_share)
    errors = {name: pl.col(name) * part for name in SHARED_ERRORS if name in both.columns}
    if scale is Scale.RATE and _follow_positions(both):
        errors[LABEL_GAP] = (grade - blended) * label.has_nulls().over("query")
        message = (
            "Which items have a label depends on where the log showed them. Where labels and "
            "behaviour disagree, that could favour one ranker, so a verdict must also hold on "
            "behaviour alone."
        )
        notes.append(Finding("labels_follow_positions", message))
    table = both.with_columns(
        pl.col("impressions").fill_null(0),
        **{name: error.fill_null(0) for name, error in errors.items()},
        grade=blended,
        source=pl.when(label.is_null())
        .then("source")
        .when(pl.col("model").is_not_null())
        .then("model:" + pl.col("model"))
        .when(grade.is_not_null() & bool(weight))
        .then(pl.lit("blend"))
        .otherwise(pl.lit("label")),
    )
    return table, scale


def _rescaled(both: pl.DataFrame, shared: pl.DataFrame, factor: float) -> pl.DataFrame:
    """Behaviour's grades and errors times ``factor``, which was estimated from ``shared``."""
    grade, label = pl.col("grade"), pl.col("label")
    relative = shared.select((grade / grade.sum() - label / label.sum()).pow(2).sum().sqrt()).item()
    columns = {"grade": grade, RESCALE_ERROR: grade * relative}
    if CURVE_ERROR in both.columns:  # The factor undoes what the curve does to the shared mean.
        undone = shared.select(pl.sum(CURVE_ERROR) / grade.sum()).item()
        columns[CURVE_ERROR] = pl.col(CURVE_ERROR) - grade * undone
    return both.with_columns(**{name: column * factor for name, column in columns.items()})


def _follow_positions(both: pl.DataFrame) -> bool:
    """Whether, within queries, labelled items were clearly shown higher or lower than the rest."""
    labelled, depth = pl.col("label").is_not_null().cast(pl.Float64), pl.col("depth")
    terms = (labelled - labelled.mean().over("query")) * (depth - depth.mean().over("query"))
    shown = both.drop_nulls("depth").select(terms).to_series().to_numpy()
    return bool(abs(shown.sum()) > _CLEARLY * math.sqrt((shown**2).sum()) + 1e-9)
