"""Inputs whose rows or columns would not line up with those of a matrix run."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

import rankgauge as rg

SCORES = np.array([[3.0, 2, 1, 0], [0, 1, 2, 3]])


def test_lists_by_position_are_refused_beside_other_query_ids():
    run, truth = rg.Scores(SCORES, query_ids=[1, 0]), {1: [1], 0: [2]}
    for call in (
        lambda: rg.evaluate([[1], [2]], run),
        lambda: rg.evaluate(truth, run, exclude=[[0], [3]]),
        lambda: rg.compare(truth, {"lists": [[1], [2]], "model": run}),
    ):
        with pytest.raises(rg.InputError, match="as a dict by query id"):
            call()
    assert rg.evaluate(truth, run, "mrr", exclude={1: [0], 0: [3]})["mrr"] == 1
    assert rg.evaluate([[1], [2]], rg.Scores(SCORES, query_ids=[0, 1]), "mrr")["mrr"] == 0.5


def test_a_transposed_matrix_is_refused_beside_one_vector():
    seen, truth, run = csr_array([[1, 0, 0, 0], [1, 1, 0, 0]]), [[1], [2]], rg.Scores(SCORES[0])
    with pytest.raises(rg.InputError, match="transposed"):
        rg.evaluate(truth, run, exclude=seen.T)
    assert rg.evaluate(truth, run, "mrr", exclude=seen)["mrr"] == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_column_of_ids_is_not_ranked_as_an_item(frame):
    scores = {"a": [1, 0], "b": [0.5, 0.5]}
    with pytest.raises(rg.InputError, match="'user_id', which could be ids"):
        rg.Scores(frame({"user_id": [0, 1], **scores}))
    assert rg.evaluate([["a"], ["a"]], rg.Scores(frame(scores)), "mrr")["mrr"] == 0.75


def test_dimensions_in_two_orders_are_refused():
    vectors = pd.DataFrame(np.eye(2), columns=["f", "g"])
    with pytest.raises(rg.InputError, match="different orders"):
        rg.Factors(vectors, vectors[["g", "f"]])
