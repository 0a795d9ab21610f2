import random

import numpy as np
import oracle
import pytest

import rankgauge as rg


def test_the_documented_example():
    assert rg.ndcg({"a": 3, "b": 2, "c": 1}, ["b", "c", "a"], k=3) == pytest.approx(
        0.8675, abs=5e-5
    )


@pytest.mark.parametrize("seed", range(40))
def test_every_form_of_one_list_matches_the_definition(seed):
    draw = random.Random(seed)
    truth = {item: draw.choice([-1, 0, 0.5, 1, 3]) for item in draw.sample(range(9), 5)}
    ranking, k = draw.choices(range(12), k=6), draw.choice([1, 3, 10, None])
    cutoff = f"@{k}" if k else ""
    (order,) = oracle.orders([(item, -rank) for rank, item in enumerate(ranking)])
    want = oracle.value("ndcg" + cutoff, truth, order)
    for form in (
        ranking,
        tuple(ranking),
        np.array(ranking),
        [*map(str, ranking)],
        np.array(ranking, float),
    ):
        assert rg.ndcg(truth, form, k) == pytest.approx(want)
    assert rg.ndcg({i: np.float32(g) for i, g in truth.items()}, ranking, k) == pytest.approx(
        want, abs=1e-12
    )
    assert rg.dcg(truth, ranking, k) == pytest.approx(oracle.value("dcg" + cutoff, truth, order))
    scores = {item: draw.randint(0, seed) for item in ranking}
    assert rg.ndcg(truth, scores, k) == pytest.approx(
        oracle.expected("ndcg" + cutoff, truth, scores.items())
    )


def test_empty_inputs_and_a_cutoff_of_zero_give_zero():
    assert (
        rg.ndcg({}, ["a"])
        == rg.ndcg({"a"}, [])
        == rg.ndcg([], [])
        == rg.ndcg(["a"], ["a"], 0)
        == 0.0
    )
    assert rg.ndcg({7}, ["7"], 0) == 0.0


def test_ids_compare_as_text():
    assert rg.ndcg({7}, ["7"]) == rg.ndcg(["7"], [7.0]) == 1
    assert rg.ndcg({7}, ["007"]) == 0


@pytest.mark.parametrize(
    ("truth", "ranking", "k", "words"),
    [
        ({"a": 1}, ["a"], -1, "k cannot be -1"),
        ({"a": 1}, ["a"], 2.5, "whole number"),
        ({"a": float("nan")}, ["a"], 3, "item 'a': the grade is nan"),
        ({"a": None}, ["a"], 3, "the grade is None"),
        ({"a": 1}, {"a": float("nan"), "b": 1}, 3, "NaN"),
        ({"a": 1}, ["a", None], 1, "missing"),
        ({"a": 1}, {"a", "b"}, 3, "no order"),
        ({"a": 1}, "abc", 3, "list of items"),
        ({7: 1, "7": 2}, [7], 3, "judged twice"),
    ],
)
def test_bad_input(truth, ranking, k, words):
    with pytest.raises(rg.InputError, match=words):
        rg.ndcg(truth, ranking, k)


def test_a_pandas_series_is_a_map_or_a_list():
    import pandas as pd

    assert rg.ndcg(pd.Series({"a": 2, "b": 1}), pd.Series({"b": 0.1, "a": 0.9})) == 1
    assert rg.ndcg(pd.Series([7, 8], index=[40, 41]), pd.Series([8, 7])) == 1
