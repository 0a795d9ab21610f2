import json
import pickle

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.report.figures import details_of, rankings

MARKUP = "</script><img src=x onerror='document.title=1'>\"{{7*7}}"
TRUTH = {query: {MARKUP: 3, "耳机": 1} for query in (MARKUP, "无线耳机", "x" * 400)}
RUNS = {"old": dict.fromkeys(TRUTH, (MARKUP, "耳机")), MARKUP: dict.fromkeys(TRUTH, ("?", MARKUP))}
GROUPS = {"queries": {"query": [*TRUTH], "kind": [MARKUP, MARKUP, "中文"]}, "by": "kind"}


@pytest.mark.parametrize("kind", ["compare", "evaluate"])
def test_a_page_draws_offline_on_a_phone_and_keeps_markup_as_text(browser, tmp_path, kind):
    runs = RUNS if kind == "compare" else RUNS[MARKUP]
    path = tmp_path / "report.html"
    rg.write_report(getattr(rg, kind)(TRUTH, runs, **GROUPS), path, MARKUP)
    page, events = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    query = page.locator("details", has_text="无线耳机")
    query.locator("summary").click()
    assert MARKUP in query.locator("table").inner_text()
    assert page.locator("pre").inner_text() == MARKUP
    assert page.locator("img").count() == 0
    assert page.evaluate("Object.keys(Chart.instances).length") == 3
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator(".scroll").evaluate_all("s => s.every(e => e.scrollWidth <= e.clientWidth)")
    assert events == [path.as_uri()]

    curve = json.loads(page.get_attribute("[aria-label^='Mean nDCG']", "data-chart"))["series"]
    second = 3 / np.log2(3) / (3 + 1 / np.log2(3))
    assert curve[-2]["values"][:2] == pytest.approx([0, second])
    assert curve[-1]["values"][0] == pytest.approx(2 / 3 if kind == "compare" else 1 / 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: rg.evaluate_scores([[0, 1, 0]], [[0.9, 0.5, 0.1]]),
        lambda: rg.evaluate(TRUTH, RUNS["old"], "map", audit=True),
        lambda: rg.compare([["a"]], [[["a"]], [["b", "a"]], [["a"]]], margin=0.1),
        lambda: rg.compare(TRUTH, RUNS, "ndcg@k", cutoffs={MARKUP: 1, "中文": 2}, **GROUPS),
        lambda: pickle.loads(pickle.dumps(rg.compare(TRUTH, RUNS))),
    ],
)
def test_every_kind_of_result_has_a_page(make, tmp_path):
    rg.write_report(make(), tmp_path / "report.html")
    assert "<summary>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_page_does_not_grow_with_the_queries(tmp_path):
    truth, old, new = np.random.default_rng(0).integers(9, size=(3, 20_000, 2)) * 2 + [0, 1]
    rg.write_report(rg.compare(truth, [old, new]), tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 300_000


def written(result, folder):
    rg.write_report(result, folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


def test_headlines(tmp_path):
    truth = {query: {"a"} for query in range(8)}
    old, new, bad = (dict.fromkeys(truth, (*items,)) for items in ("xa", "ax", "xya"))
    runs = {"old": old, "new": new, "bad": bad}
    gated = written(rg.compare(truth, runs, margin=0.01), tmp_path)
    assert "<h1>Gate failed: there is a loss of more than 0.01 for bad in ndcg@10 overall" in gated
    assert "Queries won by bad" in gated
    respelled = {query: {"A"} for query in truth}
    for result, headline in (
        (rg.evaluate(truth, new), "The ranking is excellent: ndcg@10 is 1.0000"),
        (rg.evaluate(truth, old), "The ranking is no better than a random order"),
        (rg.evaluate(respelled, new), "Nothing was measured: the truth and a run have no item"),
        (rg.compare(respelled, runs), "No verdict: the truth and a run have no item"),
        (rg.compare(respelled, runs, margin=0.01), "Gate inconclusive: the truth and a run"),
    ):
        assert f"<h1>{headline}" in written(result, tmp_path)


def test_a_segment_column_in_one_run_is_enough(tmp_path):
    old = pl.DataFrame({"query": [*"ppqq"], "item": [*"abab"], "score": [1, 2, 1, 2]})
    new = old.with_columns(score=-pl.col("score"), device=pl.lit("phone"))
    for runs in ([old, new], [new, old]):
        assert "device phone" in written(
            rg.compare({"p": {"a"}, "q": {"a"}}, runs, by="device"), tmp_path
        )


def test_rankings_share_the_ideal_that_was_scored():
    runs = {"old": {"q": ["a", "x", "late"]}, "new": {"q": ["n", "a"]}, "other": {"q": ["m"]}}
    items = {"item": ["a", "n", "m", "late"], "new": [0, 1, 1, 1]}
    result = rg.compare({"q": {"a": 1}}, runs, "ndcg@2", items=items, cold_start=2)
    rows = rankings(details_of(result.evaluations), ["old", "new"], ["q"])["new", "q"]["rows"]
    assert [ideal["item"] for _, _, ideal in rows] == ["m", "n"]
    _, new, ideal = rows[-1]
    assert new["dcg"] / ideal["dcg"] == pytest.approx(result.comparisons[0].mean)
