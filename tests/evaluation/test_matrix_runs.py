"""Factors and Scores, against the same scores written out as an ordinary run."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import rankgauge as rg
from rankgauge.engines.gpu import host
from rankgauge.engines.matrices import blocks, chunks, runs
from rankgauge.engines.matrices.host import Host

USERS, WIDTH = 30, 90
SHALLOW = ["ndcg@5", "map@7", "err@4", "judged@3", "r_precision"]
DEEP = ["ndcg", "map", "mrr", "bpref", "recall@40"]
LISTS = ["coverage@3", "gini@3", "novelty@3", "list_diversity@4", "alpha_ndcg@4"]
ITEMS = pl.DataFrame(
    {
        "item": range(WIDTH + 5),
        "category": [f"{i % 4}|{i % 7}" for i in range(WIDTH + 5)],
        "sponsored": [i % 5 == 0 for i in range(WIDTH + 5)],
        "new": [i % 3 == 0 for i in range(WIDTH + 5)],
    }
)
OPTIONS = [
    {},
    {"ties": "id"},
    {"ties": "input"},
    {"ties": "worst"},
    {"order": "random"},
    {"judged_only": True},
    {"drop_self": True, "missing": "skip"},
    {"ideal": "retrieved"},
    {"score_bits": 32, "max_rank": 6, "ties": "id_ascending"},
    {"score_floor": 14},
    {"sponsored": True},
    {"by_item": "popularity"},
    {"cold_start": 0.5},
]


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(Host, "queries", 8)
    monkeypatch.setattr(Host, "cells", 128)


def world(seed):
    """Whole numbers, so that products are exact and often tie. User 3 has a vector of zeros."""
    rng = np.random.default_rng(seed)
    users, items = (rng.integers(-3, 4, (n, 3)).astype(np.float32) for n in (USERS, WIDTH))
    users[3] = 0
    truth = {
        user: {int(i): int(rng.integers(0, 4)) for i in rng.choice(WIDTH + 5, 6, replace=False)}
        for user in range(2, USERS + 2)
    }
    seen = rng.random((USERS, WIDTH)) < 0.2
    seen[5], seen[6, 2:] = True, True
    return truth, users, items, seen


def written_out(scores, seen):
    return {
        user: {item: float(score) for item, score in enumerate(row) if not seen[user, item]}
        for user, row in enumerate(scores)
    }


def without(truth, seen):
    gone = set(zip(*seen.nonzero(), strict=True))
    return {u: {i: g for i, g in own.items() if (u, i) not in gone} for u, own in truth.items()}


def assert_same(found, expected):
    assert found.metrics == pytest.approx(expected.metrics, abs=1e-12, nan_ok=True)
    assert found.to_dict()["counts"] == expected.to_dict()["counts"]


@pytest.mark.parametrize("counting", [False, True], ids=["sorting", "counting"])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_matrix_equals_its_scores_written_out(options, counting, monkeypatch):
    monkeypatch.setattr(chunks, "_quicker_to_count", lambda *_: counting)
    truth, users, items, seen = world(OPTIONS.index(options))
    options = options | {"items": ITEMS, "train": sparse.csr_array(seen)}
    for metrics in (SHALLOW, DEEP, ["ndcg@3", *LISTS]):
        plain = written_out(users @ items.T, seen)
        expected = rg.evaluate(without(truth, seen), plain, metrics, **options)
        for run in (rg.Factors(users, items), rg.Scores(users @ items.T)):
            assert_same(rg.evaluate(truth, run, metrics, exclude=seen, **options), expected)


@pytest.mark.parametrize("float64", [True, False])
@pytest.mark.parametrize("kind", ["float32", "bfloat16", "int64"])
def test_tensors_are_ranked_by_the_device_code(kind, float64, monkeypatch):
    torch = pytest.importorskip("torch")
    from rankgauge.engines.gpu import tiles

    monkeypatch.setattr(runs, "on_device", lambda tensor: True)
    monkeypatch.setattr(tiles, "has_float64", lambda device: float64 and host.has_float64(device))
    monkeypatch.setattr(tiles.Device, "cells", 500)
    sent, put = [], tiles.Device.put
    monkeypatch.setattr(tiles.Device, "put", lambda s, v: sent.append(v.dtype) or put(s, v))
    truth, users, items, seen = world(0)
    left, right = (torch.tensor(side).to(getattr(torch, kind)) for side in (users, items))
    for metrics in (SHALLOW, DEEP):
        expected = rg.evaluate(without(truth, seen), written_out(users @ items.T, seen), metrics)
        for run in (rg.Factors(left, right), rg.Scores(left @ right.T)):
            assert_same(rg.evaluate(truth, run, metrics, exclude=torch.tensor(seen)), expected)
    assert np.float32 in sent and np.float64 not in sent


@pytest.mark.parametrize("similarity", ["dot", "cosine"])
@pytest.mark.parametrize("metric", ["ndcg@20", "map"])
def test_copies_of_a_vector_tie_and_near_copies_do_not(similarity, metric):
    rng = np.random.default_rng(1)
    users, distinct = rng.normal(size=(USERS, 67)) * 1e30, rng.normal(size=(12, 67)) * 1e-45
    distinct[6:] = distinct[:6] * (1 + 1e-10 * rng.normal(size=(6, 67)))
    copies = rng.integers(0, 12, 333)
    lengths = np.linalg.norm(distinct, axis=1) if similarity == "cosine" else 1
    scores = (users @ distinct.T / lengths)[:, copies]
    truth = {user: set(rng.choice(333, 3).tolist()) for user in range(USERS)}
    expected = rg.evaluate(truth, written_out(scores, np.zeros(scores.shape)), metric)
    assert_same(
        rg.evaluate(truth, rg.Factors(users, distinct[copies], similarity), metric), expected
    )


def test_ids_segments_weights_explain_and_reports(tmp_path):
    truth, users, items, seen = world(2)
    people, films = [f"u{u}" for u in range(USERS)], [f"f{i}" for i in range(WIDTH)]

    def named(lists):
        return {f"u{u}": {f"f{i}": v for i, v in own.items()} for u, own in lists.items()}

    rows = np.arange(USERS + 2)
    queries = pl.DataFrame({"query": [f"u{u}" for u in rows], "weight": rows, "odd": rows % 2})
    options = {"queries": queries, "by": "odd"}
    left, plain = named(without(truth, seen)), named(written_out(users @ items.T, seen))
    expected = rg.evaluate(left, plain, audit=True, **options)
    options["exclude"], truth = sparse.coo_array(seen), named(truth)
    for run in (
        rg.Factors(users, items, query_ids=people, item_ids=np.array(films)),
        rg.Factors(pd.DataFrame(users, people), pd.DataFrame(items, films)),
        rg.Factors(pd.Series([*users], people), pl.Series(items.tolist()), item_ids=films),
        rg.Scores(pl.DataFrame(users @ items.T, films), people),
        rg.Scores(pd.DataFrame(users @ items.T, people, films)),
    ):
        found = rg.evaluate(truth, run, audit=True, **options)
        assert [s.means for s in found.segments] == [s.means for s in expected.segments]
        assert found.audit.chance == pytest.approx(expected.audit.chance)
        assert found.unjudged().equals(expected.unjudged())
        assert {"excluded_relevant", "unscored_items"} <= {f.code for f in found.findings}
        explained = rg.explain(truth, run, 5, "u9", exclude=options["exclude"])
        assert explained.ranking == rg.explain(left, plain, 5, "u9").ranking
    both = {"popular": rg.Scores(dict(zip(films, seen.sum(0), strict=True))), "model": run}
    rg.write_report(rg.compare(truth, both, **options), tmp_path / "page.html")
    sides = rg.explain(truth, both, 5, "u9", exclude=options["exclude"])
    assert sides["model"].ndcg == explained.ndcg


def test_one_vector_serves_everyone_and_a_sparse_matrix_ranks_its_cells():
    truth = {0: {2}, 1: {0}, 7: {1}}
    counts = sparse.csr_matrix([[1, 1, 1], [1, 1, 0], [1, 0, 0]]).sum(axis=0)
    result = rg.evaluate(truth, rg.Scores(counts), "mrr", exclude={0: [0]})
    assert result.per_query["mrr"].to_list() == [1 / 2, 1, 1 / 2]
    stored = rg.Scores(sparse.csr_array([[0.0, 2, -1], [0, 0, 3]]))
    result = rg.evaluate(truth, stored, ["mrr", "coverage@1"])
    assert result.metrics == pytest.approx({"mrr": 1 / 6, "coverage@1": 2 / 3})
    large = rg.Scores(np.array([2**60, 2**60 + 1]))
    assert rg.evaluate({0: {1}}, large, "mrr")["mrr"] == 1


def test_memory_does_not_grow_with_cold_users(monkeypatch):
    monkeypatch.setattr(blocks, "CHUNK_ROWS", 1000)
    monkeypatch.setattr(Host, "queries", 256)
    monkeypatch.setattr(Host, "cells", 1 << 14)
    run = rg.Factors(np.zeros((300, 2)), np.ones((4000, 2)))
    truth, seen = {u: {u + 1} for u in range(300)}, {u: [0] for u in range(300)}
    rg.evaluate({0: {0}}, rg.Scores([1.0]))
    tracemalloc.start()
    result = rg.evaluate(truth, run, ["recall@10", "coverage@10"], exclude=seen, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result["recall@10"] == pytest.approx(10 / 3999)
    assert result["coverage@10"] == pytest.approx(3999 / 4000 * (1 - (1 - 10 / 3999) ** 300))
    assert peak < 36 << 20  # 30 MiB of it is the thread pool's untouched block.


ONES = np.ones((2, 3))


@pytest.mark.parametrize(
    ("run", "options", "message"),
    [
        (lambda: rg.Factors(ONES, ONES.T), {}, "of one length"),
        (lambda: rg.Factors(ONES, ONES, "l2"), {}, "similarity"),
        (lambda: rg.Factors(ONES, ONES * [[1], [np.nan]]), {}, "item 1 holds NaN"),
        (lambda: rg.Factors(ONES, ONES, item_ids=["a"]), {}, "1 ids, and needs 2"),
        (lambda: rg.Scores(ONES, item_ids=[1, "1", 2]), {}, "'1' twice"),
        (lambda: rg.Scores(ONES * [1, np.nan, 1]), {}, r"query 0, item 1\): the score is NaN"),
        (lambda: rg.Scores(ONES), {"exclude": {"u0": [1]}}, "no query in common"),
        (lambda: rg.Scores(ONES), {"exclude": {0: ["i1"]}}, "no item in common"),
        (lambda: rg.Scores(ONES, [0, 5]), {"exclude": sparse.eye(3)}, "as a table with ids"),
        (lambda: rg.Scores(ONES), {"exclude": sparse.csr_array(ONES.T)}, "transposed"),
        (lambda: rg.Factors(ONES, pl.DataFrame({"id": [7], "x": 0.5, "y": 0.1})), {}, "'id'"),
        (lambda: rg.Scores(ONES), {"order": "rank"}, "does not apply"),
    ],
)
def test_refusals(run, options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.evaluate({0: {1}}, run(), **options)


def test_a_query_with_no_row_or_nothing_left_scores_0():
    run = rg.Factors(ONES, np.ones((64, 3)))
    assert rg.explain({0: {1}, 9: {1}}, run, 3, 9).ndcg == 0
    assert rg.evaluate({0: {99}}, run, ["map", "ndcg@2"], exclude={0: range(64)})["map"] == 0


def test_each_query_has_its_own_cutoff():
    truth, users, items, seen = world(4)
    rows = np.arange(USERS + 2)
    options = {"queries": pl.DataFrame({"query": rows, "k": 1 + 3 * rows}), "train": seen}
    metrics, plain = ["ndcg@k", "popularity@k"], written_out(users @ items.T, seen)
    expected = rg.evaluate(without(truth, seen), plain, metrics, **options)
    found = rg.evaluate(truth, rg.Factors(users, items), metrics, exclude=seen, **options)
    assert_same(found, expected)
