import json
import math
import pickle

import numpy as np
import pytest
from scipy import stats

import rankgauge as rg
from rankgauge.evaluation.comparing.compare import name_runs

TESTS = ["t", "randomisation", "bootstrap", "wilcoxon"]


def placed(**ranks):
    """A truth, and runs that put each query's one relevant item at these ranks."""
    runs = {
        name: {f"q{q}": [*map(str, range(rank - 1)), "hit"] for q, rank in enumerate(own) if rank}
        for name, own in ranks.items()
    }
    return {f"q{q}": {"hit"} for q in range(max(map(len, ranks.values())))}, runs


def codes(result):
    return [finding.code for finding in result.findings]


@pytest.mark.parametrize("test", ["t", "wilcoxon"])
def test_trec_dl_matches_scipy(shared, test):
    folder = shared / "data" / "trec-dl-2019"
    pairs = json.loads((folder / "expected.json").read_text())["significance"]["pairs"]
    runs = [folder / "runs/bm25.txt", *(folder / pair["run"] for pair in pairs)]
    result = rg.compare(next(folder.glob("qrels*")), runs, test=test, convention="trec_eval")
    for ours, pair in zip(result.comparisons, pairs, strict=True):
        assert ours.difference == pytest.approx(pair["mean_difference"], abs=1e-12)
        assert ours.interval == pytest.approx(pair["t_ci95"], abs=1e-9)
        assert ours.p_value == pytest.approx(pair[f"{test}_p"], rel=1e-6)
    least = min(result.comparisons, key=lambda each: each.p_value)
    assert least.p_adjusted == pytest.approx(len(pairs) * least.p_value)


def test_figures_by_hand():
    result = rg.compare(*placed(old=[2, 1, 4, 2], new=[1, 1, 1, 4]), "mrr")
    (ours,) = result.to_dict()["comparisons"]
    assert (ours["difference"], ours["lift"]) == pytest.approx((1 / 4, 4 / 9))
    assert (ours["wins"], ours["ties"], ours["losses"]) == (2, 1, 1)
    assert ours["p_value"] == pytest.approx(stats.ttest_1samp([0.5, 0, 0.75, -0.25], 0).pvalue)
    assert [[c.query for c in way] for way in (result.lost, result.gained)] == [
        ["q3"],
        ["q2", "q0"],
    ]
    assert result.per_query["difference"].to_list() == [0.5, 0, 0.75, -0.25]
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_skipped_queries_leave_every_run():
    truth, runs = placed(old=[2, 2, 0, 1], new=[1, 0, 1, 1])
    result = rg.compare(truth, runs, "mrr", missing="skip")
    (ours,) = result.comparisons
    assert (ours.queries, ours.baseline_mean, ours.difference) == (2, 0.75, 0.25)
    assert {"skipped_queries", "unpaired_queries"} <= {*codes(result)}
    assert rg.compare(truth, runs, "mrr").comparisons[0].queries == 4
    with pytest.raises(rg.InputError, match="nothing to pair"):
        rg.compare(*placed(old=[1, 0], new=[0, 1]), missing="skip")


@pytest.mark.parametrize("test", TESTS)
def test_degenerate_runs(test):
    same = rg.compare(*placed(old=[1, 2, 3], new=[1, 2, 3]), test=test, margin=0.01)
    assert (same.comparisons[0].p_value, same.gate) == (1, "pass")
    single = rg.compare(*placed(old=[2], new=[1]), test=test, margin=0.01)
    assert math.isnan(single.comparisons[0].p_value)
    assert (single.exit_status, "too_few_to_test" in codes(single)) == (3, True)
    steady = rg.compare(*placed(old=[2] * 8, new=[1] * 8), test=test)
    assert (steady.comparisons[0].p_value, "no_variance" in codes(steady)) == (2 / 2**8, True)


def test_weights_and_fixed_shares():
    truth, runs = placed(old=[2, 1, 4, 2], new=[1, 1, 1, 4])
    queries = {"query": [*truth], "weight": [1, 2, 3, 4], "device": [*"aabb"]}
    ours = rg.compare(truth, runs, "mrr", queries=queries, by="device")
    assert ours.comparisons[0].difference == pytest.approx((0.5 + 2.25 - 1) / 10)
    assert [s.difference for s in ours.segments] == pytest.approx([0.5 / 3, 1.25 / 7])
    fixed = {"queries": queries, "by": "device", "segment_weights": {"a": 3, "b": 1}}
    (pooled,) = rg.compare(truth, runs, "mrr", "randomisation", **fixed).comparisons
    assert pooled.difference == pytest.approx(0.75 * 0.5 / 3 + 0.25 * 1.25 / 7)
    assert pooled.p_value == 4 / 8  # Of the signs on 0.125, 0.080 and -0.036.
    with pytest.raises(rg.InputError, match="wilcoxon test cannot take weights"):
        rg.compare(truth, runs, test="wilcoxon", queries=queries)
    with pytest.raises(rg.InputError, match="bootstrap test cannot take fixed"):
        rg.compare(truth, runs, test="bootstrap", **fixed)


def test_the_gate_uses_one_sided_bounds():
    old, new = np.random.default_rng(0).integers(1, [[3], [6]], (2, 60))
    sides = [stats.ttest_rel(1 / new, 1 / old, alternative=side) for side in ("greater", "less")]
    low, high = sides[0].confidence_interval().low, sides[1].confidence_interval().high
    margins = [-low + 1e-6, -low - 1e-6, -high + 1e-6, -high - 1e-6]
    statuses = [rg.compare(*placed(old=old, new=new), "mrr", margin=m).exit_status for m in margins]
    assert statuses == [0, 3, 3, 1]


@pytest.mark.parametrize("count", [3, 29, 400])
def test_a_gate_with_no_query_moved_says_what_it_could_have_missed(count):
    result = rg.compare(*placed(old=[2] * count, new=[2] * count), margin=0.01)
    share = stats.binomtest(0, count, alternative="less").proportion_ci().high
    assert (result.gate, "none_moved" in codes(result)) == ("pass", True)
    assert f"up to {100 * share:.2g}% of all queries" in repr(result)
    assert "is ruled out" not in repr(result)


def test_unequal_judged_shares_name_the_run_that_suffers():
    result = rg.compare(*placed(old=[1, 1], new=[3, 4]))
    assert result.findings[0].code == "judged_share"
    assert result.findings[0].message.endswith("against new.")
    assert "judged_share" not in codes(rg.compare(*placed(old=[1, 2], new=[2, 1])))


def test_run_names():
    assert [*name_runs(["x/a/r.csv", "x/b/r.csv", "x/s.csv"])] == ["a/r.csv", "b/r.csv", "s.csv"]
    assert [*name_runs(["r.csv", "r.csv", {}])] == ["r.csv", "r.csv (2)", "run 3"]
    with pytest.raises(rg.InputError, match="two or more"):
        name_runs({"only": {}})


def test_a_metric_s_parts_are_compared_but_not_gated():
    items = {"item": ["hit", "0"], "sponsored": [0, 1]}
    result = rg.compare(*placed(old=[2, 2], new=[1, 1]), items=items, sponsored=True, margin=0)
    assert len(result.comparisons) == 3
    assert [each.metric for each in result.gated] == ["ndcg@10"]
    assert result.judged == {"old": 0.5, "new": 1}


def test_no_gate_passes_when_nothing_scores():
    truth, runs = placed(old=[2, 3, 2], new=[3, 2, 2])
    respelled = rg.compare({query: {"HIT"} for query in truth}, runs, margin=0.01)
    assert (respelled.exit_status, respelled.comparisons[0].gate) == (3, "inconclusive")
    assert "NO ITEM IN COMMON" in repr(respelled).splitlines()[0]
    shallow = rg.compare(truth, runs, ["mrr", "ndcg@1"], margin=0.9)
    assert shallow.exit_status == 3
    assert repr(shallow).startswith("old and new both score 0 in ndcg@1")
    truth, runs = placed(old=[1] * 8)
    broken = rg.compare(truth, runs | {"new": dict.fromkeys(truth, ("HIT",))}, margin=0.01)
    assert (broken.exit_status, codes(broken)[0]) == (1, "no_common_items")
    turned = rg.compare(truth, [dict.fromkeys(truth, ("HIT",)), runs["old"]])
    assert turned.comparisons[0].verdict == "inconclusive" and "No verdict" in repr(turned)


@pytest.mark.parametrize("rule", [{"convention": "pytrec_eval"}, {"min_results": 1}])
def test_no_gate_passes_a_run_that_skips_queries(rule):
    truth, runs = placed(old=[1] * 5, new=[1, 1, 0, 0, 0])
    result = rg.compare(truth, runs, margin=0.01, **rule)
    assert result.exit_status == 3
    assert repr(result).startswith("new skips 3 of the 5 queries that old answers")
    assert "counted as 0" not in repr(result)
    assert rg.compare(truth, [runs["new"], runs["old"]], margin=0.01, **rule).gate == "pass"


def test_a_query_skipped_in_one_metric_bars_the_gate_too():
    truth, runs = placed(old=[1] * 3, new=[1] * 3)
    runs["new"]["q0"] = ["miss"]
    rules = {"ideal": "retrieved", "no_relevant": "skip", "margin": 0.99}
    assert codes(rg.compare(truth, runs, ["ndcg", "judged@1"], **rules))[0] == "skipped_queries"


@pytest.mark.parametrize(("count", "statuses"), [(2, [3, 3]), (5, [3, 3]), (6, [1, 0])])
def test_equal_moves_decide_a_gate_once_the_sign_test_does(count, statuses):
    pairs = [placed(old=[a] * count, new=[b] * count) for a, b in ((1, 2), (2, 1))]
    assert [rg.compare(*pair, margin=0).exit_status for pair in pairs] == statuses


def test_only_segments_of_by_with_queries_that_count_are_gated():
    truth, runs = placed(old=[1] * 6, new=[1, 1, 2, 2, 3, 3])
    queries = {
        "query": [*truth],
        "shop": [*"aabbcc"],
        "weight": [1, 1, 1, 1, 0, 0],
        "k": [3, 4] * 3,
    }
    options = {"queries": queries, "by": "shop", "margin": 0.01, "gate_segments": True}
    result = rg.compare(truth, runs, "mrr@k", **options)
    gates = {each.value: each.gate for each in result.segments}
    assert gates == {"a": "pass", "b": "inconclusive", "c": None, 3: None, 4: None}
    assert "new in mrr@k on shop b: every query moves equally" in repr(result)
    assert "weighted mrr@k" in result.headline(result.comparisons[0])


def test_the_failing_segment_is_listed_first():
    truth, runs = placed(old=[1] * 146, new=[1] * 140 + [2] * 6)
    queries = {"query": [*truth], "shop": [min(at // 2, 70) for at in range(146)]}
    grids = rg.compare(
        truth, runs, queries=queries, by="shop", margin=0.1, gate_segments=True
    ).grids()
    assert [grids[name].rows[0][0] for name in ("gate", "segments")] == ["shop 70"] * 2


def test_the_gate_s_words():
    same = repr(rg.compare(*placed(old=[1, 2], new=[1, 2]), margin=0))
    assert "2 queries showed no gain for new in ndcg@10 overall" in same
    assert "Judged share of the top results: old 75%, new 75%." in same
    close = repr(rg.compare(*placed(old=[1] * 6, new=[1, 1, 1, 2, 2, 2]), margin=0))
    assert all(words in close for words in ("No clear difference", "Gate failed", "one-sided"))


def test_a_margin_must_be_able_to_fail():
    inputs = placed(old=[1, 2], new=[2, 1])
    for margin, words in ((1, "could never fail"), (True, "give a number")):
        with pytest.raises(rg.InputError, match=words):
            rg.compare(*inputs, margin=margin)
    assert rg.compare(*inputs, "dcg@10", margin=5).gate == "pass"


def test_fixed_shares_are_stated():
    truth, runs = placed(old=[1, 1, 1, 2], new=[1, 1, 1, 1])
    options = {"queries": {"query": [*truth], "on": [*"aaab"]}, "by": "on", "cutoffs": "a=3,b=5"}
    for result in (
        rg.compare(truth, runs, ["mrr@k", "mrr"], **options),
        rg.evaluate(truth, runs["old"], ["mrr@k", "mrr"], **options),
    ):
        assert result.method["segment_weights"] == {"a": 1, "b": 1}
        assert "a 50.0%, b 50.0%" in result.findings[codes(result).index("fixed_shares")].message


@pytest.mark.parametrize(
    ("column", "shares"),
    [
        ([True, False], {True: 1, False: 3}),
        (["True", "False"], "true=1,false=3"),
        (["mobile", "pc"], {"Mobile": 1, "PC": 3}),
        (["pc", "PC"], {"pc": 1, "PC": 3}),
    ],
)
def test_shares_ignore_letter_case_unless_it_tells_segments_apart(column, shares):
    truth, runs = placed(old=[1, 2])
    options = {"queries": {"query": [*truth], "on": column}, "by": "on", "segment_weights": shares}
    assert rg.evaluate(truth, runs["old"], "mrr", **options)["mrr"] == 1 / 4 + 3 / 8


def test_a_config_file_s_switches_and_style(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("query,item\np,a\nq,a\n")
    compare = ["compare", "a.csv", "a.csv", "a.csv", "--config", "c.toml"]
    (tmp_path / "c.toml").write_text("margin = 0.1\ngate_segments = true")
    assert [command(*compare, *off).status for off in ([], ["--no-gate-segments"])] == [2, 0]
    for text in ("margin = true", 'style = "xml"', "style = []"):
        (tmp_path / "c.toml").write_text(text)
        done = command(*compare)
        assert (done.status, text.split()[0] in done.err) == (2, True)


@pytest.mark.parametrize("metric", ["alpha_ndcg@3", "r_precision"])
def test_the_judged_share_leaves_no_trace_in_the_findings(metric):
    truth = {"q": {"a": 1, "b": 1}, "r": {"a": 1}}
    run = {"q": {"a": 1.0, "b": 1.0, "c": 0.0}, "r": {"c": 2.0, "a": 1.0, "b": 1.0}}
    items = {item: {"category": item} for item in "abc"}
    compared = rg.compare(truth, {"old": run, "new": run}, metric, items=items)
    alone = rg.evaluate(truth, run, metric, items=items)
    assert compared.evaluations["new"].findings == alone.findings
