import json
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest
from online_traffic import START, as_log, figures, requests
from scipy import stats

import rankgauge as rg
from rankgauge.base.ragged import chunks
from rankgauge.experiments.design import Design
from rankgauge.experiments.options import Experiment
from rankgauge.experiments.summary import summarise
from rankgauge.experiments.sums import _bits_from
from rankgauge.experiments.verdict import conclude
from rankgauge.inputs.keys import spilling
from rankgauge.statistics.horizons import Horizon
from rankgauge.statistics.ratios import Term, difference, ratio

SCORE = pl.when(pl.col("rank") > 0).then(1 / (pl.col("rank") + 1).log(2)).otherwise(0)


def codes(result):
    return {finding.code for finding in result.findings}


def pages(**clicks):
    """300 users in each variant, each with one request of five items and the given clicks."""
    rows = [
        (f"{variant}{user}", f"{variant}{user}", variant, at, at, at in kinds[user % len(kinds)])
        for variant, kinds in clicks.items()
        for user in range(300)
        for at in range(1, 6)
    ]
    return pl.DataFrame(
        rows, ["request", "user", "variant", "item", "position", "click"], orient="row"
    )


def test_the_interval_and_the_rank_test_match_direct_arithmetic():
    table = requests(0)
    users = table.group_by("variant", "user").agg(s=SCORE.sum(), n=pl.len())
    means, variances, each = [], [], []
    for name in "ab":
        s, n = users.filter(variant=name)["s", "n"].to_numpy().T
        means.append(s.sum() / n.sum())
        variances.append(len(s) / (len(s) - 1) * ((s - means[-1] * n) ** 2).sum() / n.sum() ** 2)
        each.append(np.round(s / n + 1e-10, 4))
    degrees = sum(variances) ** 2 / sum(
        v**2 / (len(x) - 1) for v, x in zip(variances, each, strict=True)
    )
    gap, error = means[1] - means[0], np.sqrt(sum(variances))
    result = rg.abtest(as_log(table), control="a")
    assert result.effects[0].interval == pytest.approx(stats.t.interval(0.95, degrees, gap, error))
    assert result.effects[0].p_value == pytest.approx(2 * stats.t.sf(abs(gap) / error, degrees))
    peer = stats.mannwhitneyu(each[1], each[0])
    assert [result.mann_whitney[0][key] for key in ("u", "p_value")] == pytest.approx(list(peer))
    assert result.sample_ratio["p_value"] == pytest.approx(
        stats.chisquare([*map(len, each)]).pvalue
    )

    low, high = (
        rg.abtest(as_log(table), horizon="sequential", planned_users=4000).effects[0].interval
    )
    v, tau = error**2, 8.2 * error**2 / 2
    assert (high - low) / 2 == pytest.approx(
        np.sqrt(v * (v + tau) / tau * np.log((v + tau) / v / 0.05**2))
    )


def test_equal_variants_are_called_different_one_time_in_twenty():
    design, alarms = Design(Experiment(horizon="fixed")), 0
    for seed in range(400):
        clicked = (pl.col("rank") > 0).cast(float)
        sums = requests(seed).with_columns(
            requests=1.0, ndcg=SCORE, reward=clicked, clicked=clicked
        )
        alarms += conclude(summarise(sums, design), design).effects[0].p_value < 0.05
    assert 0.025 <= alarms / 400 <= 0.075


def test_daily_looks_fool_the_fixed_test_and_not_the_sequence():
    table = requests(1, users=4000).with_columns(score=SCORE)
    day, user = (table["time"].to_numpy() - START) // 86400, table["user"].to_numpy()
    sums = np.zeros((28, 4000, 3))
    np.add.at(sums, (day, user), np.c_[np.zeros(len(day)), np.ones(len(day)), table["score"]])
    sums = sums.cumsum(axis=0)
    sums[..., 0] = sums[..., 1] > 0
    products = np.einsum("dui,duj->udij", sums, sums)
    side = np.tensordot(np.random.default_rng(0).integers(2, size=(1000, 4000)), products, 1)
    gap = difference(*(ratio(half, [Term(2, 1)]) for half in (side, products.sum(axis=0) - side)))
    fixed = Horizon(0.05).p_value(gap) < 0.05
    assert 0.035 < fixed[:, -1].mean() < 0.07
    assert fixed.any(axis=1).mean() > 0.12
    for planned in (400, 4000, 10_000):
        watched = Horizon(0.05, sums[..., 0].sum(axis=1) / planned).p_value(gap) < 0.05
        assert watched.any(axis=1).mean() <= 0.05


def test_replays_on_the_log_itself():
    log = as_log(requests(2, users=4000))
    assert 0.035 < rg.abtest(log, replays=2000).replay.false_positive_rate < 0.07
    watched = rg.abtest(log, horizon="sequential", replays=1000).replay
    assert watched.looks == 28
    assert watched.false_positive_rate <= 0.05


@pytest.mark.parametrize("horizon", ["fixed", "sequential"])
@pytest.mark.parametrize(("lift", "verdict"), [(0.5, "better"), (-0.5, "worse")])
def test_a_real_change_is_found(horizon, lift, verdict):
    assert rg.abtest(as_log(requests(3, 4000, (0, lift))), "a", horizon).verdict == verdict


def test_reward_against_ndcg_is_a_conflict_unless_reward_decides():
    fewer_clicks = pages(a=[{1, 3, 5}, {2, 3}], b=[{1}, {1}, {2}])
    assert rg.abtest(fewer_clicks).verdict == rg.abtest(fewer_clicks, "b").verdict == "conflict"
    by_reward = rg.abtest(fewer_clicks, primary="reward")
    assert (by_reward.verdict, by_reward.effects[0].metric) == ("worse", "reward")
    level = pages(a=[{1, 2}, ()], b=[{1}, ()])
    assert [rg.abtest(level, name).verdict for name in "ab"] == ["conflict", "inconclusive"]


def test_identical_users_are_certainty_only_in_numbers():
    log = pages(a=[()], b=[{1}])
    assert rg.abtest(log).verdict == "better"
    for few in (["a0", "b0"], ["a0", "a1", "b0", "b1"]):
        assert rg.abtest(log.filter(pl.col("user").is_in(few))).verdict == "inconclusive"


@pytest.mark.parametrize("horizon", ["fixed", "sequential"])
def test_an_unplanned_split_is_invalid(horizon):
    log = as_log(requests(4, 4000).filter((pl.col("variant") == "a") | (pl.col("user") % 2 == 0)))
    assert rg.abtest(log, horizon=horizon).verdict == "invalid"
    assert rg.abtest(log, horizon=horizon, split={"a": 2, "b": 1}).verdict != "invalid"


def test_three_variants_share_the_chance_of_a_false_alarm():
    log = as_log(requests(5, 3000, (0, 0, 0.8)))
    result, pair = rg.abtest(log), rg.abtest(log.filter(pl.col("variant") != "c"), alpha=0.025)
    assert result.verdicts == {"b": "inconclusive", "c": "better"}
    assert result.effects[0].interval == pytest.approx(pair.effects[0].interval)


def test_a_shift_of_device_is_not_a_change_in_quality():
    mobile = pl.col("user").str.slice(1).cast(int) % 10 < pl.when(variant="a").then(2).otherwise(8)
    log = pages(a=[{4}], b=[{4}]).with_columns(
        device=pl.when(mobile).then(pl.lit("mobile")).otherwise(pl.lit("desktop"))
    )
    result = rg.abtest(log, cutoffs={"mobile": 3, "desktop": 10})
    assert result.effects[0].difference == pytest.approx(0)
    assert [row.effect.value for row in result.segments] == pytest.approx([1 / np.log2(5), 0])


def test_grades_business_columns_and_what_is_reported():
    log = pages(a=[{1, 2}, ()], b=[{1}]).with_columns(
        purchase=pl.col("click") & (pl.col("item") == 2)
    )
    log = log.with_columns(Revenue=pl.when("purchase").then(8.0))
    result = rg.abtest(log, business="revenue")
    ndcg = (1 + 3 / np.log2(3)) / (3 + 1 / np.log2(3))
    expected = {"ndcg@10": ndcg / 2, "reward": 2, "click_share": 0.5, "revenue": 4}
    assert result.variants[0]["metrics"] == pytest.approx(expected)
    peer = np.corrcoef([ndcg, 0, 1, 1], [8, 0, 0, 0])[0, 1]
    assert result.associations[1]["correlation"] == pytest.approx(peer)
    assert "independent_requests" in codes(rg.abtest(log.drop("user")))
    assert rg.abtest(log.with_columns(pl.col("user").replace("b7", "a7"))).crossed_users == 1


def test_a_shuffled_file_beyond_the_memory_budget_gives_the_same(tmp_path, monkeypatch):
    log = as_log(requests(6, 1000))
    log.sample(fraction=1, shuffle=True, seed=0).write_parquet(path := tmp_path / "log.parquet")
    options = {"by": "device", "cutoffs": {"mobile": 3}, "replays": 50}
    whole = rg.abtest(log, **options)
    monkeypatch.setattr(spilling, "BUDGET", 150_000)
    for source in (path, pl.scan_parquet(path)):
        result = pickle.loads(pickle.dumps(rg.abtest(source, **options)))
        assert figures(result) == pytest.approx(figures(whole), abs=1e-9)
        assert result.replay == whole.replay


def test_the_open_bandit_click_rates(shared):
    folder = shared / "data/open-bandit-men"
    logs = [
        pl.read_csv(path).select("item_id", "position", "click", variant=pl.lit(arm))
        for arm in ("random", "bts")
        for path in folder.rglob("*.csv*")
        if arm in str(path.relative_to(folder)) and "item_context" not in path.name
    ]
    effect = rg.abtest(pl.concat(logs), "random", primary="reward").effects[0]
    assert effect.difference == pytest.approx((69 - 46) / 10_000)
    assert effect.p_value == pytest.approx(0.0315, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"control": "z"}, "'z'"),
        ({"split": {"a": 1, "c": 1}}, "'b' has users but no share"),
        ({"by": "country"}, "country"),
        ({"by": "user", "max_segments": 50}, "max_segments"),
        ({"metric": "map"}, "ndcg@K"),
        ({"horizon": "soon"}, "sequential"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(rg.InputError, match=words):
        rg.abtest(pages(a=[{1}], b=[{2}]), **options)


def test_the_command_equals_the_function(command, tmp_path):
    pages(a=[{2}, ()], b=[{1}]).write_csv(path := tmp_path / "log.csv")
    done = command("abtest", path, "--split", "a=1,b=1", "--json", "--html", tmp_path / "ab.html")
    assert json.loads(done.out) == rg.abtest(path, split={"a": 1, "b": 1}).to_dict()
    assert "b is better than a." in (tmp_path / "ab.html").read_text(encoding="utf-8")


def test_the_planner_gives_the_textbook_size():
    assert rg.sample_size(0.1, 1).users_per_variant == 1570
    assert rg.sample_size(0.1, 1, horizon="sequential").users > 1.8 * 3140


def test_assignment_is_stable_salted_and_weighted():
    program = "import rankgauge as rg; print(''.join(rg.assign(u, salt='x') for u in range(64)))"
    elsewhere = subprocess.check_output([sys.executable, "-c", program], text=True).strip()
    assert elsewhere == "".join(rg.assign(str(user), ["b", "a"], "x") for user in range(64))
    weights = {"a": 3, "b": 1, "c": 0}
    pairs = Counter(rg.assign(u << 22, weights, "x") + rg.assign(u << 22) for u in range(8000))
    counts = [pairs[pair] for pair in ("aa", "ab", "ba", "bb")]
    assert stats.chisquare(counts, [3000, 3000, 1000, 1000]).pvalue > 0.01


def test_the_flags_of_a_slice_are_unpacked_alone():
    flags = pl.Series(np.random.default_rng(0).random(1000) < 0.5)
    for low in (0, 3, 8, 501, 990):
        own = flags[low : low + 10]
        assert (_bits_from(own, np.arange(10)) & 1).tolist() == own.to_list()


def test_numbering_the_keys_adds_up_as_a_group_by_does(monkeypatch):
    log = as_log(requests(7, 500)).with_columns(pl.col("device").replace("mobile", None))
    log = log.filter(pl.col("position") <= pl.col("request") % 10 + 1)
    options = {"by": "device", "cutoffs": {"desktop": 3}, "replays": 50, "horizon": "sequential"}
    expected = rg.abtest(log, **options)
    monkeypatch.setattr("rankgauge.experiments.sums._WORTH_NUMBERING", 0)
    result = rg.abtest(log, **options)
    assert figures(result) == pytest.approx(figures(expected), abs=1e-9)
    assert (result.replay, "missing_segment" in codes(result)) == (expected.replay, True)


def test_interleaved_requests_are_refused():
    log = pages(a=[{1}]).with_columns(variant=pl.col("position") % 2)
    with pytest.raises(rg.InputError, match="several variants"):
        rg.abtest(log)


def test_a_small_variant_without_clicks_is_not_called_worse():
    log = pl.DataFrame({"user": range(1000), "variant": ["a"] * 950 + ["b"] * 50}).with_columns(
        request="user", item=1, position=1, click=pl.col("user") < 19
    )
    result = rg.abtest(log, split={"a": 95, "b": 5})
    error = np.sqrt(19 * 0.98 / 998 * (1 / 950 + 1 / 50))
    assert result.verdict == "inconclusive"
    assert result.effects[0].p_value == pytest.approx(2 * stats.t.sf(0.02 / error, 949))


@pytest.mark.parametrize("rate", [0.002, 0.01, 0.05, 0.3, 0.99])
@pytest.mark.parametrize("users", [400, 4000, 40_000, 400_000])
def test_an_uneven_split_keeps_the_chance_of_a_false_alarm(users, rate):
    random, sides = np.random.default_rng(0), []
    for share in (0.95, 0.05):
        step = round(users * share / 20)
        clicks = random.binomial(step, rate, (4000, 20)).cumsum(axis=1).astype(float)
        seen = np.broadcast_to(step * np.arange(1.0, 21), clicks.shape)
        moments = np.stack([seen, clicks, clicks, clicks], -1).reshape(4000, 20, 2, 2)
        sides.append(ratio(moments, [Term(1, 0)]))
    gap = difference(*sides)
    assert (Horizon(0.05).p_value(gap)[:, -1] < 0.05).mean() < 0.062
    watched = Horizon(0.05, np.arange(1, 21) / 20).p_value(gap) < 0.05
    assert watched.any(axis=1).mean() < 0.05


@pytest.mark.parametrize(
    "names",
    ["champion challenger", "prod new", "current candidate", "control_v1 bert", "bm25 Challenger",
     "A b", "0 1", "v1 v2", "group_a group_b", "old_baseline new_baseline", "off on"],
)  # fmt: skip
def test_the_control_is_known_by_its_name(names):
    control, other = names.split()
    result = rg.abtest(pages(**{control: [{1}], other: [{1}, ()]}))
    assert (result.control, result.verdict) == (control, "worse")


@pytest.mark.parametrize("names", ["bm25 bert-base", "old current", "x y", "v2 v3"])
def test_a_control_is_asked_for_rather_than_guessed(names):
    log = pages(**dict.fromkeys(names.split(), ({1}, ())))
    with pytest.raises(rg.InputError, match="--control"):
        rg.abtest(log)
    assert rg.abtest(log, names.split()[0]).verdict == "inconclusive"


def test_the_headline_names_a_harmful_variant():
    result = rg.abtest(pages(a=[{1}, ()], b=[{1}], c=[{1}, (), (), ()]))
    assert repr(result).startswith("Verdict: conflict. b is better than a. c is worse than a.")


def test_the_planner_follows_the_split():
    even, uneven = (rg.sample_size(0.01, 0.5, split=s).users for s in (None, "a=90,b=10"))
    assert uneven == pytest.approx(even / (4 * 0.9 * 0.1), abs=8)
    log = pages(a=[{1}, ()], b=[{1}])
    result = rg.abtest(log, split="a=90,b=10", detect=0.01)
    assert result.plan.users == rg.sample_size(0.01, result.deviation, split="a=9,b=1").users


def test_cutoffs_follow_the_first_by():
    log = pages(a=[{4}], b=[{4}]).with_columns(screen=pl.lit("small"), device=pl.lit("small"))
    result = rg.abtest(log.drop("device"), by="screen", cutoffs={"small": 3})
    assert (result.method["cutoff_by"], result.effects[0].value) == ("screen", 0)
    named = rg.abtest(log, by="screen", cutoffs={"small": 3}, cutoff_by="device")
    assert named.method["cutoff_by"] == "device"


@pytest.mark.parametrize("shape", ["positions", "row order", "events"])
def test_users_who_share_a_request_id_keep_their_own_requests(shape):
    log = pages(a=[{1}, ()], b=[{2}, {1, 3}, ()])
    if shape == "row order":
        log = log.drop("position").with_columns(item=pl.format("{}-{}", "user", "item"))
    elif shape == "events":
        kinds = {"impression": log, "click": log.filter("click")}
        log = pl.concat(r.with_columns(event=pl.lit(e)) for e, r in kinds.items()).drop("click")
    result = rg.abtest(log.with_columns(pl.col("request").str.slice(1).cast(int)))
    assert figures(result) == pytest.approx(figures(rg.abtest(log)))
    assert codes(result) - codes(rg.abtest(log)) == {"reused_requests"}


def test_the_command_takes_ubi_files(command, tmp_path):
    queries = [
        {"query_id": f"q{n}", "client_id": f"u{n}", "user_query": "tea",
         "query_attributes": {"variant": "ab"[n % 2]}, "query_response_hit_ids": ["x", "y"]}
        for n in range(4)
    ]  # fmt: skip
    click = {"action_name": "click", "query_id": "q1", "timestamp": "2024-01-01T00:00:00Z"}
    click["event_attributes"] = {"object": {"object_id": "x"}}
    for name, records in (("queries", queries), ("events", [click])):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    done = command("abtest", *tmp_path.glob("*.jsonl"), "--json")
    assert json.loads(done.out)["effects"][0]["difference"] == 0.5


@pytest.mark.parametrize("grades", ["click=1", "click=1,cart=2,purchase=3"])
def test_scoring_alike_requests_once_changes_nothing(grades, monkeypatch):
    random = np.random.default_rng(0)
    lengths = random.choice([1, 3, 6, 6, 6, 21, 22, 56, 57, 70], 600)
    size = lengths.sum()
    position = np.concatenate([np.arange(length) + 1 for length in lengths])
    log = pl.DataFrame({"request": np.repeat(range(600), lengths)}).with_columns(
        user=pl.col("request") // 3,
        variant=pl.col("request") // 3 % 2,
        item=pl.int_range(size),
        position=pl.Series(position) * (1 + (pl.col("request") % 9 == 0)),
        **{name: random.random(size) < 0.05 for name in ("click", "cart", "purchase")},
    )
    expected = rg.abtest(log, metric="ndcg@100", grades=grades)
    monkeypatch.setattr("rankgauge.experiments.sums._WORTH_NUMBERING", 0)
    monkeypatch.setattr("rankgauge.experiments.sums.chunks", lambda at, *_: chunks(at, 500))
    result = rg.abtest(log, metric="ndcg@100", grades=grades)
    assert figures(result) == pytest.approx(figures(expected), abs=1e-12)
