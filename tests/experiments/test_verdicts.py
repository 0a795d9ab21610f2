"""Guardrails, extreme ids, traffic outside the test, and metrics added by one declaration."""

import numpy as np
import polars as pl
import pytest
from online_traffic import as_log, as_samples, figures, requests
from scipy import stats

import rankgauge as rg
from rankgauge.experiments import design
from rankgauge.experiments.exclusions import count_activity, limits_for
from rankgauge.experiments.metrics import CLICKED, METRICS, REQUESTS, Metric, Total
from rankgauge.inputs.keys import spilling

IN_B = pl.col("variant") == "b"


def shop(seed=0, lifts=(0, 0.3), users=3000):
    """Requests of one item each, by users who make about three."""
    random = np.random.default_rng(seed)
    user = np.repeat(np.arange(1, users + 1), 1 + random.poisson(2, users))
    arm = user % len(lifts)
    click = random.random(len(user)) < 0.4 * (1 + np.array(lifts)[arm])
    return pl.DataFrame(
        {
            "request": np.arange(len(user)),
            "user": user.astype(str),
            "variant": pl.Series(list("abc")).gather(arm),
            "device": pl.Series(["tv", "pc", "pc", "pc", "pc"]).gather(user % 5),
            "time": 1_700_000_000 + random.integers(5 * 86400, size=len(user)),
            "item": 1,
            "position": 1,
            "click": click,
            "revenue": click * random.gamma(4, 5, len(user)),
            "latency": random.normal(100, 10, len(user)),
        }
    )


def with_ids(log, *ids):
    """``log`` and, for each id, its requests in the given variants, with the given click."""
    more = [
        log.sample(count, with_replacement=True, seed=0).with_columns(
            user=pl.lit(name), variant=pl.lit(variant), click=click, revenue=click * 500.0
        )
        for name, count, variants, click in ids
        for variant in variants
    ]
    return pl.concat([log, *more], how="vertical_relaxed").with_columns(request=pl.row_index())


def effect(result, metric):
    return next(effect for effect in result.effects if effect.metric == metric)


def times(column, factor, where=IN_B):
    return pl.col(column) * pl.when(where).then(factor).otherwise(1)


@pytest.mark.parametrize(
    "options", [{}, {"horizon": "sequential"}, {"average": "user"}, {"primary": "reward"}]
)
def test_lost_revenue_is_a_conflict_that_says_so(options):
    assert rg.abtest(shop(), business="revenue", **options).verdict == "better"
    result = rg.abtest(shop().with_columns(times("revenue", 0.4)), business="revenue", **options)
    assert result.verdict == "conflict"
    assert f"revenue fell by {-effect(result, 'revenue').lift:.1%}" in result["headline"]
    assert f"{result.effects[0].metric} rose by" in result.headline


def test_a_total_per_user_is_welchs_test_and_catches_users_who_leave():
    log = shop().filter(~IN_B | pl.col("user").is_first_distinct())
    result = rg.abtest(log, business="revenue")
    totals = log.group_by("variant", "user").agg(pl.sum("revenue"))
    peer = stats.ttest_ind(*(totals.filter(variant=v)["revenue"] for v in "ba"), equal_var=False)
    assert effect(result, "revenue_per_user").interval == pytest.approx(peer.confidence_interval())
    assert effect(result, "revenue").direction == 1
    assert result.verdict == rg.abtest(log).verdict == "conflict"


def test_latency_is_harmed_by_rising_and_not_by_more_visits():
    def verdict(log):
        return rg.abtest(log, business="latency", lower_is_better="latency").verdict

    assert verdict(shop().with_columns(times("latency", 1.1))) == "conflict"
    assert verdict(shop().with_columns(times("latency", 0.5))) == "better"
    again = shop().filter(IN_B).with_columns(pl.col("request") + 10**6)
    assert verdict(pl.concat([shop(), again])) == "better"
    with pytest.raises(rg.InputError, match="Did you mean 'latency'"):
        rg.abtest(shop(), business="latency", lower_is_better="latncy")


def test_fewer_requests_may_be_declared_a_gain():
    log = shop(lifts=(0, 0)).filter(~IN_B | pl.col("click") | pl.col("user").is_first_distinct())
    assert rg.abtest(log).verdict == "conflict"
    assert rg.abtest(log, lower_is_better="requests_per_user").verdict == "better"


def test_guardrails_share_one_chance_of_a_false_conflict():
    log, random, conflicts, nominal = shop(users=1000), np.random.default_rng(0), 0, 0
    names = [f"x{n}" for n in range(10)]
    for _ in range(40):
        noise = pl.DataFrame(random.normal(size=(len(log), 10)), names)
        result = rg.abtest(log.hstack(noise), business=names)
        conflicts += result.verdict == "conflict"
        nominal += any(effect.direction < 0 for effect in result.effects)
    assert conflicts <= 2 and nominal >= 6


def test_a_guardrail_that_one_order_drowns_is_not_passed_in_silence():
    assert rg.abtest(shop(), business="revenue").remarks() == []
    log = shop().with_columns(pl.col("revenue") + 1e6 * (pl.col("request") == 0))
    (remark,) = rg.abtest(log, business="revenue").remarks()
    assert "too noisy to rule out" in remark and "b's revenue_per_user" in remark


def test_a_harmed_segment_is_in_the_headline():
    on_tv = IN_B & (pl.col("device") == "tv")
    assert "harms" not in rg.abtest(shop(), by="device", business="revenue").headline
    fewer = shop().with_columns(click=pl.col("click") & ~(on_tv & (pl.col("request") % 2 == 0)))
    assert "b harms device=tv (ndcg@10 fell by" in rg.abtest(fewer, by="device").headline
    cheaper = shop().with_columns(times("revenue", 0.4, on_tv))
    result = rg.abtest(cheaper, by="device", business="revenue")
    assert result.headline.startswith("b is better than a. b harms device=tv (revenue fell by")


def test_one_variants_gain_hides_no_harm_of_another():
    log = shop(lifts=(0, 0.3, 0.3)).with_columns(times("revenue", 0.3, pl.col("variant") == "c"))
    result = rg.abtest(log, business="revenue")
    assert (result.verdict, result.verdicts) == ("conflict", {"b": "better", "c": "conflict"})
    assert result.headline.startswith("b is better than a. In c, ndcg@10 rose")


EXTREME = {
    "one robot": [("bot", 20_000, "b", False)],
    "robots that click, in the control": [(f"bot{n}", 100 * 2**n, "a", True) for n in range(6)],
    "many robots": [(f"bot{n}", 150, "ab"[n % 2], False) for n in range(25)],
    "shared ids": [("0", 3000, "ab", True), ("anonymous", 60, "ab", False)],
}


@pytest.mark.parametrize("ids", EXTREME.values(), ids=EXTREME)
@pytest.mark.parametrize("more", [{}, {"horizon": "sequential", "average": "user"}])
def test_extreme_ids_change_nothing_but_the_findings(ids, more):
    options = {"by": "device", "business": "revenue", "replays": 40, "detect": 0.01} | more
    clean, result = (rg.abtest(log, **options) for log in (shop(), with_ids(shop(), *ids)))
    assert figures(result) == pytest.approx(figures(clean))
    for key in ("verdict", "sample_ratio", "replay"):
        assert result[key] == clean[key]
    assert result.plan.users == clean.plan.users
    made = sum(count * len(variants) for _, count, variants, _ in ids)
    assert result.extreme_ids == {"ids": len(ids), "requests": made}
    assert "Set aside as robots or shared ids" in result.blocks()[1]


def test_requests_with_a_blank_user_are_set_aside():
    result = rg.abtest(with_ids(shop(), (None, 2000, "ab", True)).rename({"user": "user_id"}))
    assert figures(result) == pytest.approx(figures(rg.abtest(shop())))
    assert "4,000 rows" in result.cautions()[0]


def test_max_requests_replaces_the_limit():
    log = with_ids(shop(), ("clerk", 500, "b", True))
    assert [rg.abtest(log, max_requests=n).extreme_ids["ids"] for n in (499, 500)] == [1, 0]


def test_a_shared_id_is_found_among_people_who_are_as_busy():
    table = requests(0, 3000)
    shared = table.head(300).with_columns(pl.col("request") + 10**6, user=pl.lit(-1, pl.Int64))
    assert table["user"].value_counts()["count"].max() > 100
    result = rg.abtest(as_log(pl.concat([table, shared])))
    assert figures(result) == pytest.approx(figures(rg.abtest(as_log(table))))


@pytest.mark.parametrize("spread", [0.5, 1, 1.5, 2])
def test_lognormal_activity_is_not_extreme(spread):
    random, flagged = np.random.default_rng(0), 0
    for users in [300, 3000] * 50:
        made = np.ceil(random.lognormal(1, spread, users))
        activity = count_activity(pl.DataFrame({"user": range(users), "requests": made}))
        flagged += limits_for(activity, None).passed_by(activity)
    assert flagged <= 1


def test_a_stream_sets_aside_the_same_and_keeps_precision(tmp_path, monkeypatch):
    log = with_ids(shop(), *EXTREME["shared ids"]).with_columns(large=pl.col("latency") + 1e9)
    log.sample(fraction=1, shuffle=True, seed=0).write_parquet(path := tmp_path / "log.parquet")
    whole = rg.abtest(log, business="latency")
    monkeypatch.setattr(spilling, "BUDGET", 100_000)
    result = rg.abtest(pl.scan_parquet(path), business="large")
    assert result.findings == whole.findings
    assert effect(result, "large").interval == pytest.approx(
        effect(whole, "latency").interval, abs=1e-4
    )
    assert result.associations[1]["correlation"] == pytest.approx(
        whole.associations[1]["correlation"], abs=1e-6
    )


def test_an_amount_that_never_varies_harms_nothing():
    for amount in (0.1, 1e9 + 0.1, 0.0):
        result = rg.abtest(shop().with_columns(fee=amount), business="fee")
        assert effect(result, "fee").p_value > 0.99


@pytest.mark.parametrize("split", ["a=1,b=1", "a=1,b=1,off1=0"])
def test_traffic_outside_the_split_is_counted_and_nothing_more(split):
    outside = shop(1).with_columns(
        pl.col("request") + 10**6, variant=pl.format("off{}", pl.col("request") % 30)
    )
    result = rg.abtest(pl.concat([shop(), outside]), split=split)
    assert figures(result) == pytest.approx(figures(rg.abtest(shop())))
    users = outside.filter(variant="off0")["user"].n_unique()
    assert f"off0 ({users} users)" in result.cautions()[0]


@pytest.mark.parametrize("large", [False, True])
def test_requests_that_mix_variants_are_found_anywhere_in_the_log(large, monkeypatch):
    if large:
        monkeypatch.setattr("rankgauge.experiments.sums._WORTH_NUMBERING", 0)
    log = shop()

    def mixing(count):
        other = pl.col("variant").replace({"a": "b", "b": "a"})
        return pl.concat(
            [log, log.tail(count).with_columns(other, item=2, position=2, revenue=0)],
            how="vertical_relaxed",
        )

    result = rg.abtest(mixing(20))
    assert figures(result) == pytest.approx(figures(rg.abtest(log.head(-20))))
    assert "several variants: 20 requests" in result.findings[0].message
    with pytest.raises(rg.InputError, match="2,000 requests have rows of several variants"):
        rg.abtest(mixing(2000))


def test_one_declaration_adds_a_metric_everywhere(monkeypatch, tmp_path):
    bought = Total("bought", pl.col("purchase"), np.maximum)
    added = [Metric("conversion", bought, CLICKED), Metric("hit_rate", CLICKED, REQUESTS)]
    monkeypatch.setattr(design, "METRICS", [*METRICS, *added])
    table = requests(0, 300)
    result = rg.abtest(log := as_log(table), by="device")

    def conversion(rows):
        return rows["purchase"].sum() / rows["click"].sum()

    assert effect(result, "conversion").value == pytest.approx(conversion(log.filter(IN_B)))
    in_segment = {e["metric"]: e["value"] for e in result["segments"][0]["others"]}
    assert in_segment["conversion"] == pytest.approx(conversion(log.filter(IN_B, device="desktop")))
    rg.write_report(result, tmp_path / "ab.html")
    assert "conversion" in (tmp_path / "ab.html").read_text(encoding="utf-8")
    assert "conversion" not in repr(rg.abtest(log.drop("purchase")))
    with rg.Monitor() as monitor:
        monitor.add_samples(as_samples(table))
        live = effect(monitor.significance(), "hit_rate")
    assert live.difference == pytest.approx(effect(result, "click_share").difference)


@pytest.mark.parametrize(("click", "wrong"), [(False, "worse"), (True, "better")])
def test_a_verdict_that_rests_on_likely_robots_is_withheld(click, wrong, tmp_path, monkeypatch):
    log = with_ids(shop(lifts=(0, 0)), *((f"bot{n}", 30 + n, "b", click) for n in range(20)))
    assert rg.abtest(log, max_requests=100).verdict == wrong  # They are declared to be people.
    result = rg.abtest(log, by="device")
    assert (result.verdict, result.verdicts) == ("inconclusive", {"b": "inconclusive"})
    assert f"b is {wrong} with, and inconclusive without, 20 busy ids" in result.blocks()[1]
    assert "'bot19'" in result.blocks()[1]
    monkeypatch.setattr(spilling, "BUDGET", 50_000)
    log.write_parquet(path := tmp_path / "log.parquet")
    assert rg.abtest(path).cautions() == result.cautions()


def test_verdicts_that_do_not_rest_on_robots_stand():
    idle = [(f"bot{n}", 30 + n, "b", False) for n in range(20)]
    assert rg.abtest(with_ids(shop(lifts=(0, -0.3)), *idle)).verdict == "worse"
    # A variant in which nobody can click has busy idle users too, but not just a few.
    broken = shop(users=400)[np.arange(1000).repeat(30)].with_columns(
        request=pl.row_index(), click=~IN_B & (pl.row_index() % 2 == 0)
    )
    assert rg.abtest(broken).verdict == "worse"


def test_the_monitor_sets_a_robot_aside(tmp_path):
    table = requests(0, 500)
    robot = [{"user": "bot", "variant": "b", "ranking": ["x"]}] * 9000
    with rg.Monitor(path := tmp_path / "m.db") as monitor:
        monitor.add_samples(as_samples(table))
        clean = monitor.significance()
        monitor.add_samples(robot)
        assert figures(monitor.significance()) == pytest.approx(figures(clean))
    with rg.Monitor(path) as monitor:
        assert figures(monitor.status().test) == pytest.approx(figures(clean))
        assert monitor.status()["extreme_ids"] == {"ids": 1, "requests": 9000}
    with rg.Monitor(path, max_requests=10_000) as monitor:
        assert monitor.status().test.extreme_ids["ids"] == 0
