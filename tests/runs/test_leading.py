"""Runs of every form give the same table of leading rows."""

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.runs.leading import leading, open_runs


def read(runs, depth=None, truth=None, **options):
    return leading(open_runs(runs, options, truth), depth)


def test_every_form_gives_the_same_rows(tmp_path):
    frame = pl.DataFrame({"query": 0, "item": [3, 0, 1, 2], "score": [1.0, 2.0, 5.0, 2.0]})
    frame.write_csv(path := tmp_path / "run.csv")
    scores = np.array([[2.0, 5.0, 2.0, 1.0]])
    runs = {
        "frame": frame,
        "file": path,
        "dict": {"0": {"0": 2.0, "1": 5.0, "2": 2.0, "3": 1.0}},
        "distances": frame.select("query", "item", distance=-pl.col("score")),
        "scores": rg.Scores(scores),
        "shared": rg.Scores(scores[0]),
        "factors": rg.Factors(np.ones((1, 1)), scores.T),
    }
    for table in read(runs, 2).tables.values():
        assert table.drop("grade").rows() == [
            ("0", "1", 5.0, 0, 1),
            ("0", "0", 2.0, 1, 2),
            ("0", "2", 2.0, 1, 2),
        ]


def test_a_repeated_item_counts_once_and_grades_come_along():
    found = read({"a": {"q": ["x", "x", "y"], "empty": []}}, truth={"q": {"y": 2}, "other": ["x"]})
    assert found.tables["a"].rows() == [("q", "x", None, 0, 1, None), ("q", "y", None, 1, 1, 2.0)]
    assert found.queries["a"].to_list() == ["q", "empty"]
    assert [finding.code for finding in found.findings] == ["repeated_items"]


def test_distances_that_pose_as_scores_are_refused():
    run = pl.DataFrame({"query": 1, "item": [1, 2, 3], "rank": [1, 2, 3], "score": [0.1, 0.2, 0.3]})
    with pytest.raises(rg.InputError, match="as distances do"):
        read({"a": run})
    assert read({"a": run}, 2, order="rank").tables["a"]["item"].to_list() == [1, 2]


@pytest.mark.parametrize(("options", "asked"), [({}, [100, 250]), ({"depth": 250}, [250])])
def test_an_engine_is_searched_as_deep_as_it_is_read(options, asked):
    depths = []

    def engine(text, k):
        depths.append(k)
        return [*range(k)]

    opened = open_runs({"a": engine, "b": {"q": [1]}}, {"queries": {"q": "x"}, **options})
    assert [len(table) for table in leading(opened, 250).tables.values()] == [250, 1]
    assert depths == asked
