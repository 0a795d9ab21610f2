import json
import math
import subprocess
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest
from click_worlds import CURVES, World, error

import rankgauge as rg
from rankgauge.clicks import models, pbm
from rankgauge.clicks.traffic import Traffic, open_clicks
from rankgauge.inputs.options import Reading

ROOT = CURVES["1/sqrt(rank)"]


def codes(result):
    return {finding.code for finding in result.findings}


def drawn_counts(world, searches, curve):
    """The counts of a two-ranker log, drawn directly, so that a million searches cost little."""
    frames = []
    for ranking in (world.ranker(), world.ranker()):
        shown = world.random.multinomial(searches // 2, world.traffic).repeat(10)
        chance = np.take_along_axis(world.liked, ranking, 1) * curve
        clicks = world.random.binomial(shown, chance.ravel())
        frames.append(world.run(ranking).with_columns(shown=1.0 * shown, clicks=1.0 * clicks))
    keys = ["query", "item", "position"]
    return pl.concat(frames).rename({"rank": "position"}).group_by(keys).sum().sort(keys)


@pytest.mark.parametrize("name", CURVES)
def test_a_million_searches_give_the_curve_within_two_percent(name):
    curve = pbm.fit(drawn_counts(World(), 10**6, CURVES[name]), ["query", "item"])
    assert error(curve.propensity, CURVES[name]) < 0.02
    assert curve.steps < 20


def test_rare_queries_do_not_flatten_the_curve():
    curve = pbm.fit(drawn_counts(World(50_000, zipf=0), 300_000, ROOT), ["query", "item"])
    assert error(curve.propensity, ROOT) < 0.03


@pytest.mark.parametrize(("queries", "searches"), [(50, 50_000), (2000, 10_000)])
def test_intervals_cover_the_truth(queries, searches):
    covered = []
    for seed in range(60):
        counts = drawn_counts(World(queries, seed=seed), searches, ROOT)
        low, high = pbm.fit(counts, ["query", "item"]).intervals[1:].T
        covered += [*((low <= ROOT[1:]) & (ROOT[1:] <= high))]
    assert 0.92 < np.mean(covered) < 0.995


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("requests", [150, 600])
@pytest.mark.parametrize(
    ("liked", "truth"),
    [
        ([0.9, 0.5, 0.1], [1, 0.5, 0.33]),
        ([0.9, 0.6, 0.6], [1, 1, 1]),
        ([1, 0.6, 0.6], [1, 0.7, 0.6]),
    ],
)
def test_small_random_logs_with_a_strong_item_converge(requests, liked, truth):
    random, covered = np.random.default_rng(0), []
    item, place = np.indices((3, 3)).reshape(2, -1)
    for _ in range(30):
        shown = random.multinomial(requests, [1 / 3] * 3, 3).ravel()
        clicks = random.binomial(shown, np.outer(liked, truth).ravel())
        counts = {"item": item, "position": place + 1, "shown": 1.0 * shown, "clicks": 1.0 * clicks}
        curve = pbm.fit(pl.DataFrame(counts), ["item"])
        assert curve.steps < 20 and curve.propensity == pytest.approx(truth, abs=0.3)
        low, high = curve.intervals[1:].T
        covered += [*((low <= truth[1:]) & (truth[1:] <= high))]
    assert np.mean(covered) >= 0.9


def test_the_fit_is_where_plain_em_ends():
    counts = drawn_counts(World(30, zipf=0, seed=3), 10**6, ROOT)
    pair = (counts["query"] * 10 + counts["item"]).to_numpy()
    place, shown, clicks = (counts[name].to_numpy() for name in ("position", "shown", "clicks"))
    place, seen, liked = place - 1, np.full(10, 0.9), np.full(300, 0.2)
    for _ in range(15_000):
        e, a = seen[place], liked[pair]
        misses = (shown - clicks) / (1 - e * a)
        seen = np.bincount(place, clicks + misses * e * (1 - a)) / np.bincount(place, shown)
        liked = np.bincount(pair, clicks + misses * a * (1 - e)) / np.bincount(pair, shown)
    assert pbm.fit(counts, ["query", "item"]).propensity == pytest.approx(seen / seen[0], rel=1e-4)


def test_a_fixed_ranking_is_refused_with_advice():
    world = World(50)
    log = world.log(5000, ROOT, [world.ranker()])
    with pytest.raises(rg.InputError, match=r"cannot identify position bias.*rankgauge\.swap"):
        rg.position_bias(log)
    assert "assumed_cascade" in codes(rg.position_bias(log, model="sdbn"))


def test_positions_that_nothing_links_are_refused_or_cut():
    world = World(50)
    ranking = world.ranker()
    log = world.log(20_000, ROOT, [ranking, ranking[:, [1, 0, 3, 2, 4, 5, 6, 7, 8, 9]]])
    with pytest.raises(rg.InputError, match=r"link position 3.*--depth 2"):
        rg.position_bias(log)
    result = rg.position_bias(log, depth=2)
    assert result.propensity == pytest.approx(ROOT[:2], rel=0.05)
    assert "below_depth" in codes(result)


def test_a_position_that_is_never_logged_has_no_estimate():
    log = World(50).log(20_000, ROOT).filter(pl.col("position") != 3)
    propensity = rg.position_bias(log).to_dict()["propensity"]
    assert propensity[2] is None and propensity[3] == pytest.approx(ROOT[3], rel=0.1)


def test_swaps_need_no_repeated_query():
    world = World(100)
    log = world.log(60_000, ROOT, [world.ranker()], swaps=0.5).drop("query")
    assert error(rg.position_bias(log, model="swaps").propensity, ROOT) < 0.04
    with pytest.raises(rg.InputError, match="original_position"):
        rg.position_bias(log.drop("original_position"), model="swaps")


@pytest.mark.parametrize("cascade", [False, True])
def test_held_out_likelihood_finds_how_users_behave(cascade):
    result = rg.position_bias(World(30).log(20_000, 1 if cascade else ROOT, cascade=cascade))
    fits = result.log_likelihood
    assert (fits["sdbn"] > fits["pbm"]) == cascade == ("better_model" in codes(result))


def test_the_cascade_by_hand():
    pages = [(1, 0, 1), (1, 0, 0), (0, 0, 0), (0, 1, 0)]
    rows = [(r, "q", at, at + 1, c) for r, page in enumerate(pages) for at, c in enumerate(page)]
    log = pl.DataFrame(rows, ["request", "query", "item", "position", "click"], orient="row")
    assert rg.position_bias(log, model="sdbn").propensity == [1, 3 / 4, 2 / 4]

    traffic = Traffic.of(open_clicks(log, Reading()), "query")
    page = log[3:6].with_columns(
        last=pl.col("click") == 1, click=pl.col("click") == 1, request_hash=0
    )
    page = page.with_columns(examined=pl.col("position") == 1, cell="item")
    liked = [(clicks + 2 * 5 / 11) / (reached + 2) for clicks, reached in [(2, 4), (1, 3), (1, 2)]]
    pleased = (1 + 2 * 4 / 6) / (2 + 2)
    chance = liked[0] * (pleased + (1 - pleased) * (1 - liked[1]) * (1 - liked[2]))
    tested = Traffic(traffic.pair, traffic.counts, {}, page, traffic.asked)
    assert models.log_likelihood("sdbn", tested, None) == pytest.approx(math.log(chance) / 3)


def test_the_swap_is_fair_and_seeded_by_request():
    swaps = [rg.swap("abcdefg", request, rate=0.3, depth=4) for request in range(6000)]
    for items, original in swaps:
        assert items == ["abcdefg"[position - 1] for position in original]
    tops = Counter(original[0] for _, original in swaps)
    shares = [tops[position] / 6000 for position in range(1, 6)]
    assert shares == pytest.approx([0.7, 0.1, 0.1, 0.1, 0], abs=0.015)
    call = "rg.swap('abcdefg', str(n), rate=0.3, depth=4)"
    code = f"import rankgauge as rg; print([{call} for n in range(50)])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{swaps[:50]}\n"
    assert rg.swap([], 1, rate=1) == ([], [])
    for request, how in [(None, {}), (1, {"rate": 10})]:
        with pytest.raises(rg.InputError):
            rg.swap("ab", request, **how)


def test_the_command_on_the_yandex_log(shared, command, tmp_path):
    folder = shared / "data/yandex-clicks"
    done = command("bias", folder / "impressions.csv.gz", "--json", "--html", tmp_path / "b.html")
    result, expected = json.loads(done.out), json.loads((folder / "expected.json").read_text())
    assert result["clicks"] == expected["clicks_by_position"]
    assert result["propensity"][0] == 1 and 0 < result["propensity"][9] < result["propensity"][1]
    assert "Examination by position" in (tmp_path / "b.html").read_text(encoding="utf-8")


def test_rows_without_requests(shared):
    result = rg.position_bias(shared / "data/open-bandit-men/random.csv.gz")
    assert sum(result.clicks) == 46
    assert {"no_request_column", "per_item"} <= codes(result)
