"""Drives the explorer in a browser."""

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.cli.synthetic import shop

MARKUP = "</script><!--<script><img src=x onerror='document.title=1'>\"{{7*7}}&run=#"
FITS = "e => e.every(one => one.scrollWidth <= one.clientWidth + 1)"


@pytest.fixture(scope="module")
def demo():
    tables = shop()
    runs = {name: tables[name] for name in ("old", "new")}
    described = {name: tables[name] for name in ("queries", "items")}
    result = rg.compare(tables["truth"], runs, by="device,frequency", **described)
    return result, result.per_query.join(tables["queries"].select("query", "text"), "query")


def listed(page):
    return page.locator(".queries td.query a").all_inner_texts()


def total(page):
    return int(page.get_by_role("status").inner_text().split()[3].replace(",", ""))


def column(page, part, index):
    """The text of one run's cells in the open query, on one line each."""
    cells = page.locator(f".rankings .{part} td:nth-of-type({index})").all_inner_texts()
    return [" ".join(cell.split()) for cell in cells if cell.strip()]


def click_chart(page, label, x, y):
    """Click a chart at the values, or the row, that its axes give."""
    canvas = page.locator(f"[aria-label^='{label}']")
    at = "(c, [x, y]) => { const s = Chart.getChart(c).scales; "
    at += "return {x: s.x.getPixelForValue(x), y: s.y.getPixelForValue(y)} }"
    canvas.click(position=canvas.evaluate(at, [x, y]))
    page.get_by_role("status").filter(has_text="on this page").wait_for()


def test_search_filter_and_sort(show, demo):
    result, rows = demo
    page, losses = show(result), rows.sort("difference")
    assert total(page) == 360 and listed(page) == losses["text"][:15].to_list()
    page.get_by_role("button", name="Next").click()
    assert listed(page) == losses["text"][15:30].to_list()

    search = page.get_by_role("searchbox")
    for typed, found in (("SOFA pequeno", "sofá pequeño"), ("耳机", "无线耳机")):
        search.fill(typed)
        assert listed(page) == [found]
    search.fill("q270")
    assert listed(page) == rows.filter(query="q270")["text"].to_list()
    search.fill("no such query")
    assert page.get_by_role("status").inner_text() == "No query matches."
    page.get_by_role("button", name="Reset").click()

    page.get_by_label("device", exact=True).select_option(label="tablet")
    tablets = rows.filter(device="tablet")
    assert total(page) == tablets.height
    for descending in (False, True):
        page.get_by_role("button", name="new", exact=True).press("Enter")
        assert listed(page) == tablets.sort("value", descending=descending)["text"][:15].to_list()
    assert page.locator("[aria-sort=descending]").inner_text() == "new"
    tiers = page.get_by_label("frequency", exact=True).locator("option").all_inner_texts()
    assert tiers == ["all", "head", "torso", "tail"]
    holds = page.inner_text("#holds")
    assert all(name in holds for name in ("'text'", "'title'", "'device'"))
    assert "sponsored" not in page.content() and "published" not in page.content()


def test_a_click_on_a_chart_shows_its_queries(show, demo):
    result, rows = demo
    page = show(result)
    click_chart(page, "Differences", 0, 5)  # Overall, three devices, head and then torso.
    assert total(page) == next(each.queries for each in result.segments if each.value == "torso")
    for run, x in (("baseline", 0.715), ("value", 0.735)):
        page.get_by_role("button", name="Reset").click()
        click_chart(page, "The distribution", x, 0.01)
        assert total(page) == rows[run].is_between(0.7, 0.75, closed="left").sum()


def test_an_open_query_shows_moves_repeats_and_what_was_missed(show):
    truth = {"q": {"a": 3, "b": 2, "c": 1, "z": 1}, "gone": {"a": 1}}
    runs = {"old": {"q": ["a", "x", "b", "c"], "gone": ["a"]}, "new": {"q": [*"cnca"]}}
    long = "word " * 300 + "end"
    result = rg.compare(truth, runs, "ndcg@3", items={"a": "Apple", "b": long}, queries={"q": "Hi"})
    page = show(result)
    page.get_by_role("link", name="Hi").press("Enter")
    page.wait_for_selector("dialog[open]")
    assert column(page, "ranked", 2) == ["1 c ↑ from 4", "? n new", "repeat c"]
    assert column(page, "ranked", 1)[0] == column(page, "ranked", 3)[0] == "3 Apple a"
    missed = column(page, "missed", 2)
    assert missed[0] == "3 Apple a at 4 was 1" and missed[2] == "1 z not in the first 100"
    text = page.locator("details.text").first
    closed = text.bounding_box()["height"]
    text.click()
    assert text.bounding_box()["height"] > 3 * closed
    assert page.url.endswith("#query=q")
    page.keyboard.press("Escape")
    page.wait_for_url("**#explorer")
    assert page.evaluate("document.activeElement.textContent") == "Hi"

    assert column(show(result, fragment="#query=gone"), "ranked", 2) == ["not in the run"]
    assert "does not hold" in show(result, fragment="#query=other").inner_text("dialog")


def test_rankings_reach_the_cutoff(show):
    top = [f"d{number}" for number in range(14)]
    runs = {"old": {"q": [*top, "a", "b"]}, "new": {"q": [*top, "b", "a"]}}
    page = show(rg.compare({"q": {"a": 1}}, runs, "ndcg@20"), fragment="#query=q")
    assert column(page, "ranked", 2)[14:] == ["? b ↑ from 16", "1 a ↓ from 15"]


def test_those_with_most_to_gain_come_first(show):
    truth = {"1": {"a": 0}, "2": {"a": 1}, "3": {"a": 3, "b": 3}, "4": {"x": 1}, "5": {"y": 1}}
    result = rg.evaluate(truth, dict.fromkeys(truth, ("x", "y")), no_relevant="zero")
    assert listed(show(result))[:3] == ["3", "2", "5"]


@pytest.mark.parametrize("kind", ["compare", "evaluate"])
def test_markup_stays_text_on_a_phone(show, kind):
    truth = {query: {MARKUP: 3, "耳机": 1} for query in (MARKUP, "无线耳机", "x" * 400)}
    runs = {"old": dict.fromkeys(truth, (MARKUP, "耳机")), MARKUP: dict.fromkeys(truth, (MARKUP,))}
    queries = {"query": [*truth], "text": [f"{MARKUP}!", None, None], "kind": [MARKUP] * 3}
    options = {"queries": queries, "by": "kind", "items": {MARKUP: f"{MARKUP}?"}}
    result = getattr(rg, kind)(truth, runs if kind == "compare" else runs[MARKUP], **options)
    page = show(result, "phone", command=MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator(".scroll").evaluate_all(FITS)
    page.get_by_role("link", name=f"{MARKUP}!").click()
    page.wait_for_selector("dialog[open]")
    assert column(page, "ranked", 1)[0] == f"3 {MARKUP}? {MARKUP}"
    assert page.locator("pre").inner_text() == MARKUP and page.locator("img").count() == 0


def test_many_queries_are_sampled_and_open_quickly(show):
    rng, count = np.random.default_rng(0), 12_000
    truth, old, new = (rng.random((count, 40)).argsort()[:, :10] for _ in range(3))
    queries = pl.DataFrame({"query": range(count), "text": [f"text {n}" for n in range(count)]})
    result = rg.compare(truth, {"old": old, "new": new}, queries=queries)
    page = show(result)
    assert total(page) == 10_000 and "10,000 of the 12,000 queries" in page.inner_text("main")
    held = page.evaluate("rankgauge.embedded('explorer-data').ids")
    by_size = result.per_query.sort(pl.col("difference").abs(), descending=True)["query"]
    assert {*by_size[:4900].cast(str)} <= {*held} and len({*held}) == 10_000
    assert 0.6 < by_size[-2000:].cast(str).is_in(held).mean() < 0.8  # 5,000 of the other 7,000
    # Processor time, so that a busy machine cannot fail the test.
    (tools := page.context.new_cdp_session(page)).send(
        "Performance.enable", {"timeDomain": "threadTicks"}
    )
    page.reload()
    page.get_by_role("searchbox").fill(held[0])
    assert listed(page)[0] == f"text {held[0]}"
    spent = {
        each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]
    }
    assert 0 < spent["TaskDuration"] < 2


def test_ten_runs_of_dl_2019(show, shared):
    data = shared / "data/trec-dl-2019"
    paths = [data / "runs/bm25.txt", *sorted(data.glob("runs/*.gz"))]
    runs = {path.name.split(".")[0]: path for path in paths}
    texts = {"queries": data / "topics.tsv", "items": data / "passages.tsv.gz"}
    page = show(rg.compare(data / "qrels.txt", runs, all_pairs=True, **texts))
    assert page.inner_text("h1") == "tas-b+rankvicuna has the highest ndcg@10 of 10 runs"
    curve = "Chart.getChart(document.querySelector('[aria-label^=Mean]')).data.datasets"
    assert len({*page.evaluate(f"{curve}.map(line => line.borderColor)")}) == 11
    page.get_by_role("checkbox", name="ada2", exact=True).uncheck()
    assert page.evaluate(f"{curve}.filter(line => line.hidden).map(line => line.label)") == ["ada2"]

    page.get_by_label("Run", exact=True).select_option(label="splade-pp-ed")
    bars = curve.replace("Mean", "The") + ".map(bars => bars.label)"
    assert page.evaluate(bars) == ["bm25", "splade-pp-ed"]
    page.get_by_role("button", name="splade-pp-ed", exact=True).click()
    page.locator(".queries a").first.click()
    assert page.inner_text("#query-name") == "who is robert gray"
    # The run gives a drummer and a politician, where the judges wanted the sea captain.
    first, second, *_ = column(page, "ranked", 2)
    assert first.startswith("0 ") and "drummer" in first and "governor" in second
    assert "Captain" in column(page, "missed", 2)[0]
    page.get_by_label("All side by side").check()
    assert page.locator(".rankings thead th").count() == 1 + 9 + 1

    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 718, "height": 900})
    page.emulate_media(media="print")
    assert page.locator(".scroll:visible").evaluate_all(FITS)


def test_a_tie_across_the_cutoff_shows_the_items_that_earn(show):
    run = {"q": {"top": 2.0} | dict.fromkeys("abcdefgh", 1.0)}
    for relevant in "adh":
        result = rg.evaluate({"q": {relevant: 3}}, run, "ndcg@2")
        assert result["ndcg@2"] == pytest.approx(1 / 8 / np.log2(3))
        _, *tied, rest = column(show(result, fragment="#query=q"), "ranked", 1)
        assert f"3 {relevant} tied 2\u20139" in tied
        assert rest == f"and {8 - len(tied)} more, tied 2\u20139"


def test_losses_come_first_where_lower_is_better_and_small_weights_show(show):
    truth = {query: {"hit"} for query in "pq"}
    runs = {"old": {"p": ["rare"], "q": ["hit"]}, "new": {"p": ["hit"], "q": ["rare"]}}
    train = {"u": ["hit", "rare"], "v": ["hit"]}
    queries = {"query": [*"pq"], "weight": [2e-7, 1500]}
    page = show(rg.compare(truth, runs, ["mrr", "popularity@1"], train=train, queries=queries))
    assert listed(page) == ["q", "p"]
    assert page.locator(".queries td:nth-child(2)").all_inner_texts() == ["1,500", "0.0000002"]
    page.get_by_label("Metric").select_option(label="popularity@1")
    assert listed(page) == ["p", "q"]
    page.get_by_role("button", name="Reset").click()
    assert listed(page) == ["p", "q"]


@pytest.mark.parametrize("on", ["desktop", "phone", "paper"])
def test_a_long_metric_name_is_not_broken(show, on):
    metrics = ["ndcg@10", "map", "mrr", "recall@20", "precision@10", "success@5"]
    page = show(rg.evaluate({"q": {"a"}}, {"q": ["a"]}, metrics), on)
    page.locator(".stat span").first.evaluate(
        "e => e.textContent = 'zero_result_requests_per_user'"
    )
    heights = page.locator(".stat span").evaluate_all("e => e.map(one => one.offsetHeight)")
    assert len({*heights}) == 1
    assert page.locator("html, .stat").evaluate_all(FITS)
