"""``compare`` on finished evaluations, against ``compare`` on their truth and runs."""

import pickle

import polars as pl
import pytest
from engine_worlds import as_rates, assert_close, shuffled, tables

import rankgauge as rg

TRUTH, OLD, QUERIES = tables()
RUNS = {"old": OLD, "new": tables(1)[1], "newer": tables(2)[1]}
METRICS = ["ndcg@5", "map@5", "popularity@5", "coverage@5"]
OPTIONS = {"queries": QUERIES, "by": "frequency", "train": pl.concat(RUNS.values())}


@pytest.mark.parametrize("how", [{"margin": 0.1, "all_pairs": True}, {"test": "randomisation"}])
def test_it_equals_a_comparison_of_the_runs(how, tmp_path):
    options = OPTIONS | {"by_item": "popularity"}
    done = {
        name: rg.evaluate(shuffled(TRUTH), run, METRICS, **options) for name, run in RUNS.items()
    }
    found = rg.compare(done, **how)
    expected = rg.compare(shuffled(TRUTH), RUNS, METRICS, **options, **how).to_dict()
    for key in ("comparisons", "segments", "pairs", "gate", "lost", "gained"):
        assert_close(found.to_dict()[key], expected[key])
    rg.write_report(found, tmp_path / "page.html")
    assert done["new"].run == "run" and done["new"].details()


def test_saved_results_and_score_arrays_say_what_was_not_checked():
    old, new = (rg.evaluate_scores([[1, 0]] * 2, [s] * 2, ["mrr", "map"]) for s in ([0, 1], [1, 0]))
    result = rg.compare([pickle.loads(pickle.dumps(old)), new], metrics="mrr")
    assert [each.difference for each in result.comparisons] == [0.5]
    assert "the same judgments, which was not checked" in " ".join(str(result).split())
    with pytest.raises(rg.InputError, match="numbers of queries"):
        rg.compare([old, rg.evaluate_scores([[1, 0]], [[1, 0]], ["mrr", "map"])])


@pytest.mark.parametrize(
    ("truth", "options", "message"),
    [
        (TRUTH, {"gain": "exponential"}, r"different gain \(linear and exponential\)"),
        (TRUTH, {"metrics": "map"}, "has no ndcg@10"),
        (TRUTH[1:], {}, "different judgments"),
        (TRUTH, {"queries": QUERIES.with_columns(weight=2)}, "values of weight"),
        (as_rates(TRUTH), {}, "grades from clicks"),
    ],
)
def test_evaluations_that_differ_in_more_than_the_run_are_refused(truth, options, message):
    old = rg.evaluate(TRUTH, OLD, queries=QUERIES)
    new = rg.evaluate(truth, OLD, **{"queries": QUERIES} | options)
    with pytest.raises(rg.InputError, match=message):
        rg.compare([old, new])


def test_other_arguments_are_refused():
    done = rg.evaluate(TRUTH, OLD)
    for arguments in ((RUNS,), (TRUTH, [done, done]), ([done, OLD],)):
        with pytest.raises(rg.InputError, match="Give a truth and runs"):
            rg.compare(*arguments)
    with pytest.raises(rg.InputError, match="gain cannot change"):
        rg.compare([done, done], gain="binary")


@pytest.mark.parametrize("table", ["exclude", "train"])
def test_other_interactions_are_refused(table):
    def finished(seen):
        options = {"train": {"q": ["a"]}, table: {"q": seen}}
        return rg.evaluate({"q": ["a"]}, {"q": ["b", "c", "a"]}, ["mrr", "novelty@2"], **options)

    with pytest.raises(rg.InputError, match=f"different rows in {table}"):
        rg.compare([finished(["b"]), finished(["b", "c"])])
    alike = rg.compare([finished(["b", "c"]), finished(["c", "b"])])
    assert "unchecked_inputs" not in {finding.code for finding in alike.findings}
