"""Blends grades from behaviour with labels."""

from typing import Any

import polars as pl

from rankgauge.base.ragged import owners
from rankgauge.base.results import Finding
from rankgauge.inputs.grouping import alike
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_truth
from rankgauge.relevance.judge_options import Judging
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
    behaviour: pl.DataFrame, labels: pl.DataFrame, settings: Judging, notes: list[Finding]
) -> pl.DataFrame:
    """Every pair of either table, with its ``source``: behaviour, label or blend."""
    for name in _PAIR:
        ours, theirs = alike(behaviour[name], labels[name])
        behaviour, labels = behaviour.with_columns(ours), labels.with_columns(theirs)
    both = behaviour.join(labels, _PAIR, "full", coalesce=True, maintain_order="left_right")
    grade, label, looks = pl.col("grade"), pl.col("label"), pl.col("looks")

    # A rate per examination is far smaller than a label, and would sink every unlabelled item.
    shared = both.drop_nulls(["grade", "label"])
    earned, given = shared.select(grade.sum(), label.clip(0).sum()).row(0)
    if settings.rescale and len(shared) >= ENOUGH_OVERLAP and earned and given:
        grade = (grade * given / earned).clip(upper_bound=label.max())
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

    weight = settings.label_weight
    mixed = (grade * looks + label * weight) / (looks + weight) if weight else label
    return both.with_columns(
        pl.col("impressions").fill_null(0),
        grade=pl.coalesce(mixed, label, grade),
        source=pl.when(label.is_null())
        .then("source")
        .when(grade.is_not_null() & bool(weight))
        .then(pl.lit("blend"))
        .otherwise(pl.lit("label")),
    )
