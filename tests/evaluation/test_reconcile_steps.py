"""The steps that ``reconcile`` skips would have changed nothing."""

import numpy as np
import polars as pl
import pytest
from engine_worlds import assert_close, tables

import rankgauge as rg
from rankgauge.evaluation import reconcile


@pytest.mark.parametrize("metric", ["ndcg@5", "dcg", "map@5", "precision@3", "err@5", "rbp"])
@pytest.mark.parametrize("step", [None, 1.0, 1e-9])
def test_skipping_changes_no_value_or_cause(metric, step, monkeypatch):
    truth, run, _ = (table.filter(pl.col("query").is_between(1, 30)) for table in tables())
    if step:  # The same queries in both, and no ties, or ties only in single precision.
        truth, run = truth.join(run, "query", "semi"), run.join(truth, "query", "semi")
        order = np.random.default_rng(0).permutation(len(run))
        run = run.with_columns(score=1 + step * (order - 99))
    found = rg.reconcile(truth, run, metric).to_dict()
    monkeypatch.setattr(reconcile, "idle_settings", lambda *_: [])
    assert_close(found, rg.reconcile(truth, run, metric).to_dict())
