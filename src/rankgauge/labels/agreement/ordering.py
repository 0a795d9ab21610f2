"""Whether raters' grades put runs in the same order."""

import math
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.evaluation.comparing.compare import name_runs
from rankgauge.evaluation.evaluator import Evaluator
from rankgauge.evaluation.result import evaluations
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_truth
from rankgauge.labels.agreement.options import Agreeing
from rankgauge.scoring.metric_names import parse_metrics


def order_runs(
    ratings: pl.DataFrame,
    runs: Any,
    pairs: list[dict[str, Any]],
    settings: Agreeing,
    reading: Reading,
    notes: list[Finding],
) -> list[dict[str, Any]]:
    """Each run's mean by each rater. Adds Kendall's tau-b and the swapped runs to ``pairs``."""
    named, raters = name_runs(runs), ratings["rater"].unique().sort()
    if len(parse_metrics(settings.metric)) != 1:
        raise InputError(f"metric cannot be {settings.metric!r}: give one metric.")
    common = ratings.filter(pl.col("rater").n_unique().over("query") == len(raters))
    if common.is_empty():
        raise InputError("No query has grades from every rater. Give fewer raters, or no runs.")
    if (ratings["unit"].unique_counts() != len(raters)).any():
        queries = counted(common["query"].n_unique(), "query")
        message = (
            f"The raters graded different pairs. Runs are measured on the {queries} that all "
            "have, where a pair that a rater lacks is unjudged, which can also change the order."
        )
        notes.append(Finding("different_pairs", message))

    means: dict[str, dict[str, float]] = {}
    for rater in raters:
        own = common.filter(pl.col("rater") == rater).select("query", "item", "grade")
        truth = open_truth(own, Reading(), rater)
        evaluator = Evaluator(truth, named, settings.metric, reading.to_dict())
        named = dict(evaluator.runs)  # They are opened, and an engine is searched, only once.
        results = evaluations(evaluator, evaluator.measure([evaluator.plan]))
        means[rater] = {run: next(iter(r.metrics.values())) for run, r in results.items()}
        for run, result in results.items():
            for note in result.findings:
                if all(note.code != known.code for known in notes):
                    notes.append(Finding(note.code, f"{run}, as graded by {rater}: {note}"))

    couples = [*combinations(named, 2)]
    signs = {
        rater: np.sign(np.round([own[x] - own[y] for x, y in couples], 12))
        for rater, own in means.items()
    }
    for pair in pairs:
        a, b = signs[pair["a"]], signs[pair["b"]]
        pair["tau"] = float(a @ b / norm) if (norm := math.sqrt((a @ a) * (b @ b))) else math.nan
        pair["swaps"] = [[*couples[at]] for at in np.flatnonzero(a * b < 0)]
    return [{"run": run, "means": {rater: means[rater][run] for rater in raters}} for run in named]
