"""Tuning against fuse and evaluate by hand, on a small engine, and where there is no gain."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.runs.grids import weight_grid
from rankgauge.runs.validation import Validation

ASKED = []  # the boost of each request to the engine


def table(name, values):
    query, item = np.indices(values.shape).reshape(2, -1)
    return pl.DataFrame({"query": query, "item": item, name: values.ravel()})


def world(signals, queries=60, seed=0):
    """Scores are rounded, so that there are ties."""
    rng = np.random.default_rng(seed)
    grades = rng.choice(4, (queries, 25), p=[0.6, 0.2, 0.1, 0.1])
    scores = [(s * grades + rng.standard_normal(grades.shape)).round(1) for s in signals]
    return table("grade", grades), {f"r{at}": table("score", s) for at, s in enumerate(scores)}


@pytest.mark.parametrize(
    ("metric", "method", "options"),
    [
        ("ndcg@5", "sum", {}),
        ("map", "rrf", {"ties": "input"}),
        ("ndcg@3", "rrf", {"queries": {q: {"weight": 1 + q % 4} for q in range(60)}}),
        ("mrr@5", "sum", {"exclude": {q: [q % 25, 3] for q in range(60)}}),
    ],
)
def test_it_equals_cross_validation_by_hand(metric, method, options):
    truth, runs = world([0.5, 0.52])
    result = rg.tune(truth, runs, metric, method=method, folds=4, **options)
    seen, columns = {"exclude": options.get("exclude")}, []
    for weights in weight_grid([*runs], 300, 0):
        run = rg.fuse(runs, method, weights=weights, **seen)
        each = rg.evaluate(truth, run, metric, **options)
        assert {
            "setting": weights,
            "mean": pytest.approx(each[metric]),
            "judged": 1,
        } in result.trials
        columns.append(each.per_query.sort("query")[metric].to_numpy())
    values, fold = np.transpose(columns), result.per_query.sort("query")["fold"].to_numpy()
    weight = 1 + np.arange(60) % 4 * ("queries" in options)
    assert np.bincount(fold).tolist() == [0, 15, 15, 15, 15]
    chosen = [((weight * (fold != own)) @ values).argmax() for own in fold]
    held_out = np.average(values[np.arange(60), chosen], weights=weight)
    assert result.held_out == pytest.approx(held_out)
    assert result.baseline_mean == pytest.approx(np.average(values[:, :2], 0, weight).max())
    assert rg.evaluate(truth, result, metric, **options)[metric] == pytest.approx(result.in_sample)


def test_a_real_gain_is_found_in_any_order_of_rows_and_runs():
    truth, runs = world([0.5, 0.5, 0], 150)
    result = rg.tune(truth, runs)
    assert result.verdict == "better" and result.interval[0] > 0 and result.best["r2"] <= 0.2
    mixed = [each.sample(fraction=1, shuffle=True, seed=1) for each in (truth, *runs.values())]
    again = rg.tune(mixed[0], dict(reversed([*zip(runs, mixed[1:], strict=True)])))
    assert again.to_dict() == result.to_dict()
    assert rg.tune(truth, runs, seed=1).per_query["fold"].ne(result.per_query["fold"]).any()


def test_noise_shows_no_gain():
    results = [rg.tune(*world([0, 0], 40, seed)) for seed in range(25)]
    assert sum(result.verdict == "better" for result in results) <= 2
    flattered = np.mean([r.in_sample - r.baseline_mean for r in results])
    held_out = [result.difference for result in results]
    assert flattered > 0 > np.mean(held_out)  # The baseline keeps its own luck.
    assert "found nothing" in str(next(r for r in results if r.verdict != "better"))


def test_the_gain_is_over_the_run_that_it_names():
    """Each fold holds one query, on which the run that wins on the other queries loses."""
    hit, miss = ["good", "x"], ["x", "y", "z", "good"]
    runs = {n: {q: [hit, miss][(q + at) % 2] for q in range(10)} for at, n in enumerate("ab")}
    result = rg.tune({q: ["good"] for q in range(10)}, runs, "mrr")
    assert (result.baseline, result.baseline_mean) == ("a", (1 + 1 / 4) / 2)
    assert result.per_query["baseline"].to_list() == [1, 1 / 4] * 5
    assert result.difference == pytest.approx(result.held_out - result.baseline_mean)


def test_weights_and_cutoffs_may_be_columns_of_the_runs():
    truth, runs = world([0.5, 0.5], 20)
    columns = {"weight": 1 + pl.col("query") % 4, "k": 2 + pl.col("query") % 3}
    queries = truth.select("query", **columns).unique()
    held = {name: run.with_columns(**columns) for name, run in runs.items()}
    found = rg.tune(truth, held, "ndcg@k", weight="weight")
    assert found.content() == rg.tune(truth, runs, "ndcg@k", queries=queries).content()


def test_a_verdict_on_a_models_labels_says_so():
    truth, runs = world([0.5, 0.5], 150)
    result = rg.tune(truth.with_columns(source=pl.lit("model:m")), runs)
    assert result.verdict == "better" and result.reason.endswith("too (model-labelled).")
    assert "model_truth. Do that in compare" in result.findings[0].message


def test_the_interval_covers_where_the_plain_one_does_not():
    rng = np.random.default_rng(0)
    found = [Validation.of(rng.random((40, 12)), np.ones(40), 1, 3, 5, 0) for _ in range(250)]
    assert np.mean([each.interval[0] <= 0 <= each.interval[1] for each in found]) > 0.92
    plain = [each.difference.interval for each in found]
    assert np.mean([low <= 0 <= high for low, high in plain]) < 0.88


def test_a_few_equal_gains_are_not_proof():
    runs = {"a": {q: ["x", "y"] for q in "123"}, "b": {q: ["z", "y"] for q in "123"}}
    result = rg.tune({q: ["y"] for q in "123"}, runs, "mrr")
    assert (result.difference, result.verdict) == (0.5, "inconclusive")
    assert result.method["method"] == "rrf"


def test_the_search_is_bounded():
    grid = weight_grid([*map(str, range(30))], 100, 0)
    assert len({tuple(weights.values()) for weights in grid}) == 100
    assert np.allclose([sum(weights.values()) for weights in grid], 1)
    result = rg.tune(*world([0.3] * 6, 20), trials=15)
    assert len(result.trials) == 15 and "sampled_settings" in [f.code for f in result.findings]


def test_published_values(shared):
    folder = shared / "data/trec-dl-2019"
    runs = {"bm25": folder / "runs/bm25.txt", "dense": folder / "runs/tas-b.txt.gz"}
    result = rg.tune(folder / "qrels.txt", runs)
    assert (result.best, result.verdict) == ({"bm25": 0.3, "dense": 0.7}, "inconclusive")
    assert [result.in_sample, result.baseline_mean] == pytest.approx([0.7285, 0.721], abs=5e-5)


@pytest.mark.parametrize(
    ("queries", "options", "words"),
    [
        (1, {}, "1 query to tune on"),
        (9, {"metric": "map mrr"}, "one metric"),
        (9, {"trials": 2}, "above the number of runs"),
        (9, {"folds": 1}, "2 or more"),
        (9, {"by": "device"}, "option"),
    ],
)
def test_refusals(queries, options, words):
    with pytest.raises(rg.InputError, match=words):
        rg.tune(*world([1, 1], queries), **options)


def test_the_command_writes_the_best_run(command, tmp_path):
    truth, runs = world([0.5, 0.5])
    paths = [tmp_path / f"{name}.csv" for name in ("truth", *runs)]
    for frame, path in zip((truth, *runs.values()), paths, strict=True):
        frame.write_csv(path)
    done = command("tune", *paths, "-m", "map", "-o", out := tmp_path / "best.parquet", "--json")
    result = rg.tune(paths[0], paths[1:], "map")
    assert json.loads(done.out) == result.to_dict()
    assert rg.evaluate(truth, out, "map")["map"] == pytest.approx(result.in_sample)
    assert "would be overwritten" in command("tune", *paths, "-o", paths[1]).err
    assert ".csv" in command("tune", *paths, "-o", tmp_path / "best.toml").err


@pytest.fixture
def engine(tmp_path):
    """The file of an engine that ranks the relevant item the higher, the nearer boost is to 2."""
    pytest.importorskip("httpx")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            items = [*"abcdef"]
            items.insert(abs(asked["boost"] - 2) + len(asked["q"]) % 3, "good")
            if asked["boost"] == 9:
                items = ["a"]
            if asked["boost"] == 7:  # other items, as good as those of 0
                items = [item.upper() for item in "abcdef"]
                items.insert(2 + len(asked["q"]) % 3, "GOOD")
            if asked["boost"] == 8:
                items = []
            ASKED.append(asked["boost"])
            self.send_response(400 if asked["boost"] < 0 else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"results": [{"id": item} for item in items]}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        (path := tmp_path / "engine.toml").write_text(
            f'engine = "http"\nurl = "http://127.0.0.1:{server.server_port}"\nhits = "results"\n'
            'item = "id"\nrequest = { q = "{{query}}", boost = "{{boost}}", size = "{{k}}" }\n'
            "[parameters]\nboost = [0, 4, 2]\n"
        )
        yield path
        server.shutdown()


def test_an_engines_parameters(engine, command, tmp_path):
    queries = pl.DataFrame({"query": range(9), "text": ["x" * n for n in range(1, 10)]})
    queries.write_csv(texts := tmp_path / "queries.csv")
    queries.select("query", item=pl.lit("good")).write_csv(truth := tmp_path / "truth.csv")
    best, page = tmp_path / "best.toml", tmp_path / "page.html"
    more = ["--queries", texts, "-m", "mrr@10", "-o", best, "--html", page, "--json"]
    found = json.loads(command("tune", truth, engine, *more).out)
    top, low = (1 + 1 / 2 + 1 / 3) / 3, (1 / 3 + 1 / 4 + 1 / 5) / 3
    assert (found["verdict"], found["best"], found["baseline"]) == (
        "better",
        {"boost": 2},
        "boost=0",
    )
    assert [point["mean"] for point in found["curves"]["boost"]] == pytest.approx([low, top, low])
    assert rg.evaluate(truth, best, "mrr@10", queries=texts)["mrr@10"] == pytest.approx(top)
    result = rg.tune(truth, engine, "mrr@10", queries=texts)
    assert rg.evaluate(truth, result, "mrr@10")["mrr@10"] == pytest.approx(top)
    shown = command("diff", engine, best, "--queries", texts).out
    assert "differ in 9 of 9" in shown and re.search(
        r"Method:.*//127.0.0.1:\d+ to depth 100", shown
    )
    with pytest.raises(rg.InputError, match="nothing to tune"):
        rg.tune(truth, best, queries=texts)


@pytest.mark.parametrize("options", [{}, {"missing": "skip"}])
def test_a_useless_setting_scores_0_and_bars_no_verdict(engine, options):
    queries = {q: "x" * (q + 1) for q in range(9)}
    truth = {q: {"good": 1, **dict.fromkeys("abcdef", 0)} for q in queries}
    engine.write_text(engine.read_text().replace("[0, 4, 2]", "[0, 8, 9, 2]"))
    result = rg.tune(truth, engine, "mrr@10", queries=queries, depth=30, **options)
    assert re.search(r"queried http://127.0.0.1:\d+ to depth 30", result.method_line())
    assert result.curves["boost"][-2:] == [(8, 0), (9, 0)]
    assert (result.verdict, result.best, result.method["search"]["k"]) == (
        "better",
        {"boost": 2},
        30,
    )


@pytest.mark.parametrize("named", [True, False])
def test_a_late_failure_loses_no_setting(engine, tmp_path, monkeypatch, named):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    queries, text = {q: "x" * (q + 1) for q in range(9)}, engine.read_text()
    truth = {q: ["good"] for q in queries}
    whole = rg.tune(truth, engine, queries=queries)
    key = f"resume = '{tmp_path / 'kept'}'\n" * named
    engine.write_text(key + text.replace("[0, 4, 2]", "[0, 4, -1]"))
    with pytest.raises(rg.SearchError, match=r"boost=-1 in.*The 18 that finished") as caught:
        rg.tune(truth, engine, queries=queries)
    engine.write_text(f"resume = '{caught.value.resume}'\n{text}")
    ASKED.clear()
    assert rg.tune(truth, engine, queries=queries).content() == whole.content()
    assert ASKED == [0] * 3 + [4] * 3 + [2] * 9  # Three kept answers of each are checked.
    assert [*tmp_path.iterdir()] == [engine]


@pytest.mark.parametrize(
    ("boosts", "words"), [("[7, 0]", "explain the difference"), ("[0, 7]", "hide a gain")]
)
def test_labels_pooled_from_one_setting_give_no_verdict(engine, boosts, words):
    """The two settings are equally good, and share no item."""
    queries = {q: "x" * (q + 1) for q in range(12)}
    pooled = {q: {"good": 1, **dict.fromkeys("abcdef", 0)} for q in queries}
    pooled[0]["GOOD"], pooled[0]["A"] = 1, 0  # With no item in common, there would be an alarm.
    engine.write_text(engine.read_text().replace("[0, 4, 2]", boosts))
    result = rg.tune(pooled, engine, queries=queries)
    assert result.verdict == "inconclusive" and words in result.reason
    assert "judged@10 is 2.4% for boost=7 and 100.0% for boost=0" in result.reason
    assert [row["judged"] for row in result.trials] == pytest.approx([1, 2 / 7 / 12])
    whole = {q: own | {item.upper(): g for item, g in own.items()} for q, own in pooled.items()}
    result = rg.tune(whole, engine, queries=queries)
    assert "No setting beats" in result.reason and result.judged == {"judged@10": (1, 1)}


def test_a_fusion_that_alone_was_judged_gets_no_verdict():
    truth, runs = world([0.5, 0.5], 150)
    top = rg.fuse(runs, "sum").table.group_by("query").head(10)
    assert rg.tune(truth, runs).verdict == "better"
    result = rg.tune(truth.join(top, ["query", "item"], "semi"), runs)
    assert result.difference > 0 and np.isnan(result.interval).all()
    assert result.verdict == "inconclusive"
    assert "unjudged results could explain" in result.reason


def test_a_fusion_does_not_win_by_being_longer():
    """Each run holds 10 of the 20 relevant items."""
    runs = {name: {q: [f"{name}{n}" for n in range(10)] for q in range(20)} for name in "ab"}
    truth = {q: runs["a"][q] + runs["b"][q] for q in range(20)}
    assert "depths of the runs could explain" in rg.tune(truth, runs, "map").reason
    assert rg.tune(truth, runs, "map", max_rank=10).difference == 0
    assert rg.tune(truth, runs, "map", max_rank=20).verdict == "better"
