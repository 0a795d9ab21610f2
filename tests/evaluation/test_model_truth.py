"""A model's grades: results say so, and ``model_truth`` corrects them."""

import json
import math
import pickle

import numpy as np
import polars as pl
import pytest
from model_worlds import World, first

import rankgauge as rg
from rankgauge.statistics.prediction import corrected

WORLD = World(favour=1.5, harm=1)
EVERYONE, MODEL, RUNS, _ = WORLD.tables(WORLD.draw(0, 120))
PEOPLE, RUN = first(EVERYONE, 40), RUNS["new"]
LABELS = MODEL.with_columns(source=pl.lit("model:judge-7b"))
QUERIES = pl.DataFrame({"query": range(120), "kind": ["rare", *["a", "b"] * 4] * 13 + ["c"] * 3})


def codes(result):
    return [finding.code for finding in result.findings]


def values(truth, run=RUN, metric="ndcg@10", **options):
    found = rg.evaluate(truth, run, metric, **options).per_query
    return found.join(QUERIES, "query", "right", maintain_order="right")[metric].to_numpy()


def test_the_estimate_is_made_of_each_side_measured_alone():
    sampled, kind = np.arange(120) < 40, (QUERIES["kind"] == "a").to_numpy()
    y, x = values(PEOPLE), values(MODEL)
    result = rg.evaluate(PEOPLE, RUN, model_truth=MODEL, queries=QUERIES, by="kind")
    assert result.interval("ndcg@10") == pytest.approx(corrected(y, x, sampled).interval)
    a, _, c, rare = result.segments
    assert a.interval("ndcg@10") == pytest.approx(
        corrected(y[kind], x[kind], sampled[kind]).interval
    )
    assert (result.queries, len(result.per_query), c.queries) == (120, 40, 3)
    assert math.isnan(c.estimates["ndcg@10"].mean) and math.isnan(rare.interval("ndcg@10")[0])
    assert codes(result) == ["model_labelled", "few_people_queries"]
    sides = result.to_dict()["model_truth"][0]
    assert [sides["people"], sides["model"]] == pytest.approx([np.nanmean(y), x.mean()])
    assert sides["bias"] == pytest.approx(x.mean() - result["ndcg@10"])
    assert result.to_polars("model_truth")["people_queries"].to_list() == [40, 18, 17, 0, 5]
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_people_overturn_a_model_that_favours_the_worse_run():
    assert WORLD.truth.difference < -0.05
    assert rg.compare(LABELS, RUNS, "ndcg@5", margin=0.01).gate == "pass"
    result = rg.compare(PEOPLE, RUNS, "ndcg@5", model_truth=LABELS, margin=0.01)
    (new,) = result.comparisons
    assert (new.verdict, result.gate) == ("worse", "fail")
    assert new.interval[0] < WORLD.truth.difference < new.interval[1]
    assert (new.queries, new.wins + new.ties + new.losses) == (120, 40)
    assert result.to_dict()["model_truth"][0]["bias_interval"][0] > 0
    assert result.gate_headline().endswith("(model-labelled, corrected by people)")


def test_a_leaderboard_tests_each_pair_as_a_comparison_of_two_would():
    runs = {"ideal": EVERYONE.rename({"grade": "score"}), **RUNS}
    board = rg.compare(PEOPLE, runs, model_truth=MODEL, all_pairs=True)
    (alone,) = rg.compare(PEOPLE, RUNS, model_truth=MODEL).comparisons
    assert board.pairs[-1].interval == pytest.approx(alone.interval)
    assert board.leaderboard.order == ["ideal", "old", "new"]


def test_where_people_judged_every_query_the_figures_are_theirs():
    result, plain = (rg.compare(EVERYONE, RUNS, model_truth=each) for each in (MODEL, None))
    assert result.to_dict()["comparisons"] == [
        {name: pytest.approx(value) for name, value in plain.to_dict()["comparisons"][0].items()}
    ]
    assert "model_not_needed" in codes(result)


def test_metrics_without_a_truth_are_left_as_they_are():
    metrics, items = ["coverage@3", "ndcg@10"], {"item": range(20)}
    result = rg.compare(PEOPLE, RUNS, metrics, model_truth=MODEL, items=items, margin=0.1)
    assert result["coverage@3"]["new"].mean == pytest.approx(12 / 20)
    assert result.to_polars("model_truth")["metric"].to_list() == ["ndcg@10"]


def test_fixed_shares_pool_segments_that_were_sampled_at_their_own_rates():
    queries = {"query": range(120), "kind": ["a"] * 28 + ["b"] * 90 + ["a"] * 2}
    options = {"model_truth": MODEL, "queries": queries, "by": "kind"}
    assert "sample_not_random" in codes(rg.evaluate(PEOPLE, RUN, **options))
    result = rg.evaluate(PEOPLE, RUN, segment_weights={"a": 1, "b": 3}, **options)
    a, b = (segment.estimates["ndcg@10"].mean for segment in result.segments)
    assert result["ndcg@10"] == pytest.approx((a + 3 * b) / 4)
    assert "sample_not_random" not in codes(result)


def of_queries(table, rows):
    return table.filter(pl.col("query").is_in([*rows]))


MOVED = np.abs(values(MODEL) - values(MODEL, RUNS["old"]))
TOP_OF_OLD = RUNS["old"].filter(pl.col("score").rank(descending=True).over("query") <= 10)


@pytest.mark.parametrize(
    ("people", "code"),
    [
        (first(EVERYONE, 9), "few_people_queries"),
        (of_queries(EVERYONE, values(MODEL).argsort()[:15]), "sample_not_random"),
        (of_queries(EVERYONE, MOVED.argsort()[-15:]), "sample_not_random"),
        (PEOPLE.join(TOP_OF_OLD, ["query", "item"], "semi"), "people_left_gaps"),
    ],
)
def test_a_sample_that_cannot_carry_the_correction_gives_no_verdict(people, code, tmp_path):
    result = rg.compare(people, RUNS, model_truth=MODEL, margin=0.9)
    assert code in codes(result)
    assert (result.gate, result.comparisons[0].verdict) == ("inconclusive", "inconclusive")
    assert str(result).count("No verdict") == 1
    rg.write_report(result, tmp_path / "report.html")


def test_a_sample_of_the_busiest_queries_is_no_random_one():
    queries = {"query": range(120), "weight": np.linspace(2, 1, 120)}
    assert "sample_not_random" in codes(
        rg.evaluate(PEOPLE, RUN, model_truth=MODEL, queries=queries)
    )


def test_only_a_model_that_tells_queries_apart_can_show_that_none_moved():
    same = {"old": RUN, "new": RUN}
    assert "no query moved" in str(rg.compare(PEOPLE, same, model_truth=MODEL, margin=0.01))
    blind = MODEL.with_columns(grade=1)
    assert rg.compare(PEOPLE, same, model_truth=blind, margin=0.01).gate == "inconclusive"
    unsampled = {"old": RUN, "new": pl.concat([first(RUN, 40), RUNS["old"][40 * 12 :]])}
    assert rg.compare(PEOPLE, unsampled, model_truth=MODEL, margin=0.001).gate != "pass"


def test_a_run_that_skips_queries_outside_the_sample_bars_the_gate():
    runs = {"old": RUN, "new": first(RUN, 110)}
    result = rg.compare(PEOPLE, runs, model_truth=MODEL, missing="skip", margin=0.5)
    assert "skipped_queries" in codes(result) and result.gate == "inconclusive"


def test_queries_that_one_side_lacks_or_skips_stay_in_the_sample():
    barren = PEOPLE.with_columns(grade=pl.col("grade") * (pl.col("query") % 5 > 0))
    model = MODEL.filter(pl.col("query") % 7 > 0)
    result = rg.evaluate(barren, RUN, model_truth=model, no_relevant="skip")
    y, x = (values(truth, no_relevant="skip") for truth in (barren, model))
    assert result["ndcg@10"] == pytest.approx(corrected(y, x, np.arange(120) < 40).mean)
    assert {"model_lacks_queries", "no_relevant"} <= {*codes(result)}


def test_an_empty_list_is_a_query_outside_the_sample():
    def lists(table):
        return [dict(table.filter(query=q).drop("query").iter_rows()) for q in range(120)]

    found = rg.evaluate(lists(PEOPLE), lists(RUN), model_truth=lists(MODEL))
    assert found.metrics == pytest.approx(rg.evaluate(PEOPLE, RUN, model_truth=MODEL).metrics)


def test_people_who_found_nothing_relevant_cannot_pass_a_gate():
    result = rg.compare(PEOPLE.with_columns(grade=0), RUNS, model_truth=MODEL, margin=0.5)
    assert "all_zero" in codes(result) and result.gate == "inconclusive"


def test_groups_of_items_are_corrected_too():
    items = {"item": range(12), "shelf": ["x", "y"] * 6}
    result = rg.evaluate(PEOPLE, RUN, model_truth=MODEL, items=items, by_item="shelf")
    assert result.to_polars("model_truth")["metric"].to_list() == [*result] and len([*result]) == 3


def test_peoples_grades_copied_among_the_models_claim_no_more_than_peoples_alone():
    result = rg.compare(PEOPLE, RUNS, model_truth=EVERYONE, margin=0.9)
    assert codes(result).count("model_equals_people") == 1 and result.gate == "inconclusive"
    (ours,), (alone,) = result.comparisons, rg.compare(PEOPLE, RUNS).comparisons
    assert ours.interval[0] <= alone.interval[0] + 1e-9
    assert ours.interval[1] >= alone.interval[1] - 1e-9
    assert ours.outcome.p_value >= alone.outcome.p_value - 1e-9


def graded(queries, lenience=0):
    grades = np.random.default_rng(0).integers(0, 3, (100, 10))[:queries] + lenience
    return {q: dict(enumerate(row)) for q, row in enumerate(grades.tolist())}


def ranked(order):
    return {q: order(sorted(own, key=own.get, reverse=True)) for q, own in graded(100).items()}


def test_a_flawless_model_keeps_a_verdict_that_people_alone_give():
    runs = {"old": ranked(lambda best: best[::-1]), "new": ranked(list)}
    result = rg.compare(graded(30), runs, model_truth=graded(100))
    assert "model_equals_people" in codes(result) and result.comparisons[0].verdict == "better"


def test_a_small_gap_in_both_truths_withholds_only_what_it_could_explain():
    def verdict(old, new):
        runs = {"old": ranked(old), "new": ranked(new)}
        result = rg.compare(graded(30), runs, model_truth=graded(100, 1))
        assert "partly_judged" in codes(result)
        return result.comparisons[0].verdict, bool(result.comparisons[0].withheld)

    assert verdict(lambda best: best[::-1], lambda best: [*best[:9], 99]) == ("better", False)
    assert verdict(list, lambda best: [99, *best[:9]]) == ("inconclusive", True)


def test_peoples_columns_and_labels_need_not_be_the_models():
    words = {"no": 0, "low": 1, "mid": 2, "top": 3}
    verdict = pl.col("grade").replace_strict({grade: word for word, grade in words.items()})
    people = PEOPLE.select("query", "item", verdict=verdict)
    options = {"grades": words, "columns": {"truth.grade": "verdict"}}
    found = rg.evaluate(people, RUN, model_truth=LABELS, **options)
    assert found.metrics == rg.evaluate(PEOPLE, RUN, model_truth=LABELS).metrics


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"truth": first(LABELS, 40)}, "cannot correct a model"),
        ({"truth": None}, "needs a truth and a run"),
        ({"truth": PEOPLE.with_columns(grade_scale=pl.lit("rate"))}, "from clicks"),
        ({"model_truth": pl.concat([PEOPLE, LABELS[480:]], how="diagonal")}, "480 grades whose"),
        ({"model_truth": rg.agreement({"a": PEOPLE, "b": LABELS})}, "has merged grades"),
        ({"truth": MODEL, "model_truth": PEOPLE}, "only 40 of the 120 .* swapped"),
        ({"model_truth": MODEL[480:]}, "has none of people's 40 queries"),
        ({"truth": PEOPLE.join(QUERIES, "query"), "by": "kind"}, "Only truth has the column"),
        ({"test": "bootstrap"}, "Use the t test"),
        ({"ideal": "shared"}, "cannot take ideal"),
        ({"unjudged": "zero"}, "--unjudged skip"),
    ],
)
def test_what_cannot_be_right_is_refused(options, words):
    with pytest.raises(rg.InputError, match=words):
        rg.compare(**{"truth": PEOPLE, "runs": RUNS, "model_truth": LABELS} | options)


def test_corrected_results_cannot_be_audited_or_compared_afterwards():
    with pytest.raises(rg.InputError, match="reads one truth"):
        rg.evaluate(PEOPLE, RUN, model_truth=MODEL, audit=True)
    with pytest.raises(rg.InputError, match="was corrected"):
        rg.compare([rg.evaluate(PEOPLE, run, model_truth=MODEL) for run in RUNS.values()])


def test_commands_and_reports(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in {"people": PEOPLE, "model": LABELS, "queries": QUERIES, **RUNS}.items():
        table.sample(fraction=1, shuffle=True, seed=0).write_csv(f"{name}.csv")
    options = {"model_truth": "model.csv", "queries": "queries.csv", "by": "kind"}
    flags = [word for name, own in options.items() for word in (f"--{name}".replace("_", "-"), own)]
    for name, runs in {"evaluate": ["new.csv"], "compare": ["old.csv", "new.csv"]}.items():
        done = command(name, "people.csv", *runs, *flags, "--json", "--html", "report.html")
        result = getattr(rg, name)("people.csv", runs if runs[1:] else runs[0], **options)
        assert json.loads(done.out) == result.to_dict()
        page = (tmp_path / "report.html").read_text("utf-8")
        assert "corrected by people)</h1>" in page and "worth in queries" in page
    streamed = result.comparisons[0].interval
    assert streamed == pytest.approx(
        rg.compare(PEOPLE, RUNS, model_truth=MODEL).comparisons[0].interval
    )


@pytest.mark.parametrize("form", ["frame", "categorical", "csv", "parquet"])
def test_every_result_says_that_it_is_model_labelled(form, tmp_path):
    truth = pl.concat([PEOPLE.with_columns(source=pl.lit("people")), LABELS[480:]])
    if form == "categorical":
        truth = truth.cast({"source": pl.Categorical}).rename({"source": "Source"}).to_pandas()
    elif form != "frame":
        getattr(truth, f"write_{form}")(path := tmp_path / f"truth.{form}")
        truth = path
    finished = [rg.evaluate(truth, run) for run in RUNS.values()]
    gates = [rg.compare(truth, RUNS, margin=0.1), rg.compare(finished, margin=0.1)]
    for result in (*finished, *gates, rg.explain(truth, RUN, query=50), rg.reconcile(truth, RUN)):
        assert "960 of 1,440 grades are model-labelled (judge-7b)" in str(result)
        assert result.to_dict()["method"]["model_labelled"] == ["judge-7b"]
    assert all(each.gate_headline().endswith("(model-labelled)") for each in gates)


def test_the_report_lists_peoples_queries_in_the_tiers_of_all_queries(tmp_path):
    frequency = [1] * 39 + [2] + [1] * 78 + [150, 160]  # People saw the tail alone.
    queries = {"query": range(120), "frequency": frequency}
    result = rg.evaluate(PEOPLE, RUN, model_truth=MODEL, queries=queries, by="frequency")
    rg.write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    (found,), _ = json.JSONDecoder().raw_decode(page.split('"segments":')[1].lstrip())
    assert {found["values"][code] for code in found["codes"]} == {"tail"}


def test_a_typeset_table_says_that_it_is_model_labelled():
    note = (
        "\\bottomrule\n\\multicolumn{4}{l}{\\footnotesize Rests on model-labelled grades.} \\\\\n"
    )
    assert note in rg.evaluate(LABELS, RUN).to_latex()
    assert "multicolumn" not in rg.evaluate(MODEL, RUN).to_latex()


@pytest.mark.parametrize("weight", [None, 5])
@pytest.mark.parametrize("ids", [[1, 2, 3], ["1", "2", "3"], ["007", "7", "x"]])
def test_labels_blended_with_behaviour_stay_model_labelled(weight, ids, tmp_path):
    log = {"request": np.arange(90) // 3, "query": [0] * 90, "item": ids * 30}
    log |= {"position": [1, 2, 3] * 30, "click": [1, 0, 0, 0, 1, 0] * 15}
    labels = {"query": [0, 0], "item": ids[:2], "grade": [1, 2], "source": ["ann", "Model: m"]}
    pl.DataFrame(labels).write_csv(path := tmp_path / "labels.csv")
    for given in (path, pl.DataFrame(labels)):
        truth = rg.judge(pl.DataFrame(log), labels=given, label_weight=weight)
        assert truth.table.filter(source="model:m")["item"].cast(str).to_list() == [str(ids[1])]
        for result in (truth, rg.evaluate(truth, {0: ids})):
            assert "1 of 3 grades are model-labelled (m)" in str(result)


def test_the_baseline_plus_the_difference_is_a_mean_that_can_be():
    def hits(misses):
        return {q: {"new": 1, "old": int(q not in misses)} for q in range(100)}

    # The sample has all three of people's misses, and the model sees others.
    people = {q: own for q, own in hits({0, 1, 2}).items() if q < 10}
    model = {q: {"new": int(q > 1), "old": int(q > 2 and q % 9 > 0)} for q in range(100)}
    runs = {run: {q: [run] for q in range(100)} for run in ("old", "new")}
    (found,) = rg.compare(people, runs, "hit_rate@1", model_truth=model).comparisons
    assert found.mean == pytest.approx(1) and found.difference > 0


@pytest.mark.parametrize("source", ["organic", "model", "supermodel:x", 3, None, ["model:x"]])
def test_another_kind_of_source_is_no_model(source):
    result = rg.evaluate(MODEL.with_columns(source=pl.lit(source)), RUN)
    assert "model" not in str(result)


def test_dl_2019_is_covered_where_the_model_alone_is_not(shared):
    folder, random = shared / "data/trec-dl-2019", np.random.default_rng(0)
    y, x = (
        rg.evaluate(folder / truth, folder / "runs/bm25.txt").per_query.sort("query")["ndcg@10"]
        for truth in ("qrels.txt", "model-qrels.txt")
    )
    for judged in (10, 20):
        sampled, found = np.arange(300) < judged, []
        for rows in random.integers(43, size=(400, 300)):
            own = corrected(np.where(sampled, y[rows], np.nan), x[rows].to_numpy(), sampled)
            found.append([each.interval for each in (own, own.people, own.model)])
        low, high = np.transpose(found)
        ours, _, model = ((low < y.mean()) & (y.mean() < high)).mean(axis=1)
        assert ours >= 0.93 and model < 0.05
    assert (high - low)[0].mean() < (high - low)[1].mean()
