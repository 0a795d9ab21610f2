import numpy as np
import polars as pl
import pytest

import rankgauge as rg

# The relevant item stands at rank 1, 2, 4 and 5.
TRUTH = {q: ["x"] for q in "abcd"}
RUN = {q: [*range(rank - 1), "x"] for q, rank in zip("abcd", (1, 2, 4, 5), strict=True)}
QUERIES = pl.DataFrame(
    {"query": [*"dcba"], "Device": ["pc", "phone", "phone", "phone"], "frequency": [1, 2, 3, 4]}
)


def by_value(result, metric):
    return {s["value"]: (s["queries"], s["metrics"][metric]) for s in result.to_dict()["segments"]}


def test_segments_and_weights_by_hand():
    result = rg.evaluate(TRUTH, RUN, "mrr", queries=QUERIES, by="device")
    assert by_value(result, "mrr") == {"pc": (1, 0.2), "phone": (3, 1.75 / 3)}
    weighted = pytest.approx((4 + 3 / 2 + 2 / 4 + 1 / 5) / 10)
    assert rg.evaluate(TRUTH, RUN, "mrr", queries=QUERIES, weight="frequency")["mrr"] == weighted
    named = QUERIES.rename({"frequency": "weight"})
    assert rg.evaluate(TRUTH, RUN, "mrr", queries=named)["mrr"] == weighted
    assert rg.evaluate(TRUTH, RUN, "mrr", queries=named, weight="none")["mrr"] == result["mrr"]


def test_tiers_are_thirds_of_the_traffic():
    result = rg.evaluate(TRUTH, RUN, "mrr", queries=QUERIES, by="frequency")
    assert by_value(result, "mrr") == {"head": (1, 1), "torso": (1, 0.5), "tail": (2, 0.225)}


def test_each_query_can_have_its_own_cutoff():
    result = rg.evaluate(
        TRUTH, RUN, "mrr@k", queries=QUERIES.with_columns(k=pl.Series([5, 3, 3, 3]))
    )
    assert result.per_query["mrr@k"].to_list() == [1, 0.5, 0, 0.2]
    assert by_value(result, "mrr@k") == {3: (3, 0.5), 5: (1, 0.2)}


def test_a_shift_in_traffic_does_not_move_the_pooled_mean():
    options = {"by": "device", "cutoffs": {"phone": 3, "pc": 10}}
    more = [t | {f"d{i}": t["d"] for i in range(9)} for t in (TRUTH, RUN)]
    extra = pl.DataFrame({"query": [f"d{i}" for i in range(9)], "Device": "pc"})
    for tables, queries in (((TRUTH, RUN), QUERIES), (more, pl.concat([QUERIES[:, :2], extra]))):
        assert rg.evaluate(*tables, "mrr@k", queries=queries, **options)["mrr@k"] == pytest.approx(
            0.35
        )
        shares = {"phone": 3, "pc": 1}
        pooled = rg.evaluate(*tables, "mrr@k", queries=queries, segment_weights=shares, **options)
        assert pooled["mrr@k"] == pytest.approx(0.75 * 0.5 + 0.25 * 0.2)


def test_a_minimum_leaves_queries_out_and_says_so():
    result = rg.evaluate(TRUTH, RUN, "mrr", min_results=3)
    assert (result["mrr"], result.queries) == (0.225, 2)
    assert "2 queries" in result.findings[0].message
    with pytest.raises(rg.InputError, match="No query is left"):
        rg.evaluate(TRUTH, RUN, min_judgments=2)


def test_segments_may_come_from_the_run(tmp_path):
    run = pl.DataFrame({"query": [*"aabb"], "item": [*"xyyx"], "shop": ["uk", "uk", "de", "de"]})
    run.write_csv(path := tmp_path / "run.csv")
    for form in (run, path):
        result = rg.evaluate(TRUTH, form, "mrr", by="shop")
        assert by_value(result, "mrr") == {"de": (1, 0.5), "uk": (1, 1), None: (2, 0)}
    with pytest.raises(rg.InputError, match="query 'b' has two values of shop"):
        rg.evaluate(TRUTH, run.with_columns(shop=pl.Series([*"uuud"])), by="shop")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "country"}, "no column 'country'"),
        ({"metrics": "ndcg@k"}, "no column 'k'"),
        ({"queries": QUERIES[1:], "weight": "frequency"}, "frequency of query 'd' is missing"),
        ({"queries": QUERIES.with_columns(weight=-1)}, "is -1"),
        ({"queries": QUERIES.with_columns(k=0), "metrics": "ndcg@k"}, "k of query 'a' is 0"),
        ({"by": "device", "cutoffs": {"pc": 3}, "metrics": "ndcg@k"}, "no k for device 'phone'"),
        ({"by": "device", "cutoffs": {"pc": 3}}, "ndcg@k"),
        ({"by": "device", "segment_weights": {"pc": 1}}, "no share for device 'phone'"),
    ],
)
def test_bad_settings(options, words):
    with pytest.raises(rg.InputError, match=words):
        rg.evaluate(TRUTH, RUN, **{"queries": QUERIES} | options)


def test_a_weighted_interval_covers_the_truth():
    from rankgauge.statistics.means import estimate, pool

    draw = np.random.default_rng(0)
    weights = 1 / np.arange(1, 201) ** 0.7
    weighted = [estimate(draw.beta(2, 2, 200), weights).interval for _ in range(1500)]
    pooled = [
        pool([estimate(draw.beta(1, 3, 12)), estimate(draw.beta(3, 1, 90))], [1, 1]).interval
        for _ in range(1500)
    ]
    for intervals in (weighted, pooled):
        assert 0.925 < np.mean([low < 0.5 < high for low, high in intervals]) < 0.97


@pytest.mark.parametrize("degrees", [1, 1.5, 2, 7, 42, 999, 1e4, 1e8])
def test_t_quantiles_are_scipys(degrees):
    from scipy import stats

    from rankgauge.statistics.means import t_quantile

    for p in (0.025, 0.5, 0.8, 0.975, 0.9999):
        assert t_quantile(p, degrees) == pytest.approx(stats.t.ppf(p, degrees), rel=1e-9, abs=1e-12)


def test_cutoffs_ignore_letter_case():
    options = {"queries": QUERIES, "by": "device", "cutoffs": {"Phone": 3, "PC": 10}}
    assert rg.evaluate(TRUTH, RUN, "mrr@k", **options)["mrr@k"] == pytest.approx(0.35)


def test_no_common_item_leads_the_output():
    assert repr(rg.evaluate({"a": ["X"]}, RUN)).startswith("NO ITEM IN COMMON")
