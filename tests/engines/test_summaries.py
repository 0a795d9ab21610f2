"""The merged summaries of partitions, against one summary of all the queries."""

import numpy as np
import polars as pl
import pytest
from engine_worlds import METRICS, assert_close, tables

import rankgauge as rg
from rankgauge.evaluation.evaluator import Evaluator
from rankgauge.evaluation.result import evaluations
from rankgauge.evaluation.summary import Summary

TRUTH, RUN, QUERIES = tables()
WEIGHT = pl.col("weight")


def from_sums(**options):
    evaluator = Evaluator(TRUTH, {"run": RUN}, METRICS, options)
    ((_, rows),) = evaluator.measure([evaluator.plan])
    partitions = np.split(np.arange(len(rows.kept.queries)), [0, 1, 40, 41])
    parts = [Summary.of(evaluator.grouping, rows.kept.take(own)) for own in partitions]
    return evaluations(evaluator, [(Summary.join(parts), rows)])["run"]


@pytest.mark.parametrize("weight", [WEIGHT, WEIGHT * 1e200, WEIGHT * 1e-200, pl.col("k")])
@pytest.mark.parametrize(
    "options",
    [
        {"by": ["device", "frequency"], "no_relevant": "skip"},
        {"by": "frequency", "weight": "frequency"},
        {"by": "k", "segment_weights": "1=1,2=0,3=5"},
    ],
)
def test_weights_and_segments(weight, options):
    options = {"queries": QUERIES.with_columns(weight=weight), **options}
    expected = rg.evaluate(TRUTH, RUN, METRICS, **options)
    assert_close(from_sums(**options).to_dict(), expected.to_dict())


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        (QUERIES[:-2], r"weight of query 14[89] is missing \(2 such queries\)"),
        (QUERIES.with_columns(weight=pl.col("query") - 1), r"query 0 is -1 \(1 such query\)"),
        (QUERIES.with_columns(weight=0), "Every query's weight is 0"),
    ],
)
def test_bad_weights_stay_in_sight(queries, message):
    with pytest.raises(rg.InputError, match=message):
        from_sums(queries=queries)
