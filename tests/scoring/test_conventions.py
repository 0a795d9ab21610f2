import numpy as np
import pytest

import rankgauge as rg
from rankgauge.scoring.conventions import CONVENTIONS

TRUTH = {
    "q1": {"a": 3, "b": 0, "c": 2},
    "q2": {"d": 2, "e": 1, "f": 3},
    "q3": {"g": 0},
    "q4": {"h": 1},
}
RUN = {
    "q1": {"a": 0.9, "b": 0.9, "x": 0.4},
    "q2": {"e": 0.7, "d": 0.70000001},
    "q3": {"g": 0.6, "y": 0.2},
}
# nDCG@3 as each tool gives it. RecBole's is for ties in input order.
VALUES = {
    "trec_eval": 0.229779,
    "ir_measures": 0.229779,
    "trec_eval_10": 0.2492,
    "pytrec_eval": 0.306373,
    "ranx": 0.314105,
    "sklearn": 0.605155,
    "torchmetrics": 0.581775,
    "lightgbm": 1.0,
    "xgboost": 0.932236,
    "catboost": 0.876977,
    "spark": 0.344627,
    "rectools": 0.411546,
    "recommenders": 0.459503,
    "recbole": 0.689254,
    "elasticsearch": 0.298864,
}


@pytest.mark.parametrize("name", CONVENTIONS)
def test_one_input_gives_each_tools_value(name):
    tolerance = 5e-5 if name == "trec_eval_10" else 1e-6
    assert rg.evaluate(TRUTH, RUN, "ndcg@3", name)["ndcg@3"] == pytest.approx(
        VALUES[name], abs=tolerance
    )


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({}, 0.281630),
        ({"convention": "xgboost", "no_relevant": 0}, 0.598903),
        ({"convention": "xgboost", "gain": "linear"}, 0.953240),
        ({"convention": "ranx", "gain": "exponential"}, 0.293430),
    ],
)
def test_an_option_overrides_its_convention(options, want):
    assert rg.evaluate(TRUTH, RUN, "ndcg@3", **options)["ndcg@3"] == pytest.approx(want, abs=1e-6)


def test_findings_say_what_is_not_reproduced():
    def codes(truth, run, metric, name):
        return {finding.code for finding in rg.evaluate(truth, run, metric, name).findings}

    assert "ties_not_reproduced" in codes(TRUTH, RUN, "ndcg@3", "recbole")
    assert "unchecked_metric" in codes(TRUTH, RUN, "mrr", "lightgbm")
    assert "unchecked_metric" not in codes(TRUTH, RUN, "map", "trec_eval")
    assert "grades_not_reproduced" in codes({1: {1: 0.5}}, {1: [1]}, "ndcg", "trec_eval")
    assert "duplicates_not_reproduced" in codes({1: [1]}, {1: [1, 1]}, "ndcg", "spark")


def test_reconcile_causes_add_up_to_each_gap():
    result = rg.reconcile(TRUTH, RUN, "ndcg@3")
    for each in result.conventions:
        assert each.value == pytest.approx(VALUES[each.convention], abs=5e-5)
        assert result.value + sum(cause.effect for cause in each.causes) == pytest.approx(
            each.value
        )
    (cause,) = result.conventions[1].causes
    assert (cause.setting, cause.value) == ("ties", "id")


def test_reconcile_finds_the_source_of_a_number():
    def found(value):
        result = rg.reconcile(TRUTH, RUN, value=value)
        return {(match.convention, match.gain, match.metric) for match in result.matches}

    assert found("0.4115") == found("41.15%") == {("rectools", None, "ndcg@3")}
    assert ("ranx", "exponential", "ndcg@3") in found(0.29343)
    missed = rg.reconcile(TRUTH, RUN, value=0.123456)
    assert not missed.matches
    assert "nearest" in str(missed)


def test_reconcile_survives_grades_that_some_tools_refuse():
    result = rg.reconcile({1: {1: 5000, 2: 10}}, {1: [2, 1]})
    assert result.to_dict()["conventions"][6] | {"causes": []} == {
        "convention": "lightgbm", "value": None, "gap": None, "causes": [],
    }  # fmt: skip
    assert result["ranx"] == result.value


TREC_NAMES = {
    "ndcg": "ndcg",
    "map": "map",
    "mrr": "recip_rank",
    "r_precision": "Rprec",
    "bpref": "bpref",
}
TREC_NAMES |= {"precision": "set_P", "recall": "set_recall", "f1": "set_F"}
for k in (1, 5, 10):
    TREC_NAMES |= {
        f"ndcg@{k}": f"ndcg_cut_{k}",
        f"map@{k}": f"map_cut_{k}",
        f"precision@{k}": f"P_{k}",
    }
    TREC_NAMES |= {f"recall@{k}": f"recall_{k}", f"hit_rate@{k}": f"success_{k}"}


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_pytrec_eval_agrees_on_every_query(seed, level):
    import pytrec_eval

    draw = np.random.default_rng(seed)

    def entries(count, value):
        return {str(item): value() for item in draw.permutation(120)[:count]}

    truth = {
        str(q): entries(draw.integers(2, 60), lambda: int(draw.integers(-1, 4))) for q in range(30)
    }
    run = {
        str(q): entries(
            draw.integers(1, 90), lambda: 1 + draw.integers(40) / 8 + draw.integers(2) * 1e-9
        )
        for q in range(3, 33)
    }
    want = pytrec_eval.RelevanceEvaluator(truth, set(TREC_NAMES.values()), level).evaluate(run)
    found = rg.evaluate(truth, run, list(TREC_NAMES), "pytrec_eval", min_grade=level).per_query
    assert set(found["query"]) == set(want)
    for row in found.iter_rows(named=True):
        assert {TREC_NAMES[name]: row[name] for name in TREC_NAMES} == pytest.approx(
            want[row["query"]]
        )


def test_reconcile_names_the_tools_that_treat_these_grades_otherwise():
    found = rg.reconcile({1: {1: 1.5, 2: 1}}, {1: [2, 1]}, metrics="ndcg@3").findings
    assert {finding.code for finding in found} == {"grades_not_reproduced"}
    assert "trec_eval" in found[0].message
    assert not any("sklearn" in finding.message for finding in found)
