import json
import math
import random

import polars as pl
import pytest

import rankgauge as rg

TRUTH = {"u": {"a": 3, "b": 2, "c": 1, "junk": 0}}
RUN = {"u": ["junk", "c", "new", "a", "b"]}
ITEMS = pl.DataFrame(
    {
        "item": ["a", "b", "c", "junk", "new", "newer"],
        "published": [
            "2026-01-01",
            "2026-01-11",
            "2026-01-21",
            "2026-01-21",
            "2026-01-21",
            "2026-01-25",
        ],
        "category": ["tea", "tea|jam", "jam", "pie", "jam", "tea"],
        "margin": [1, -5, 8, 10, 2, 2],
        "sponsored": [False, False, True, True, False, False],
        "new": [False, False, False, False, True, True],
        "prior": [None, None, None, None, 2.5, None],
    }
)
AGE = {"half_life": 10, "as_of": "2026-01-21"}


def measure(metrics="ndcg@5", **options):
    return rg.evaluate(TRUTH, RUN, metrics, items=ITEMS, **options)


def ndcg(gains, ranking=RUN["u"]):
    return pytest.approx(rg.ndcg(gains, ranking, 5))


def test_freshness_scales_the_gain_and_rebuilds_the_ideal():
    assert measure(**AGE)["ndcg@5"] == ndcg({"a": 3 / 4, "b": 2 / 2, "c": 1})
    assert measure(gain="exponential", **AGE)["ndcg@5"] == ndcg({"a": 7 / 4, "b": 3 / 2, "c": 1})
    assert measure(["ndcg@5", "map"], min_grade=2, **AGE)["map"] == (1 / 4 + 2 / 5) / 2


@pytest.mark.parametrize(
    ("options", "grade"),
    [
        ({"cold_start": 1.5}, 1.5),
        ({"cold_start": 1.5, "new_since": "2026-01-22"}, 0),
        ({"cold_start": "prior"}, 2.5),
        (
            {
                "cold_start": "similar",
                "vectors": {"new": [3, 4], "a": [1, 0], "c": [0, 2], "b": [-1, 0]},
            },
            (0.6 * 3 + 0.8) / 1.4,
        ),
    ],
)
def test_cold_start(options, grade):
    result, grades = measure(**options), TRUTH["u"] | {"new": grade}
    assert result["ndcg@5"] == ndcg(grades)
    ideal = rg.dcg(grades, sorted(grades, key=grades.get, reverse=True))
    assert result["ndcg@5[imputed]"] == pytest.approx(grade / 2 / ideal)
    assert f"{grade / 2 / rg.dcg(grades, RUN['u']):.1%}" in str(result.findings)


def test_imputed_items_join_the_ideal_only_from_the_top_k():
    both = measure(["ndcg@2", "ndcg@5"], cold_start=3)
    assert both["ndcg@2"] == measure("ndcg@2")["ndcg@2"]


def test_compared_runs_share_one_ideal():
    runs = {"old": {"u": ["a", "new"]}, "new": {"u": ["newer", "b"]}}
    found = rg.compare(TRUTH, runs, "ndcg@5", items=ITEMS, cold_start=2).to_dict()["comparisons"][0]
    grades = TRUTH["u"] | {"new": 2, "newer": 2}
    assert found["difference"] == pytest.approx(
        rg.ndcg(grades, ["newer", "b"], 5) - rg.ndcg(grades, ["a", "new"], 5)
    )


def test_affinity_supplied_and_learned():
    supplied = measure(affinity={"u": {"Tea": 0.2, "pie": 9}})
    assert supplied["ndcg@5"] == ndcg({"a": 3 * 0.2, "b": 2 * 0.6, "c": 1})
    learned = measure(history={"u": ["c", "new", "b"]})  # jam three times, tea once
    assert learned["ndcg@5"] == ndcg({"a": 3 * 0.5, "b": 2 * 0.75, "c": 1})
    stranger = measure(history={"other": ["c"]})
    assert (stranger["ndcg@5"], stranger.findings[0].code) == (ndcg(TRUTH["u"]), "no_affinity")


def test_affinity_labels_are_read_as_the_items_are():
    result = measure(affinity={"u": {" TEA ": 0.2, "tee": 9}})
    assert result["ndcg@5"] == measure(affinity={"u": {"tea": 0.2}})["ndcg@5"]
    assert [f.code for f in result.findings if "'tee'" in f.message] == ["unused_affinities"]


def test_a_blend_shows_each_objective_and_pays_only_relevant_items():
    result = measure(blend={"relevance": 2, "freshness": 1, "margin": 1}, **AGE)
    parts = {
        "relevance": {"a": 1, "b": 2 / 3, "c": 1 / 3},
        "freshness": {"a": 0.25, "b": 0.5, "c": 1},
        "margin": {"a": 0.1, "b": 0, "c": 0.8},
    }
    for name, gains in parts.items():
        assert result[f"ndcg@5[{name}]"] == ndcg(gains)
    assert result["ndcg@5"] == ndcg(
        {i: parts["relevance"][i] + sum(p[i] for p in parts.values()) for i in "abc"}
    )
    assert result.method["blend"] == {"relevance": 0.5, "freshness": 0.25, "margin": 0.25}


def test_a_year_is_a_date():
    items = pl.DataFrame({"item": [*"abc"], "published": [2024, 2025, 2026]})
    found = rg.evaluate(TRUTH, RUN, "ndcg@5", items=items, half_life=365, as_of=2026)["ndcg@5"]
    assert found == ndcg({"a": 3 * 0.5 ** (731 / 365), "b": 1, "c": 1})


def test_diversity_over_categories():
    # Ranked: c (jam) earns 1, a (tea) 1, b 0.5 + 0.5. Ideal: b 2, then 0.5 and 0.5.
    want = (1 / math.log2(3) + 1 / math.log2(5) + 1 / math.log2(6)) / (
        2 + 0.5 / math.log2(3) + 0.25
    )
    assert measure("alpha_ndcg@5")["alpha_ndcg@5"] == pytest.approx(want)
    assert not measure(blend={"diversity": 1}).findings
    blended = measure(blend={"relevance": 3, "diversity": 1})["ndcg@5"]
    assert blended == pytest.approx(0.75 * measure()["ndcg@5"] + 0.25 * want)


def test_sponsored_and_organic_are_lists_of_their_own():
    result = measure(sponsored=True)
    assert result["ndcg@5"] == ndcg(TRUTH["u"])
    assert result["ndcg@5[organic]"] == ndcg({"a": 3, "b": 2}, ["new", "a", "b"])
    assert result["ndcg@5[sponsored]"] == ndcg({"c": 1}, ["junk", "c"])


@pytest.mark.parametrize("seed", range(5))
def test_all_options_together_stay_in_the_unit_interval(seed):
    draw, items = random.Random(seed), ITEMS["item"].to_list()
    truth = {q: {i: draw.randint(-1, 3) for i in draw.sample(items, 3)} for q in range(30)}
    run = {q: {i: draw.randint(0, 3) for i in draw.sample(items, 4)} for q in range(2, 33)}
    options = {
        "cold_start": 3,
        "sponsored": True,
        "history": {q: draw.sample(items, 2) for q in range(20)},
    }
    options |= {"blend": {"relevance": 1, "margin": 1, "diversity": 1}, **AGE}
    values = rg.evaluate(truth, run, ["ndcg@2", "ndcg"], items=ITEMS, **options).per_query.drop(
        "query"
    )
    assert 0 <= min(values.min().row(0)) <= max(values.max().row(0)) <= 1


def test_from_a_toml_file(tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in {"truth.json": TRUTH, "run.json": RUN}.items():
        (tmp_path / name).write_text(json.dumps(table))
    ITEMS.write_csv("items.csv")
    (tmp_path / "goals.toml").write_text(
        'items = "items.csv"\nmetrics = ["ndcg@5"]\nhalf_life = 10\nas_of = 2026-01-21\n'
        "blend = { relevance = 1, margin = 1 }\n"
    )
    found = json.loads(
        command("evaluate", "truth.json", "run.json", "--config", "goals.toml", "--json").out
    )
    assert found["metrics"] == measure(blend={"relevance": 1, "margin": 1}, **AGE).metrics
    assert found["method"]["half_life"] == 10


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"half_life": 10}, "needs as_of"),
        ({"items": None, "cold_start": 1}, "needs items"),
        ({"blend": {"profit": 1}}, "no column 'profit'"),
        ({"items": ITEMS[1:], **AGE}, "no published for 1 relevant item, such as 'a'"),
        ({"items": ITEMS.with_columns(item=pl.lit("a")), **AGE}, "item 'a' twice"),
        (
            {"items": ITEMS.with_columns(item="x" + pl.col("item")), "sponsored": True},
            "none of the",
        ),
        ({"items": None, "metrics": "alpha_ndcg@5"}, "subtopics"),
        ({"affinity": {"u": {"tae": 1}}}, "such as 'tae'"),
        ({"cold_start": "similar", "vectors": {"x": [1]}}, "match no item"),
        ({"metrics": "map", **AGE}, "change gains"),
    ],
)
def test_bad_settings(options, words):
    with pytest.raises(rg.InputError, match=words):
        rg.evaluate(TRUTH, RUN, **{"items": ITEMS} | options)
