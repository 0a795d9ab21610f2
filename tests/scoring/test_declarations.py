"""A metric or a check is right from its declaration alone, wherever it is measured."""

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.scoring import checks, metrics
from rankgauge.scoring.definitions import DEFINITIONS, Needs, metric

DRAW = np.random.default_rng(0)
TRUTH = {
    q: {f"d{i}": int(DRAW.integers(-1, 4)) for i in DRAW.choice(40, 12, replace=False)}
    for q in range(30)
}
RUN = {
    q: {f"d{i}": int(DRAW.integers(12)) for i in DRAW.choice(40, DRAW.integers(1, 30), False)}
    for q in range(2, 32)
}
ITEMS = {f"d{i}": {"category": f"c{i % 3}", "price": i} for i in range(40)}


def as_frame(nested, value):
    rows = [(query, *pair) for query, row in nested.items() for pair in row.items()]
    return pl.DataFrame(rows, ["query", "item", value], orient="row")


@pytest.fixture(autouse=True)
def registries_restored():
    before = [(table, dict(table)) for table in (DEFINITIONS, checks.CHECKS)]
    yield
    for table, entries in before:
        table.clear()
        table.update(entries)


@pytest.mark.parametrize("ties", ["expected", "id", "worst"])
@pytest.mark.parametrize("run", [RUN, as_frame(RUN, "score")], ids=["dicts", "frame"])
def test_each_metric_alone_equals_all_together(run, ties):
    names = [
        *DEFINITIONS,
        *(f"{d.name}@{k}" for d in DEFINITIONS.values() for k in (1, 4) if d.takes_cutoff),
    ]
    options = {"items": ITEMS, "train": TRUTH, "ties": ties}
    together = rg.evaluate(TRUTH, run, names, **options).metrics
    alone = {name: rg.evaluate(TRUTH, run, name, **options)[name] for name in names}
    assert alone == together


@pytest.mark.parametrize(
    "options",
    [{}, {"ideal": "shared"}, {"ideal": "slots"}, {"items": ITEMS, "blend": {"price": 1}}],
    ids=str,
)
def test_a_copy_of_ndcg_under_another_name_is_ndcg(options):
    @metric(Needs.GAINS | Needs.IDEAL, bounded=True, linear=True)
    def twin(r, k):
        return metrics.ndcg.formula(r, k)

    assert rg.evaluate({"q": {"a": 3, "b": 2, "c": 1}}, {"q": [*"bca"]}, "twin@3")[
        "twin@3"
    ] == pytest.approx(0.8675, abs=5e-5)
    twins, own = (rg.evaluate(TRUTH, RUN, f"{name}@5", **options) for name in ("twin", "ndcg"))
    assert [*twins.metrics.values()] == [*own.metrics.values()]


def test_a_metric_reads_ids_and_attributes_with_exact_ties():
    @metric(Needs.ITEMS)
    def ads(r, k):
        return r.top.total(r.top.items.str.starts_with("ad"), k)

    @metric(Needs.ITEMS, attributes={"price": "number"})
    def basket(r, k):
        return r.top.total(r.top.attribute("price"), k)

    run = {"q": {"ad1": 3, "x": 2, "ad2": 2, "y": 2, "ad3": 1}}
    items = {"ad1": {"price": 10}, "x": {"price": 30}, "ad3": {"price": 99}}
    result = rg.evaluate({"q": ["x"]}, run, ["ads@2", "basket@2"], items=items)
    assert result.metrics == pytest.approx({"ads@2": 1 + 1 / 3, "basket@2": 10 + 30 / 3})
    assert rg.evaluate({"q": ["x"]}, run, "ads@2", ties="best")["ads@2"] == 1
    assert rg.evaluate({"q": ["x"]}, run, "ads@2", ties="id_ascending")["ads@2"] == 2


def test_an_item_of_a_score_array_is_its_column():
    @metric(Needs.ITEMS)
    def column_sum(r, k):
        return r.top.total(r.top.items.cast(pl.Int64), k)

    found = rg.evaluate_scores([[1, 0, 0, 0]], [[1, 2, 4, 3]], "column_sum@2", exclude=[[2]])
    assert found["column_sum@2"] == 3 + 1


@pytest.mark.parametrize(
    "formula",
    [
        lambda r, k: r.ideal_total(k),
        lambda r, k: r.top.total(1.0, k),
        lambda r, k: r.found(k) * r.max_grade,
        lambda r, k: r.found(2 * k),
    ],
)
def test_reading_what_was_not_declared_is_an_error(formula):
    formula.__name__ = "careless"
    metric(Needs.RELEVANCE)(formula)
    with pytest.raises(TypeError, match="must declare"):
        rg.evaluate(TRUTH, RUN, "careless@3")


def test_there_is_no_limit_on_checks():
    for length in range(1, 101):
        checks.Check(f"of_{length}", f"Ranks {length}", lambda r, n=length: r.length == n)
    found = {each.code: each.message for each in rg.evaluate({1: [1]}, {1: [*range(90)]}).findings}
    assert found == {"of_90": "Ranks 90: 1 query ('1')."}


@pytest.mark.parametrize("name", ["ndcg@5", "map", "err@3", "bpref", "r_precision"])
@pytest.mark.parametrize("ties", ["expected", "input", "id", "best"])
def test_dicts_asked_by_key_agree_with_frames(name, ties):
    tables = as_frame(TRUTH, "grade"), as_frame(RUN, "score")
    expected = rg.evaluate(*tables, name, ties=ties)
    for truth in (TRUTH, tables[0]):
        found = rg.evaluate(truth, RUN, name, ties=ties)
        assert found.per_query.equals(expected.per_query)
        assert found.findings == expected.findings


@pytest.mark.parametrize("key", [7, 7.0, "7", np.int64(7), b"7"])
@pytest.mark.parametrize("judged", [7, "7"])
def test_a_key_matches_in_any_spelling_wherever_it_stands(key, judged):
    run = {"q": {**{f"d{i}": 0.5 for i in range(30)}, key: 0.9, "z": 0.1}}
    assert rg.evaluate({"q": {judged: 1}}, run, "mrr")["mrr"] == 1
