"""Files and lazy frames, under a budget that makes them spill, against the in-memory result."""

import os
import tempfile

import polars as pl
import pytest
from engine_worlds import METRICS, as_rates, assert_close, shop_log, shuffled, tables
from polars.testing import assert_frame_equal

import rankgauge as rg
from rankgauge.engines.local import streaming
from rankgauge.inputs.keys import spilling
from rankgauge.inputs.tables import frames

TRUTH, RUN, QUERIES = tables()
OPTIONS = [
    {"metrics": METRICS},
    {"metrics": ["ndcg", "bpref", "r_precision"], "no_relevant": "skip"},
    {"metrics": "ndcg@k", "queries": QUERIES, "by": ["device", "frequency"]},
    {"metrics": "precision@3", "precision_denominator": "length", "min_results": 30},
    {"convention": "trec_eval", "metrics": ["ndcg@3", "mrr@20"]},
    {"convention": "rectools"},
    {"convention": "lightgbm"},
    {"ties": "worst", "drop_self": True},
    {"order": "random"},
]


@pytest.fixture(autouse=True)
def small_memory(monkeypatch, tmp_path):
    """Also checks that rows did spill, and that nothing is left of them."""
    spills, real = [], tempfile.TemporaryFile
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(spilling, "BUDGET", 40_000)
    monkeypatch.setattr(spilling, "BUCKETS", 8)
    monkeypatch.setattr(frames, "BATCH_ROWS", 1000)
    monkeypatch.setattr(streaming, "_UNTRIMMED_ROWS", 0)
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **how: spills.append(real(dir=scratch)) or spills[-1]
    )
    yield
    assert spills
    assert all(spill.closed for spill in spills)
    assert not os.listdir(scratch)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("order", ["grouped", "ranked", "shuffled"])
def test_any_row_order_gives_the_in_memory_result(tmp_path, order, options):
    ranked = RUN.sort("query", -pl.col("score"), maintain_order=True)
    run = {"grouped": RUN, "ranked": ranked, "shuffled": shuffled(RUN)}[order]
    run.write_parquet(tmp_path / "run.parquet")
    result = rg.evaluate(TRUTH.lazy(), tmp_path / "run.parquet", **options)
    expected = rg.evaluate(TRUTH, run, **options)
    assert_close(result.to_dict(), expected.to_dict())
    judged = pl.col("query").is_in(TRUTH["query"].implode())  # These keep the truth's order.
    assert_frame_equal(*(r.per_query.filter(judged) for r in (result, expected)), abs_tol=1e-9)


def test_text_ids_meet_integer_ids_after_a_spill(tmp_path):
    shuffled(RUN).write_csv(tmp_path / "run.csv")
    truth = pl.concat([TRUTH.cast({"query": str}), TRUTH[:1].with_columns(query=pl.lit("007"))])
    result = rg.evaluate(truth.lazy(), tmp_path / "run.csv", METRICS)
    assert_close(result.to_dict(), rg.evaluate(truth, RUN, METRICS).to_dict())


@pytest.mark.parametrize("test", ["t", "randomisation", "bootstrap"])
def test_compare(test):
    runs = {"old": shuffled(RUN), "new": tables(1)[1]}
    options = {"test": test, "draws": 200, "queries": QUERIES, "by": "device"}
    result = rg.compare(TRUTH.lazy(), {name: run.lazy() for name, run in runs.items()}, **options)
    assert_close(result.to_dict(), rg.compare(TRUTH, runs, **options).to_dict())


def test_rates_share_one_ideal_over_all_parts():
    truth, runs = as_rates(TRUTH), {"old": RUN, "new": tables(1)[1]}
    options = {"metrics": ["ndcg@k", "cg@5"], "queries": QUERIES, "by": "device"}
    lazy = rg.compare(truth.lazy(), {name: run.lazy() for name, run in runs.items()}, **options)
    assert_close(lazy.to_dict(), rg.compare(truth, runs, **options).to_dict())


def test_abtest_and_judge():
    log, options = shop_log(), {"by": "device", "business": "revenue"}
    lazy = shuffled(log).lazy()
    assert_close(rg.abtest(lazy, **options).to_dict(), rg.abtest(log, **options).to_dict())
    assert_close(rg.judge(lazy).to_dict(), rg.judge(log).to_dict())


def test_a_shuffled_file_beside_a_dict():
    truth = {query: dict(rows[:, 1:].iter_rows()) for (query,), rows in TRUTH.group_by("query")}
    result = rg.evaluate(truth, shuffled(RUN).lazy(), METRICS)
    assert_close(result.to_dict(), rg.evaluate(truth, RUN, METRICS).to_dict())


def test_an_interruption_leaves_no_file(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(streaming, "_lists", interrupt)
    with pytest.raises(KeyboardInterrupt):
        rg.evaluate(TRUTH.lazy(), shuffled(RUN).lazy())
