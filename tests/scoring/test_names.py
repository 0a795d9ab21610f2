import itertools

import ir_measures
import numpy as np
import pytest

import rankgauge as rg
from rankgauge.scoring.metric_names import parse_metrics

DRAW = np.random.default_rng(1)
TRUTH = {
    str(q): {f"d{i}": int(DRAW.integers(4)) for i in DRAW.choice(30, 12, replace=False)}
    for q in range(25)
}
RUN = {q: {f"d{i}": DRAW.random() for i in DRAW.choice(30, 20, replace=False)} for q in TRUTH}


@pytest.mark.parametrize(
    ("given", "ours"),
    [
        ("ndcg_at_10", "ndcg@10"),
        ("Recall_at_5", "recall@5"),
        ("ndcg_cut_10", "ndcg@10"),
        ("P.5", "precision@5"),
        ("HR@3", "hit_rate@3"),
        ("ndcg_burges@10", "ndcg(gain=exponential)@10"),
        ("nDCG(dcg='exp-log2')@10", "ndcg(gain=exponential)@10"),
        ("map@5-l2", "map(min_grade=2)@5"),
        ("RBP(p=0.95, rel=2)", "rbp(min_grade=2,persistence=0.95)"),
        ("nDCG(gains={1:1,2:3},cutoff=4)", "ndcg(gain={1:1,2:3})@4"),
        ("RR(rel=2)@3,5", "mrr(min_grade=2)@3 mrr(min_grade=2)@5"),
    ],
)
def test_other_spellings_become_ours_which_read_back(given, ours):
    assert [metric.name for metric in parse_metrics(given)] == ours.split()
    assert parse_metrics(ours) == parse_metrics(given)


def test_parameters_mean_what_they_do_in_ir_measures():
    names = """RR(rel=2)@10 P(rel=3)@5 AP(rel=2) nDCG(judged_only=True)@10 P(judged_only=True)@5
        AP(rel=2,judged_only=True) R(judged_only=True)@4 Success(rel=3)@2 Bpref(rel=2) nDCG@10
        nDCG(gains={0:0,1:1,2:5,3:9})@10 Rprec(rel=2,judged_only=True)""".split()  # noqa: SIM905
    result = rg.evaluate(TRUTH, RUN, names)
    for name in names:
        measure = ir_measures.parse_measure(name)
        assert result[name] == pytest.approx(measure.calc_aggregate(TRUTH, RUN)), name


@pytest.mark.parametrize("name", ["ndcg@2", "map", "mrr@3", "precision@2", "err", "rbp"])
def test_judged_only_is_the_mean_over_all_orders_of_the_ties(name):
    truth = {"q": {"a": 2, "b": 0, "c": 1, "d": 3, "n": -1}}
    run = {"q": {"x": 3, "a": 2, "y": 2, "b": 2, "n": 2, "c": 1, "d": 1}}
    orders = itertools.product(itertools.permutations("ab"), itertools.permutations("cd"))
    expected = [rg.evaluate(truth, {"q": [*top, *rest]}, name)[name] for top, rest in orders]
    assert rg.evaluate(truth, run, name, judged_only=True)[name] == pytest.approx(np.mean(expected))


def test_explain_counts_only_judged_items_too():
    found = rg.explain({"a": 1, "b": 2}, ["x", "a", "y", "b"], k=2, judged_only=True)
    assert [(row["position"], row["item"]) for row in found.ranking] == [(1, "a"), (2, "b")]
    assert found.ndcg == pytest.approx(rg.ndcg({"a": 1, "b": 2}, ["a", "b"]))
