"""Several runs at once: the leaderboard, tests of all pairs, and a margin for each metric."""

import json
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy import stats

import rankgauge as rg

TRUTH = {query: {"hit"} for query in range(40)}
_rng = np.random.default_rng(1)
DEEPEST = {"base": 8, "weak": 30, "strong": 2, "close": 3}
RANKS = {run: _rng.integers(1, deepest + 1, 40) for run, deepest in DEEPEST.items()}
RUNS = {
    run: {query: [*map(str, range(rank - 1)), "hit"] for query, rank in enumerate(ranks)}
    for run, ranks in RANKS.items()
}


@pytest.mark.parametrize("test", ["t", "wilcoxon"])
def test_all_pairs_match_scipy_under_one_correction(test):
    result = rg.compare(TRUTH, RUNS, "mrr", test=test, all_pairs=True)
    peer = partial(stats.ttest_1samp, popmean=0) if test == "t" else stats.wilcoxon
    pairs = [*combinations(RUNS, 2)]
    raw = np.array([peer((1 / RANKS[b] - 1 / RANKS[a]).round(12)).pvalue for a, b in pairs])
    holm = np.maximum.accumulate(np.sort(raw) * np.arange(6, 0, -1)).clip(max=1)
    assert [(each.against, each.run) for each in result.pairs] == pairs
    assert [each.p_value for each in result.pairs] == pytest.approx(raw)
    assert sorted(each.p_adjusted for each in result.pairs) == pytest.approx(holm)
    gaps = [np.mean(1 / RANKS[b] - 1 / RANKS[a]) for a, b in pairs]
    assert [each.difference for each in result.pairs] == pytest.approx(gaps)
    plain = rg.compare(TRUTH, RUNS, "mrr", test=test)
    assert result.to_dict()["comparisons"] == plain.to_dict()["comparisons"]
    assert result.per_query.equals(plain.per_query) and not plain.pairs


def test_the_leaderboard_leads_in_every_form():
    result = rg.compare(TRUTH, RUNS, ["mrr", "recall@5"], all_pairs=True)
    board = result.to_dict()["leaderboard"]
    assert [row["run"] for row in board] == ["strong", "close", "base", "weak"]
    for row in board:
        ranks = RANKS[row["run"]]
        assert [*row["metrics"].values()] == pytest.approx(
            [np.mean(1 / ranks), np.mean(ranks <= 5)]
        )
    assert board[0]["beats"]["recall@5"] == ["base", "weak"] and not board[-1]["beats"]["mrr"]
    assert result.leaderboard.grid().rows[0][-1] == "3-4"
    for text in (str(result), result.to_markdown(), result.to_latex()):
        assert text.lstrip("% ").startswith("strong has the highest mrr of 4 runs.")
        assert text.index("Leaderboard") < text.index("95")
    assert "Worse than base: weak." in str(result)


def test_each_metric_has_its_own_margin():
    runs, metrics = {run: RUNS[run] for run in ("strong", "base")}, ["mrr", "recall@100"]
    lenient = rg.compare(TRUTH, runs, metrics, margin={"MRR": 0.9, "recall@100": 0.01})
    assert lenient.gate == "pass" and "each metric's margin" in lenient.gate_headline()
    strict = rg.compare(TRUTH, runs, metrics, margin="mrr=0.01,recall@100=0.9")
    assert [each.gate for each in strict.comparisons] == ["fail", "pass"]
    assert "more than 0.01 for base in mrr" in strict.gate_headline()
    partial = rg.compare(TRUTH, runs, metrics, margin={"recall@100": 0.01})
    assert partial.gate == "pass" and "The gate leaves out mrr" in " ".join(partial.gate_remarks())
    for margin, message in (
        ({"map": 0.1}, "not measured"),
        ({"mrr": 1}, "could never fail"),
        ({"mrr": 0.1, "MRR": 0.2}, "two margins"),
        ("0.1,mrr=0.1", "one for each metric"),
        ({}, "one for each metric"),
        ({"mrr": -1}, "at least 0"),
    ):
        with pytest.raises(rg.InputError, match=message):
            rg.compare(TRUTH, runs, metrics, margin=margin)


def test_a_margin_for_several_cutoffs_holds_each_of_them():
    runs = {run: RUNS[run] for run in ("strong", "base")}  # Both find every hit by rank 8.
    result = rg.compare(TRUTH, runs, "recall@10,1", margin={"recall@10,1": 0.1})
    assert [each.gate for each in result.comparisons] == ["pass", "fail"]
    assert result.gate == "fail"
    with pytest.raises(rg.InputError, match="margin for recall@1, which is not measured"):
        rg.compare(TRUTH, runs, "recall@10", margin={"recall@10,1": 0.1})


@pytest.mark.parametrize("key", ["recall@10,1", "recall@10 mrr", "recall@10,7"])
def test_a_key_that_names_several_metrics_finds_none(key):
    comparison = rg.compare(TRUTH, RUNS, "recall@10,1 mrr")
    evaluation = comparison.evaluations["base"]
    assert evaluation["R@1"] == pytest.approx(np.mean(RANKS["base"] == 1))
    assert key not in evaluation and key not in comparison
    for look_up in (evaluation.__getitem__, evaluation.interval, comparison.__getitem__):
        with pytest.raises(KeyError, match="has: recall@10, recall@1, mrr"):
            look_up(key)


def test_margins_on_the_command_line(command, tmp_path):
    paths = [tmp_path / f"{name}.json" for name in ("truth", "strong", "base")]
    truth = {query: {"hit": 1} for query in TRUTH}
    for path, content in zip(paths, (truth, RUNS["strong"], RUNS["base"]), strict=True):
        path.write_text(json.dumps(content))
    named = "ndcg(gain=exponential,judged_only=false)@10"
    line = ["compare", *paths, "-m", "mrr", "-m", named, "--margin", "mrr=0.9", "--margin"]
    assert command(*line, f"{named}=0.9").status == 0
    assert command(*line, f"{named}=0.01").status == 1


def test_per_query_carries_the_segments():
    queries = pl.DataFrame({"query": range(40), "device": ["a", "b"] * 20, "run": ["x"] * 40})
    rows = rg.compare(TRUTH, RUNS, queries=queries, by=["device", "run"]).per_query
    assert rows.height == 120 and {*rows["query_run"]} == {"x"}
    assert rows["device"].to_list() == ["ab"[int(query) % 2] for query in rows["query"]]
