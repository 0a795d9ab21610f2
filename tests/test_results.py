"""Every result behaves alike."""

import html
import math
import multiprocessing
import re
from xml.etree import ElementTree

import polars as pl
import pytest

import rankgauge as rg
from rankgauge.base.chart import Chart, Point
from rankgauge.cli.synthetic import shop

TEXT = '<b a="1">&'  # stands for a user's text
# Each result's class: one of its keys, and a column of its main table.
KINDS = {
    "Evaluation": ("map", "mean"),
    "Comparison": ("map", "p_adjusted"),
    "Explanation": ("ndcg", "discount"),
    "Explanations": ("old", "discount"),
    "Reconciliation": ("sklearn", "gap"),
    "Grades": ("grade", "grade"),
    "PositionBias": ("propensity", "low"),
    "Counterfactual": ("ips", "high"),
    "ABTest": ("verdict", "lift"),
    "Status": ("samples", "lift"),
    "SampleSize": ("users", "users"),
    "SearchRun": ("item", "rank"),
    "Diff": ("rbo", "mean"),
    "FusedRun": ("score", "score"),
    "Tuned": ("held_out", "mean"),
    "Pool": ("item", "priority"),
    "Labels": ("grade", "grade"),
    "Agreement": ("alpha", "kappa"),
}


@pytest.fixture(scope="module")
def results():
    truth, old, new, queries, items, log, *_ = shop().values()
    log = log.with_columns(pl.col("variant").replace("b", TEXT))
    queries = queries.with_columns(pl.col("device").replace("tablet", TEXT))
    grouping = {"queries": queries, "by": ["device", "frequency"]}
    monitor = rg.Monitor()
    for user in range(200):
        monitor.add_sample(user, ("a", TEXT)[user % 2], ["x", "y"], ["xxy"[user % 3]])
    made = [
        rg.evaluate(truth, new, ["ndcg@10", "map"], **grouping),
        rg.compare(truth, {"old": old, TEXT: new}, ["ndcg@10", "map"], **grouping),
        rg.explain({"a": 2, TEXT: 1, "c": 3}, ["a", TEXT, "x"]),
        rg.explain({"a": 2, TEXT: 1}, {"old": ["a", "x"], TEXT: [TEXT, "a"]}),
        rg.reconcile(truth, new, value=0.7),
        rg.judge(log),
        rg.position_bias(log),
        rg.ips_dcg(log, new),
        rg.abtest(log, control="a", by="device", business="revenue"),
        monitor.status(),
        rg.sample_size(0.01, 0.3, split={"a": 9, TEXT: 1}),
        rg.search(str.split, ["a b", "c"]),
        rg.diff(old, new),
        rg.fuse({"old": old, TEXT: new}),
        rg.tune(truth, {"old": old, TEXT: new}),
        pool := rg.pool(truth, [old, new], budget=20, queries=queries, items=items),
        rg.label(pool, model=lambda query, item: len(item) % 4),
        rg.agreement({"all": truth, TEXT: truth.with_columns(pl.col("grade").clip(0, 2))}),
    ]
    return dict(zip(KINDS, made, strict=True))


def test_every_exported_result_is_checked_here():
    classes = {name for name in rg.__all__ if isinstance(getattr(rg, name), type)}
    assert {name for name in classes if issubclass(getattr(rg, name), rg.Result)} == {
        *KINDS,
        "Result",
    }


@pytest.mark.parametrize("kind", KINDS)
def test_results_behave_alike(kind, results):
    result, (key, column) = results[kind], KINDS[kind]
    assert type(result) is getattr(rg, kind)

    assert key in result and key in list(result) and list(result) == list(dict(result))
    for absent in ("absent", 0, None):
        assert absent not in result
        with pytest.raises(KeyError) as error:
            result[absent]
        assert re.match(f"{absent!r} .* has: .*{key}", error.value.args[0])

    assert result.to_polars()[column].count() > 0
    assert result.to_polars().equals(result.to_polars(result.table_names[0]))
    for name in result.table_names:
        table, twin = result.to_polars(name), result.to_pandas(name)
        assert (list(twin.columns), len(twin)) == (table.columns, table.height)
        assert not [kind for kind in table.dtypes if kind.is_nested() or kind == pl.Object]
    assert result.to_polars("findings").height == len(result.findings)
    with pytest.raises(rg.InputError, match="Did you mean 'findings'"):
        result.to_pandas("finding")

    page = result._repr_html_()
    (svg,) = re.findall("<svg.*</svg>", page)
    assert {part.tag for part in ElementTree.fromstring(svg)} <= {"text", "path", "circle"}
    assert not re.search("<script|href=|src=|<b |\\bnan\\b", page)
    assert (html.escape(TEXT) in svg) == (TEXT in repr(result))


def test_tables_hold_the_figures(results):
    evaluation, comparison = results["Evaluation"], results["Comparison"]
    row = ("map", evaluation["map"], *evaluation.interval("map"), 360)
    assert evaluation.to_polars().row(1) == row
    assert evaluation.to_polars("per_query")["map"].mean() == pytest.approx(row[1])
    assert comparison.to_polars()["mean"][1] == pytest.approx(row[1])
    assert comparison["MAP"][TEXT].mean == pytest.approx(row[1])
    for result in (evaluation, comparison):
        assert "nDCG@10" in result and "ndcg@5" not in result
        assert TEXT in result.to_polars("segments")["segment"]


def _rows(result):
    return result.to_polars().height, len(result.to_pandas()), "<svg" in result._repr_html_()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_tables_work_in_a_forked_child(results):
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put([*map(_rows, results.values())]))
    child.start()
    try:
        assert answers.get(timeout=60) == [*map(_rows, results.values())]
    finally:
        child.kill()


def test_a_chart_is_drawn_to_scale():
    points = [Point("a", -1), Point("b", 1, (0, 3)), Point("c", math.nan)]
    points += [Point("d", 2, (-math.inf, math.inf)), Point("e", 2, (math.nan, math.nan))]
    lines = re.findall(r'd="M([\d.]+) \d+H([\d.]+)"', Chart("", points).svg())
    zero, unit = float(lines[0][0]), float(lines[0][0]) - float(lines[0][1])
    ends = [[(float(x) - zero) / unit for x in line] for line in lines]
    assert ends == [[0, -1], [0, 3], [-1, 3], [2, 2]]


def test_a_chart_says_when_it_is_cut_short():
    assert "(first 24 of 30)" in Chart("", [Point("a", 0)] * 30).svg()
    assert Chart("", [Point("a", math.nan)]).svg() == ""
