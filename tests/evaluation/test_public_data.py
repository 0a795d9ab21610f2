"""Public data sets, read as they are, against published figures and other tools' values."""

import json
import re

import polars as pl
import pytest

import rankgauge as rg

_NAMES = {
    "P": "precision",
    "ndcg_cut": "ndcg",
    "map_cut": "map",
    "success": "hit_rate",
    "recall": "recall",
}
_WHOLE = {
    "map": "map",
    "ndcg": "ndcg",
    "Rprec": "r_precision",
    "bpref": "bpref",
    "recip_rank": "mrr",
}
_WHOLE |= {"set_P": "precision", "set_recall": "recall", "set_F": "f1", "mrr@10": "mrr@10"}


def ours(name):
    """Our name for one of trec_eval's measures, or ``None``."""
    stem, _, k = name.rpartition("_")
    return f"{_NAMES[stem]}@{k}" if stem in _NAMES and k.isdigit() else _WHOLE.get(name)


def check(truth, run, want, tolerance=1e-9, **options):
    want = {ours(name) or name: value for name, value in want.items()}
    result = rg.evaluate(truth, run, list(want), **{"convention": "pytrec_eval"} | options)
    assert result.metrics == pytest.approx(want, abs=tolerance), run
    return result


@pytest.fixture
def data(shared):
    def read(name):
        folder = shared / "data" / name
        return folder, json.loads((folder / "expected.json").read_text(encoding="utf-8"))

    return read


def test_reported_cases(shared, tmp_path, command):
    for case in json.loads((shared / "cases/reported.json").read_text(encoding="utf-8")):
        paths = [tmp_path / case[side]["name"] for side in ("truth_file", "run_file")]
        for path, side in zip(paths, ("truth_file", "run_file"), strict=True):
            path.write_text(case[side]["text"], encoding="utf-8")
        done, want = command("evaluate", *paths, "-m", case["metric"], "--json"), case["expect"]
        if "value" in want:
            found = json.loads(done.out)["metrics"][case["metric"]]
            assert found == pytest.approx(want["value"], abs=1e-9), case["name"]
        else:
            assert (done.status, done.out) == (2, ""), case["name"]
            assert all(word in done.err.lower() for word in want["error_mentions"]), done.err


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("trec-dl-2019", "qrels.txt"),
        ("trec-robust-2003", "qrels.txt.gz"),
        ("trec-web-2012", "qrels-adhoc.txt.gz"),
        ("beir-scifact", "qrels/test.tsv"),
        ("beir-scifact", "qrels-trec.txt"),
        ("msmarco-dev-105", "qrels.tsv"),
    ],
)
def test_runs_match_pytrec_eval(data, name, truth):
    folder, expected = data(name)
    for run, want in expected["runs"].items():
        result = check(
            folder / truth, folder / run, want.get("pytrec_eval_level1") or want["pytrec_eval"]
        )
        per_query = dict(result.per_query.select("query", "ndcg@10").iter_rows())
        assert per_query == pytest.approx(want["per_query_ndcg_cut_10"])
        if "pytrec_eval_level2" in want:
            check(folder / truth, folder / run, want["pytrec_eval_level2"], min_grade=2)


@pytest.mark.parametrize(
    ("name", "truth", "measure", "runs"),
    [
        ("trec-dl-2019", "qrels.txt", "ndcg_cut_10", 10),
        ("trec-robust-2003", "qrels.txt.gz", "map", 8),
    ],
)
def test_the_command_prints_the_published_figures(data, command, name, truth, measure, runs):
    folder, expected = data(name)
    assert len(expected["runs"]) == runs
    for run, want in expected["runs"].items():
        done = command(
            "evaluate",
            folder / truth,
            folder / run,
            "-m",
            ours(measure),
            "--convention",
            "trec_eval",
        )
        assert re.search(rf"{ours(measure)} +{want['published']['values'][measure]:.4f} ", done.out)


def test_trec_evals_own_suite(data):
    folder, expected = data("trec-eval-suite")
    flags = {"-l2": {"min_grade": 2}, "-M100": {"max_rank": 100}}
    for case in expected["cases"]:
        if {"-R", "-Z"} & {*case["options"]}:
            continue
        lines = [line.split() for line in (folder / case["output"]).read_text().splitlines()]
        want = {ours(name): float(v) for name, query, v in lines if query == "all" and ours(name)}
        options = {key: v for flag in case["options"] for key, v in flags.get(flag, {}).items()}
        options["convention"] = "trec_eval" if "-c" in case["options"] else "pytrec_eval"
        check(folder / case["qrels"], folder / case["run"], want, 5.1e-5, **options)


def test_diversity_and_err_match_the_web_tracks_tools(data):
    folder, expected = data("trec-web-2012")
    for run, want in expected["runs"].items():
        for way, peer in want["pyndeval"].items():
            means = {f"alpha_ndcg@{k}": peer["mean"][f"alpha-nDCG@{k}"] for k in (5, 10, 20)}
            order = "rank" if way == "by_rank_column" else None
            check(
                folder / "qrels-subtopics.txt.gz",
                folder / run,
                means,
                convention=None,
                subtopics=True,
                order=order,
            )
        means = {name: want["gdeval"][name] for name in ("ndcg@20", "err@20")}
        check(
            folder / "qrels-adhoc.txt.gz",
            folder / run,
            means,
            1e-5,
            convention="trec_eval_10",
            gain="exponential",
            max_grade=4,
        )


def test_label_and_score_files(data):
    folder, expected = data("lightgbm-lambdarank")
    for scores, want in expected["scores"].items():
        files = folder / "rank.test.gz", folder / scores
        check(*files, want["lightgbm"], convention="lightgbm")
        check(*files, want["sklearn_linear_gain"], convention="sklearn")
        check(*files, want["sklearn_exponential_gain"], convention="sklearn", gain="exponential")
        check(*files, want["pytrec_eval"], ties="input")


def test_exports_of_other_tools(data):
    folder, expected = data("movielens-small")
    check(
        folder / "test-positives.csv.gz",
        folder / "popularity-top20.csv.gz",
        expected["all_test_users"],
        gain="binary",
    )
    folder, expected = data("quepid-chorus-basic")
    check(folder / "ratings.csv", folder / "ranking-by-docid.csv", expected["pytrec_eval"])
    folder, expected = data("esci-judgments")
    check(
        folder / "esci_us_judgments.json.gz",
        folder / "ranking-by-docid.csv",
        expected["pytrec_eval"],
    )
    folder, expected = data("wikipedia-discernatron")
    truth = folder / "discernatron_scores.tsv"
    run = pl.read_csv(truth, separator="\t", infer_schema_length=None).select(
        "query_id", "page_id", rank="page_id"
    )
    check(truth, run, {"ndcg@10": expected["ndcg@10"]}, convention="sklearn")
