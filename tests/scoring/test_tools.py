"""Every convention against its tool, for every metric that both have."""

import json
import math
import random
from statistics import fmean

import numpy as np
import peer_tools as tools
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.scoring.conventions import CONVENTIONS

RECORDED = json.loads(tools.RECORDED.read_text())
PRINTED = {"trec_eval": 5.1e-5, "ir_measures_extras": 5.1e-6}  # These round what they print.


def agree(truth, run, convention, want, tolerance=1e-6):
    found = rg.evaluate(truth, run, list(want), convention)
    assert found.metrics == pytest.approx(want, abs=tolerance)
    assert "unchecked_metric" not in {finding.code for finding in found.findings}


@pytest.mark.filterwarnings("ignore:No positive class")
@pytest.mark.parametrize("seed", tools.SEEDS)
@pytest.mark.parametrize("name", tools.LIVE)
def test_the_tool_itself_agrees(name, seed):
    pytest.importorskip(name)
    truth, run = tools.case(name, seed)
    want = tools.LIVE[name](truth, run)
    agree(truth, run, name, want)
    if name != "ir_measures":
        grades, scores, sizes = tools.flat(truth, run)
        found = rg.evaluate_scores(grades, scores, list(want), sizes, convention=name)
        assert found.metrics == pytest.approx(want, abs=1e-6)


@pytest.mark.parametrize("seed", tools.SEEDS)
@pytest.mark.parametrize("name", RECORDED)
def test_the_tools_recorded_values_agree(name, seed):
    want = {metric: values[seed] for metric, values in RECORDED[name].items()}
    agree(*tools.case(name, seed), name.removesuffix("_extras"), want, PRINTED.get(name, 1e-6))


@pytest.mark.parametrize("name", ["torchmetrics", "sklearn", "catboost", "ranx", "ir_measures"])
def test_arrays_and_tensors_follow_each_metrics_settings(name):
    torch = pytest.importorskip("torch")
    from rankgauge.engines.gpu.reduction import measure_on_device
    from rankgauge.scoring.options import Options
    from rankgauge.scoring.plan import Plan

    draw = np.random.default_rng(0)
    grades, scores = draw.integers(0, 2, (20, 30)), draw.integers(-9, 3, (20, 30)) / 2
    metrics = ["ndcg@5", "map@5", "mrr@5", "mrr", "recall@5", "err@5", "bpref"]
    truth, run = (
        {q: dict(enumerate(row)) for q, row in enumerate(a.tolist())} for a in (grades, scores)
    )
    want = pytest.approx(rg.evaluate(truth, run, metrics, name).metrics)
    assert rg.evaluate_scores(grades, scores, metrics, convention=name).metrics == want
    plan = Plan.of(metrics, Options.pick({"convention": name}))
    values = measure_on_device(grades, torch.tensor(scores), None, None, plan).values
    assert {metric.name: column.mean() for metric, column in values.items()} == want


@pytest.mark.parametrize("seed", tools.SEEDS)
def test_elasticsearch_as_its_source_defines_it(seed):
    truth, run = tools.case("elasticsearch", seed)

    def dcg(grades):
        return sum((2**g - 1) / math.log2(rank + 1) for rank, g in enumerate(grades, 1))

    def values(query, k=5):
        ratings = sorted(truth[query].values(), reverse=True)
        hits = [truth[query].get(item, 0) for item in tools.ordered(run.get(query, {}))[:k]]
        ranks = [rank for rank, grade in enumerate(hits, 1) if grade]
        stops = [(2**grade - 1) / 8 for grade in hits]
        return {
            "dcg@5": dcg(hits),
            "ndcg@5": dcg(hits) / (dcg(ratings[: len(hits)]) or 1),
            "precision@5": len(ranks) / (len(hits) or 1),
            "recall@5": len(ranks) / (np.count_nonzero(ratings) or 1),
            "mrr@5": 1 / min(ranks, default=math.inf),
            "err@5": sum(
                stop / (above + 1) * math.prod(1 - s for s in stops[:above])
                for above, stop in enumerate(stops)
            ),
        }

    rows = [values(query) for query in truth]
    agree(truth, run, "elasticsearch", {name: fmean(r[name] for r in rows) for name in rows[0]})


def test_alpha_ndcg_agrees_with_values_recorded_from_ir_measures():
    draw = random.Random(0)
    rows = [
        (str(q), f"d{i}", str(subtopic), draw.choice([0, 1, 1, 2]))
        for q in range(1, 15)
        for i in draw.sample(range(30), 12)
        for subtopic in draw.sample(range(1, 5), draw.randint(1, 2))
    ]
    run = {
        str(q): {
            f"d{i}": float(draw.randint(0, 6)) for i in draw.sample(range(30), draw.randint(2, 25))
        }
        for q in range(3, 17)
    }
    truth = pl.DataFrame(rows, ["query", "item", "subtopic", "grade"], orient="row")
    want = {"alpha_ndcg@1": 0.25, "alpha_ndcg@3": 0.23066, "alpha_ndcg@10": 0.330534}
    agree(truth, run, "ir_measures", want)


def test_trec_eval_10_scales_rbps_grades_within_each_query():
    truth = {"q": {"a": 1, "b": 4}, "r": {"a": 1}}
    run = {"q": ["a", "b"], "r": ["x", "a"]}
    agree(truth, run, "trec_eval_10", {"rbp": (0.1 * (1 / 4 + 0.9) + 0.1 * 0.9) / 2})


def test_graded_rbp_may_pass_one():
    truth, run = {1: {1: 9}, 2: {1: 8}}, {1: [1], 2: [1]}
    result = rg.evaluate(truth, run, "rbp", "ranx")
    assert result.interval("rbp")[1] > result["rbp"] == pytest.approx(0.2 * 8.5)


TIE = {"q": ["a"], "absent": ["a"]}, {"q": {"a": 1.0, "b": 1.0}}


def test_an_option_wins_over_a_metrics_own_settings():
    names = ["mrr", "mrr@10"]
    assert [*rg.evaluate(*TIE, names, "ir_measures").metrics.values()] == [1 / 4, 1 / 2]
    assert [*rg.evaluate(*TIE, names, "ir_measures", ties="id").metrics.values()] == [1 / 4, 1 / 4]


def test_the_method_and_findings_say_what_each_metric_used():
    result = rg.evaluate(*TIE, ["ndcg@1", "precision@1"], "recommenders")
    assert result.method["by_metric"] == {"precision@1": {"missing": "skip_empty"}}
    assert "for precision@1, missing=skip_empty" in result.method_line()
    first, second = (str(f) for f in result.findings if f.code == "missing_queries")
    assert first.startswith("ndcg@1: ") and "counted as 0" in first
    assert second.startswith("precision@1: ") and "left out" in second
    assert rg.evaluate(*TIE, "mrr@10", "ir_measures").method["ties"] == "id_ascending"


@pytest.mark.parametrize(
    "metric", ["map@3", "precision@10", "mrr@3", "err@3", "rbp", "r_precision"]
)
def test_reconcile_attributes_the_gaps_of_every_metric(metric):
    truth, run = tools.case("any", 0)
    result = rg.reconcile(truth, run, metric)
    for tool in result.conventions:
        if metric == "r_precision" and tool.convention == "recommenders":
            assert math.isnan(tool.value)
            with pytest.raises(rg.InputError, match="not reproduced"):
                rg.evaluate(truth, run, metric, tool.convention)
            continue
        assert tool.value == pytest.approx(rg.evaluate(truth, run, metric, tool.convention)[metric])
        assert result.value + sum(c.effect for c in tool.causes) == pytest.approx(tool.value)


def test_reconcile_finds_a_value_that_needs_a_metrics_own_settings():
    truth, run = tools.case("recommenders", 0)
    matches = rg.reconcile(truth, run, "map", RECORDED["recommenders"]["map@3"][0]).matches
    assert ("recommenders", "map@3") in {(match.convention, match.metric) for match in matches}


def test_a_streamed_run_follows_each_metrics_settings(tmp_path):
    truth, run = tools.case("ir_measures", 0)
    rows = [(q, *row) for q in run for row in run[q].items()]
    pl.DataFrame(rows, ["query", "item", "score"], orient="row").write_parquet(
        tmp_path / "r.parquet"
    )
    agree(truth, tmp_path / "r.parquet", "ir_measures", tools.ir_measures(truth, run))


def test_reconcile_survives_grades_above_a_tools_scale():
    result = rg.reconcile({1: {1: 5}}, {1: [1]}, "err@3")
    assert math.isnan(result["ir_measures"]) and result["trec_eval"] == result.value


def test_rows_name_only_metrics_that_their_tool_has():
    for row in CONVENTIONS.values():
        assert {name.removesuffix("@k") for name in row.by_metric} <= {*row.checked}
