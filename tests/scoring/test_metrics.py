import math
import random

import numpy as np
import oracle
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.scoring.metric_names import parse_metrics
from rankgauge.scoring.metrics import DEFINITIONS

METRICS = [
    name + cutoff
    for name, definition in DEFINITIONS.items()
    for cutoff in (["", "@1", "@3", "@9"] if definition.takes_cutoff else [""])
    if name != "alpha_ndcg" and definition.needs_truth
]


def random_case(seed, queries=25, grades=(-1, 0, 0, 0.5, 1, 2, 3)):
    """Short rankings with many ties and repeats."""
    draw = random.Random(seed)
    truth = {
        q: {item: draw.choice(grades) for item in draw.sample("abcdefgh", draw.randint(1, 6))}
        for q in range(queries)
    }
    run = {
        q: [(draw.choice("abcdefghij"), draw.randint(0, 2)) for _ in range(draw.randint(1, 6))]
        for q in range(queries)
    }
    return truth, run


def frame(run):
    rows = [(q, item, float(score)) for q, scores in run.items() for item, score in scores]
    return pl.DataFrame(rows, ["query", "item", "score"], orient="row")


@pytest.mark.parametrize("min_grade", [None, 2])
@pytest.mark.parametrize("seed", range(2))
def test_every_metric_is_its_mean_over_all_orders_of_the_ties(seed, min_grade):
    truth, run = random_case(seed)
    together = rg.evaluate(truth, frame(run), METRICS, min_grade=min_grade).per_query
    for metric in METRICS:
        want = [
            oracle.expected(metric, truth[q], run[q], max_grade=3, min_grade=min_grade)
            for q in truth
        ]
        assert together[metric].to_list() == pytest.approx(want, abs=1e-12), metric
        alone = rg.evaluate(truth, frame(run), metric, min_grade=min_grade).per_query
        assert alone[metric].to_list() == together[metric].to_list(), metric


@pytest.mark.parametrize(("rule", "pick"), [("best", max), ("worst", min)])
def test_best_and_worst_ties_bound_all_orders(rule, pick):
    truth, run = random_case(3)
    metrics = ["ndcg@3", "map", "mrr@2", "err@3", "bpref", "judged@2", "precision@2"]
    found = rg.evaluate(truth, frame(run), metrics, ties=rule).per_query
    for metric in metrics:
        want = [
            pick(
                oracle.value(metric, truth[q], order, max_grade=3)
                for order in oracle.orders(run[q])
            )
            for q in truth
        ]
        assert found[metric].to_list() == pytest.approx(want), metric


@pytest.mark.parametrize("seed", range(3))
def test_row_order_changes_no_digit(seed):
    truth, run = random_case(seed, 200, grades=(0, 0.1, 0.7, 1.3, math.pi))
    judged = frame({q: grades.items() for q, grades in truth.items()}).rename({"score": "grade"})
    shuffled = [t.sample(fraction=1, shuffle=True, seed=seed) for t in (judged, frame(run))]
    assert (
        rg.evaluate(*shuffled, METRICS).to_dict()
        == rg.evaluate(judged, frame(run), METRICS).to_dict()
    )


@pytest.mark.parametrize("k", [1, 10, 11, 40, 300, None])
@pytest.mark.parametrize("levels", [3, 50, 10**9])
def test_long_lists_match_a_full_sort(k, levels):
    draw = np.random.default_rng(levels)
    sizes = [1, 15, 16, 17, 31, 32, 33, 64, 65, 129, 700, 1500]
    scores = draw.integers(0, levels, sum(sizes)).astype(float)
    scores[draw.random(len(scores)) < 0.02] = -np.inf
    grades = draw.integers(0, levels, len(scores)) / levels * (draw.random(len(scores)) < 0.5)
    metric = f"ndcg@{k}" if k else "ndcg"
    found = rg.evaluate_scores(grades, scores, metric, group=sizes, ties="input").per_query[metric]
    cuts = np.cumsum(sizes)[:-1]
    want = [
        oracle.value(metric, dict(enumerate(g)), np.argsort(-s, kind="stable").tolist())
        for g, s in zip(np.split(grades, cuts), np.split(scores, cuts), strict=True)
    ]
    assert found.to_list() == pytest.approx(want, abs=1e-12)


def test_a_huge_tie_has_its_closed_form():
    n, relevant = 5000, 700
    grades = np.random.default_rng(0).permutation([0] * (n - relevant) + [1, 2] * (relevant // 2))
    found = rg.evaluate_scores([grades], np.zeros((1, n)), ["mrr", "precision@7", "cg"])
    first_at = [math.comb(n - i, relevant - 1) / math.comb(n, relevant) for i in range(1, 400)]
    assert found["mrr"] == pytest.approx(sum(p / i for i, p in enumerate(first_at, 1)), abs=1e-12)
    assert found["precision@7"] == pytest.approx(relevant / n)
    assert found["cg"] == pytest.approx(grades.sum())


@pytest.mark.parametrize("grades", [(1e-320, 5e-324), (1e100, 1e99, -1e300), (0.1, 0.2, 0.3)])
def test_ndcg_stays_in_the_unit_interval(grades):
    truth, run = random_case(5, 200, grades)
    values = rg.evaluate(truth, frame(run), "ndcg@3").per_query["ndcg@3"]
    assert values.null_count() == 0
    assert 0 <= values.min() <= values.max() <= 1


L3, L4, L5 = (1 / math.log2(n) for n in (3, 4, 5))
TRUTH, RANKING = {"a": 3, "b": 1, "c": 2, "z": 0}, ["b", "x", "a"]


@pytest.mark.parametrize(
    ("metric", "options", "want"),
    [
        ("ndcg@4", {}, (1 + 3 * L4) / (3 + 2 * L3 + L4)),
        ("ndcg@4", {"gain": "exponential"}, (1 + 7 * L4) / (7 + 3 * L3 + L4)),
        ("ndcg@4", {"gain": "binary"}, (1 + L4) / (1 + L3 + L4)),
        ("ndcg@4", {"gain": "binary", "min_grade": 2}, L4 / (1 + L3)),
        ("ndcg@4", {"gain": {1: 5, 2: 1, 3: 2}}, (5 + 2 * L4) / (5 + 2 * L3 + L4)),
        ("ndcg@4", {"log_base": 10}, (1 + 3 * L4) / (3 + 2 * L3 + L4)),
        ("dcg@4", {"log_base": 10}, 1 / math.log10(2) + 3 / math.log10(4)),
        ("dcg@4", {"discount": "jarvelin"}, 1 + 3 * L3),
        ("dcg@4", {"discount": "reciprocal"}, 2),
        ("ndcg@4", {"discount": [1, 0.5]}, 1 / 4),
        ("ndcg@4", {"ideal": "retrieved"}, (1 + 3 * L4) / (3 + L3)),
        ("ndcg@1", {"ideal": "retrieved"}, 1 / 3),
        ("ndcg@4", {"ideal": "slots"}, (1 + 3 * L4) / (3 * (1 + L3 + L4 + L5))),
        ("idcg@1", {"ideal": "slots", "max_grade": 4}, 4),
        ("precision@10", {"sparse": "shrink"}, 2 / 3),
        ("precision@10", {"precision_denominator": "length"}, 2 / 3),
        ("map@2", {"map_denominator": "capped"}, 1 / 2),
        ("ndcg", {"max_rank": 2}, 1 / (3 + 2 * L3 + L4)),
        ("rbp", {"persistence": 0.5}, 0.5 + 0.125),
        ("err", {"max_grade": 4}, 1 / 16 + 15 / 16 * 7 / 16 / 3),
    ],
)
def test_options_by_hand(metric, options, want):
    assert rg.evaluate({"q": TRUTH}, {"q": RANKING}, metric, **options)[metric] == pytest.approx(
        want
    )
    name, _, k = metric.partition("@")
    if name in ("ndcg", "dcg"):
        assert getattr(rg, name)(TRUTH, RANKING, int(k) if k else None, **options) == pytest.approx(
            want
        )


def test_ideal_cut_at_the_rankings_length():
    assert rg.ndcg({"a": 1, "b": 1, "c": 1}, ["a"], 3, ideal="length") == 1


@pytest.mark.parametrize(("rule", "rank"), [("input", 1), ("id", 3), ("id_ascending", 1)])
def test_ties_by_id_compare_as_text(rule, rank):
    assert rg.evaluate({0: [10]}, {0: {10: 1, 9: 1, 100: 1}}, "mrr", ties=rule)["mrr"] == 1 / rank


def test_integer_scores_too_large_for_a_float_do_not_tie():
    run = pl.DataFrame({"query": 1, "item": [1, 2], "score": [2**60, 2**60 + 1]})
    assert rg.evaluate({1: [2]}, run, "mrr")["mrr"] == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"gain": "exp"}, "exponential"),
        ({"gain": {1: 1}}, "no entry for grade"),
        ({"discount": [0.5, 1]}, "never rise"),
        ({"ties": "average"}, "expected"),
        ({"max_grade": 2}, "above max_grade"),
        ({"min_grad": 2}, "Did you mean 'min_grade'"),
        ({"convention": "trec"}, "trec_eval"),
        ({"n_jobs": 0}, "threads"),
    ],
)
def test_bad_options_name_the_way_out(options, words):
    with pytest.raises(rg.InputError, match=words):
        rg.evaluate({"q": TRUTH}, {"q": RANKING}, **options)


def test_metric_names():
    names = [metric.name for metric in parse_metrics(["nDCG@5,10", "P_10 ap", "ndcg_cut.10"])]
    assert names == ["ndcg@5", "ndcg@10", "precision@10", "map"]
    for bad in ("ndcg@0", "ndcg@-1", "ndcg@1.5", "ndgc", "bpref@5", [], [10]):
        with pytest.raises(rg.InputError):
            parse_metrics(bad)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        *((name, "'rbp' with persistence=0.95") for name in ("rbp.95", "rbp_95", "rbp@0.95")),
        ("P", "'precision@10'"),
        ("R", "'recall@10'"),
        ("ndcg_cut", "'ndcg@10'"),
        ("map_cut", "'map@10'"),
        ("success", "'hit_rate@10'"),
        ("ndcg.10", "'ndcg@10'"),
        ("recip_rank.5", "'mrr@5'"),
        ("map@10-", "'map@10' with convention=xgboost and no_relevant=zero"),
        ("ndcg-", "'ndcg' with convention=xgboost"),
        ("ndcg(rel=2)@5", "ndcg has no min_grade"),
        ("P(relative=True)@5", "Unknown parameter"),
        ("RR(rel=high)", "give a number"),
    ],
)
def test_a_name_that_another_tool_reads_otherwise_is_refused(name, advice):
    with pytest.raises(rg.InputError, match=advice):
        parse_metrics(name)


def test_rbp_takes_no_cutoff_under_ranx_where_that_is_the_persistence():
    with pytest.raises(rg.InputError, match="persistence"):
        rg.evaluate({"q": TRUTH}, {"q": RANKING}, "rbp@95", "ranx")


@pytest.mark.parametrize("largest", [10**3, 10**14 - 1, 10**18])
@pytest.mark.parametrize("rule", ["id", "id_ascending"])
def test_integer_ids_tie_as_their_text_does(largest, rule):
    draw = random.Random(largest)
    ids = {
        0,
        1,
        10,
        100,
        largest,
        *(draw.randrange(largest) // 10 ** draw.randrange(14) for _ in range(300)),
    }
    ranking = rg.explain([1], dict.fromkeys(ids, 1.0), ties=rule).ranking
    assert [row["item"] for row in ranking] == sorted(ids, key=str, reverse=rule == "id")
