import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from online_traffic import START, as_log, as_samples, figures, requests

import rankgauge as rg
from rankgauge.monitor import folding

PLAIN = {"user": "u", "variant": "a", "ranking": ["x", "y"], "clicks": ["y"]}


@pytest.mark.parametrize("options", [{}, {"cutoffs": {"mobile": 3}}, {"average": "user"}])
def test_agrees_with_abtest_through_resends_and_late_actions(options, monkeypatch, database):
    monkeypatch.setattr(folding, "FOLD_SAMPLES", 2000)
    stray = pl.when(pl.col("request") % 97 == 0).then(pl.lit("a")).otherwise("variant")
    table = requests(0, 500, (0, 0.3, 0)).with_columns(variant=stray)
    whole = as_samples(table)
    shown = [sample | {"clicks": [], "actions": None} for sample in whole]
    late = [sample | {"ranking": [], "segments": None} for sample in whole]
    stream = np.random.default_rng(0).permutation([*shown, *late, *whole[:500]])
    with rg.Monitor(database, **options) as monitor:
        for batch in np.array_split(stream, 12):
            monitor.add_samples(batch)
        expected = rg.abtest(as_log(table), "a", "sequential", by="device", **options)
        assert figures(monitor.significance("a")) == pytest.approx(figures(expected), abs=1e-9)
        assert monitor.significance("a", "c").verdict == expected.verdicts["c"]
        assert (monitor.status().samples, monitor.status().health["unshown"]) == (len(table), 0)


def test_threads_and_two_monitors_share_one_file(tmp_path):
    with rg.Monitor(tmp_path / "m.db") as one, rg.Monitor(tmp_path / "m.db") as two:

        def add(number):
            (one, two)[number % 2].add_sample(**PLAIN, request=number // 2)
            return number % 50 or two.status()

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(add, range(300)))
        assert one.status().samples == two.status().samples == 150
        assert one.status().to_dict() == two.status().to_dict()


@pytest.mark.parametrize(
    "bad",
    [
        {"user": ["u"]},
        {"variant": ["a"]},
        {"variant": "third"},
        {"ranking": "xy"},
        {"ranking": ["x", None]},
        {"clicks": "y"},
        {"clicks": 0},
        {"click": ["y"]},
        {"actions": {"purchse": ["y"]}},
        {"actions": ["y"]},
        {"segments": {"device": {"a": 1}}},
        {"segments": {"device": "x" * 500}},
        {"business": {"revenue": "much"}},
        {"business": {"revenue": float("inf")}},
        {"business": {"revenue": 10**400}},
        {"business": [3]},
        {"experiment": ["x"]},
        {"time": "soon"},
        {"time": float("nan")},
        {"time": 10**400},
        {"time": pd.NaT},
        {"time": np.array([1, 2])},
        {"clicks": [pd.NA]},
        {"time": "9999-12-31T23:59:59-10:00"},
        {"time": "0001-01-01T00:00:00+10:00"},
        {"time": "9999/12/31 23:59:59 -10:00"},
    ],
)
def test_a_bad_row_is_named_and_its_batch_leaves_no_trace(bad):
    with rg.Monitor(max_variants=2) as monitor:
        with pytest.raises(rg.InputError, match="row 2"):
            monitor.add_samples([PLAIN, PLAIN | {"variant": "b"}, PLAIN | bad, {"usr": 1}])
        monitor.add_samples([PLAIN | {"variant": "c"}, PLAIN])
        assert [(v["variant"], v["requests"]) for v in monitor.status()["variants"]] == [
            ("a", 1),
            ("c", 1),
        ]


def test_odd_ids_and_repeats():
    with rg.Monitor() as monitor:
        monitor.add_sample(7, "a", ["a\tb\n", "\ud800", 7, 7], ["7", "7", "gone"], request=1)
        monitor.add_sample("7", "a", [], ["7"], request="1")
        status = monitor.status()
    assert status["variants"][0]["metrics"] == {"ndcg@10": 0.5, "reward": 1, "click_share": 1}
    assert [status.health[name] for name in ("repeats", "conflicts", "unshown")] == [1, 0, 1]


def test_windows_follow_event_time_and_ignore_the_future():
    with rg.Monitor(window="3h", grace="1h") as monitor:
        for hours in (0, 5, 1e6, 4.5, 3.5, 6):
            monitor.add_sample(**PLAIN, time=START + hours * 3600)
        status = monitor.status()
    assert (status.samples, status.health["late"], status.health["future"]) == (6, 1, 1)
    assert (status.window[0]["requests"], len(status.trend)) == (3, 4)


def test_a_double_click_counts_once_with_or_without_other_actions():
    with rg.Monitor() as monitor:
        monitor.add_sample("u", "a", ["x", "y", "z"], ["z", "x", "z"], "r")
        monitor.add_sample("u", "a", ["x", "y", "z"], ["x"], "r")
        monitor.add_sample("v", "b", ["x", "y", "z"], ["z", "x", "z"], actions={})
        for row in monitor.status()["variants"]:
            expected = {"ndcg@10": 1.5 / (1 + 1 / np.log2(3)), "reward": 2, "click_share": 1}
            assert row["metrics"] == pytest.approx(expected)


def found_in(result):
    return {finding.code for finding in result.findings}


def crowd(*variants, users=2000):
    return [PLAIN | {"user": f"{v}{n}", "variant": v} for v in variants for n in range(users)]


@pytest.mark.parametrize("stray", ["B", "A", "0", "control"])
def test_a_stray_variant_is_set_aside(stray, tmp_path):
    with rg.Monitor(tmp_path / "m.db") as monitor:
        monitor.add_samples(crowd("a", "b"))
        before = monitor.status().test
        monitor.add_sample("qa", stray, ["x"])
        after = monitor.status().test
        assert (after.control, after.verdict, after.effects) == (
            "a",
            before.verdict,
            before.effects,
        )
        assert found_in(after) == {"unplanned_variants"}
        monitor.add_samples(crowd(stray, users=200))
        assert monitor.status().verdict == "invalid"
    with rg.Monitor(tmp_path / "m.db", split="a=50,b=50") as monitor:
        status = monitor.status()
        assert (status.test.effects, found_in(status)) == (before.effects, {"unplanned_variants"})
        assert [row["variant"] for row in status.window] == ["a", "b"]
        monitor.add_sample("qa2", stray, ["x"])
        assert monitor.status().test.effects == before.effects
        assert f"{stray} (202 users)" in monitor.status().test.cautions()[0]


def test_a_guessed_or_absent_control_is_said_under_the_verdict():
    with rg.Monitor() as guessing, rg.Monitor(control="Bert") as lacking:
        for monitor, words in ((guessing, "'bert' was taken"), (lacking, "no sample of 'Bert'")):
            monitor.add_samples(crowd("bm25", "bert", users=3))
            assert words in monitor.status().test.blocks()[1]


def test_the_order_of_arrival_does_not_matter():
    request = {"user": "u", "variant": "a", "request": "r", "ranking": [], "time": START + 4000}
    shown = request | {"ranking": ["x", "y"], "segments": {"device": "tv"}, "time": START + 3000}
    samples = [
        shown,
        request | {"actions": {"purchase": ["y"]}},
        request | {"ranking": ["x", "y"], "clicks": ["x"]},
        request | {"request": "lost", "actions": {"purchase": ["y"]}},
    ]
    rival = PLAIN | {
        "variant": "b",
        "user": "v",
        "segments": {"device": "tv"},
        "time": START + 3000,
    }
    ndcg = (1 + 3 / np.log2(3)) / (3 + 1 / np.log2(3))
    for order in permutations(samples):
        with rg.Monitor() as monitor:
            for sample in (rival, *order):
                monitor.add_samples([sample])
                status = monitor.status()
        assert (status.samples, status.health["orphans"], status.health["late"]) == (2, 1, 0)
        assert [row.effect.control_value for row in status.test.segments] == pytest.approx([ndcg])
        assert status.test.variants[0]["requests"] == 1
        points = [(p["start"][11:13], p["ndcg"]) for p in status.trend if p["variant"] == "a"]
        assert points == [("00", pytest.approx(ndcg))]


def test_actions_under_other_users_join_their_impression_as_in_abtest():
    action = {"request": 1, "user": "guest", "variant": "a", "ranking": []}
    samples = [
        PLAIN | {"request": 1, "clicks": []},
        action | {"variant": "b", "segments": {"device": "tv"}, "actions": {"cart": ["y"]}},
        action | {"user": "u", "clicks": ["x"]},
    ]
    events = [("u", "a", "x", 1, "impression"), ("u", "a", "y", 2, "impression")]
    events += [("guest", "b", "y", None, "cart"), ("u", "a", "x", None, "click")]
    log = pl.DataFrame(events, ["user", "variant", "item", "position", "event"], orient="row")
    expected = rg.abtest(log.with_columns(request=1), split={"a": 1, "b": 1}).variants[0]
    assert expected["metrics"]["ndcg@10"] == pytest.approx(rg.ndcg({"x": 1, "y": 2}, ["x", "y"]))
    for order in permutations(samples):
        with rg.Monitor() as monitor:
            monitor.add_samples(order)
            status = monitor.status()
        assert (status.samples, status.health["conflicts"], status.health["orphans"]) == (1, 0, 0)
        (found,) = status["variants"]
        assert (found["variant"], found["metrics"]) == ("a", pytest.approx(expected["metrics"]))


def test_a_longer_grace_does_not_reopen_a_period(tmp_path):
    with rg.Monitor(tmp_path / "m.db") as monitor:
        monitor.add_sample("u", "a", ["x"], ["x"], time=START)
        monitor.add_sample("u", "a", ["x"], time=START + 3 * 3600)
        monitor.add_sample("u", "a", ["x"], request="late", time=START)
        monitor.status()
    with rg.Monitor(tmp_path / "m.db", grace="6h") as monitor:
        monitor.add_sample("u", "a", [], ["x"], "late")
        assert monitor.status().trend[0]["ndcg"] == 1


def test_an_orphan_does_not_move_the_clock():
    with rg.Monitor() as monitor:
        monitor.add_sample("u", "a", ["x"], time=START)
        monitor.add_sample("v", "a", [], ["x"], "orphan")
        monitor.add_sample("u", "a", ["x"], time=START + 5)
        assert monitor.status().health["late"] == 0


def test_an_action_later_than_the_grace_is_reported():
    with rg.Monitor() as monitor:
        monitor.add_sample("u", "a", ["x"], request="r", time=START)
        monitor.add_sample("v", "a", ["x"], time=START + 3 * 3600)
        for _ in range(2):
            monitor.add_sample("u", "a", [], ["x"], "r", time=START + 3 * 3600)
        status = monitor.status()
    assert (status.health["late"], status["variants"][0]["metrics"]["ndcg@10"]) == (1, 0.5)
    assert "late_samples" in found_in(status)


def test_messages_and_invisible_differences():
    with rg.Monitor() as monitor:
        with pytest.raises(rg.InputError, match=r"the user is missing\. Give text or a number\.$"):
            monitor.add_samples([{"variant": "a", "ranking": ["x"]}])
        with pytest.raises(rg.InputError, match=r"no field 'query'\. The fields are"):
            monitor.add_samples([PLAIN | {"query": "tea"}])
        for variant, city in (("a", "New\xa0York"), ("b", "New York ")):
            monitor.add_sample(variant, variant, ["x"], segments={"city": city})
        assert [(s.value, s.users) for s in monitor.status().test.segments] == [("New York", 2)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork_abtest_works_and_a_monitor_refuses(tmp_path):
    as_log(requests(0, 50)).write_csv(tmp_path / "log.csv")
    program = """
import os, signal, rankgauge as rg
monitor, expected = rg.Monitor(), rg.abtest("log.csv").to_dict()
if not os.fork():
    signal.alarm(50)
    print(rg.abtest("log.csv").effects[0].metric == expected["effects"][0]["metric"])
    for call in (monitor.status, rg.Monitor):
        try:
            call()
        except rg.InputError as error:
            print("spawn" in str(error))
else:
    os.wait()
"""
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert said.split() == ["True"] * 3


def test_a_batch_counts_as_its_samples_would_one_by_one():
    """One odd sample takes a whole batch off the quick path, which must change nothing."""
    random = np.random.default_rng(0)
    odd = ["a\tb", "a\x1fb", "\0", "é", "商品", " ", 7, 7.0, True, "7", "true", "q\ud83d"]

    def sample(pool):
        ranking = [pool[i] for i in random.integers(len(pool), size=random.integers(4))]
        ids = {name: pool[random.integers(len(pool))] for name in ("user", "request")}
        return ids | {"variant": "a", "ranking": ranking, "clicks": ranking[-1:], "time": START}

    with rg.Monitor() as whole, rg.Monitor() as singly:
        for pool in (list("xyz"), [1, 2, 3], *(["x", "y", value] for value in odd), odd):
            whole.add_samples(batch := [sample(pool) for _ in range(10)])
            for own in batch:
                singly.add_samples([own | {"ranking": tuple(own["ranking"]), "actions": {}}])
        (ours,), (theirs,) = whole.status()["variants"], singly.status()["variants"]
    assert ours == theirs | {"metrics": pytest.approx(theirs["metrics"])}


def test_true_is_not_taken_for_one():
    with rg.Monitor() as monitor:
        monitor.add_samples(PLAIN | {"variant": own} for own in (1, True, "1", 1.0, "true"))
        rows = monitor.status()["variants"]
    assert [(row["variant"], row["requests"]) for row in rows] == [("1", 3), ("true", 2)]


def test_request_counters_robots_guardrails_and_outside_traffic_agree_with_abtest(database):
    table = requests(1, 600, (0, 0.3, 0))
    robot = table.head(3000).with_columns(user=pl.lit(-1, pl.Int64), variant=pl.lit("b"))
    # This one is busy outside the experiment only, and so is no robot within it.
    visitor = robot.with_columns(user=pl.lit(7, pl.Int64), variant=pl.lit("c"))
    table = pl.concat([table, robot, visitor]).with_columns(
        request=pl.int_range(pl.len()).over("user"),
        variant=pl.when(pl.col("user") % 50 != 3).then("variant"),
        latency=1e6 + pl.col("time") % 40 + 30 * (pl.col("variant") == "b"),
    )
    bought = (pl.col("rank") > 0) & (pl.col("request") % 5 == 0)
    table = table.with_columns(revenue=bought * (pl.col("time") % 90 + 0.5))
    stream = []
    for sample, row in zip(as_samples(table), table.iter_rows(named=True), strict=True):
        stream.append(sample | {"actions": None, "business": {"latency": row["latency"]}})
        if row["revenue"]:
            stream += [sample | {"ranking": [], "business": {"revenue": row["revenue"]}}] * 2
    log = as_log(table).with_columns(pl.col("latency", "revenue") * (pl.col("position") == 1))
    options = {"split": "a=1,b=1", "lower_is_better": "latency", "max_requests": 2000}
    expected = rg.abtest(
        log, horizon="sequential", by="device", business="latency,revenue", **options
    )
    with rg.Monitor(database, **options) as monitor:
        for batch in np.array_split(np.random.default_rng(0).permutation(stream), 8):
            monitor.add_samples(batch)
            status = monitor.status()
    assert figures(status.test) == pytest.approx(figures(expected), rel=1e-7, abs=1e-9)
    assert (status.verdict, status.test.extreme_ids) == ("conflict", {"ids": 1, "requests": 3000})
    assert (status.test.headline, status.test.cautions()[0]) == (
        expected.headline,
        expected.cautions()[0],
    )
    assert (status.samples, status.health["orphans"]) == (len(table), 0)
    assert status.health["unassigned"] == table["variant"].null_count() > 0


def test_an_action_under_another_user_counts_only_while_its_id_has_one_user():
    shown = PLAIN | {"request": 1, "clicks": []}
    samples = [shown, shown | {"user": "v"}, shown | {"user": "w", "ranking": [], "clicks": ["x"]}]
    samples.append(samples[2] | {"user": "v", "clicks": ["y"]})
    for order in permutations(samples):
        with rg.Monitor() as monitor:
            for sample in order:
                monitor.add_samples([sample])
                status = monitor.status()
        assert (status.samples, status.health["orphans"]) == (2, 1)
        assert status["variants"][0]["metrics"]["ndcg@10"] == pytest.approx(0.5 / np.log2(3))


def test_a_request_shown_in_two_variants_is_set_aside_as_in_abtest():
    with rg.Monitor() as monitor:
        for variant in "aba":
            monitor.add_sample("u", variant, ["x"], ["x"], request=1)
            monitor.add_sample("v", "a", ["x"], request=2)
            status = monitor.status()
    assert (status.health["conflicts"], status["variants"][0]["metrics"]["reward"]) == (1, 0)


def test_amounts_add_up_once_in_any_order():
    shown = PLAIN | {"request": 1, "business": {"latency": 80, "revenue": 0}}
    first = shown | {"ranking": [], "actions": {"purchase": ["y"]}, "business": {"revenue": 30}}
    second = first | {"actions": {"purchase": ["x"]}}
    restated = first | {"ranking": ["x", "y"], "business": {"latency": 80, "revenue": 30}}
    for order in permutations([shown, first, second, restated]):
        with rg.Monitor() as monitor:
            monitor.add_samples([*order, first])
            metrics = monitor.status()["variants"][0]["metrics"]
        assert (metrics["latency"], metrics["revenue"]) == (80, 60)


def test_an_amount_can_begin_later_and_become_a_cost():
    with rg.Monitor() as monitor:
        monitor.add_samples(crowd("a", "b", users=200))
        monitor.status()
        for variant, cost in (("a", 2), ("b", 6)):
            monitor.add_samples(
                own | {"business": {"cost": cost}} for own in crowd(variant, users=200)
            )
        assert [row["metrics"]["cost"] for row in monitor.status()["variants"]] == [1, 3]
        monitor.configure(None, lower_is_better="cost,latancy")
        assert monitor.status().verdict == "conflict"
        assert "unseen_amounts" in found_in(monitor.status())
        with pytest.raises(rg.InputError, match="latancy"):
            monitor.configure(None, business="cost")


def test_the_control_stays_once_a_verdict_has_been_shown(tmp_path):
    with rg.Monitor(path := tmp_path / "m.db") as monitor:
        monitor.add_samples(crowd("b", "c", users=50))
        assert monitor.status().test.control == "b"
        monitor.add_samples(crowd("a", users=50))
    with rg.Monitor(path) as monitor:
        test = monitor.significance()
        assert test.control == "b" and "now suggest 'a'" in test.cautions()[0]
        monitor.configure(None, control="a")
        assert (monitor.significance().control, monitor.significance().cautions()) == ("a", [])


def test_experiments_share_a_database_and_nothing_else(database):
    with rg.Monitor(database, "top", metric="ndcg@1") as top, rg.Monitor(database) as other:
        sample = PLAIN | {"request": 1}
        top.add_samples([sample, sample | {"experiment": "deep"}, sample | {"experiment": "top"}])
        with pytest.raises(rg.InputError, match="row 1: Unknown action"):
            top.add_samples([sample | {"experiment": "lost"}, sample | {"actions": {"x": ["y"]}}])
        assert other.experiments() == ["deep", "top"]
        assert [other.status(name).samples for name in ("deep", "top", None)] == [1, 1, 0]
        assert other.status("top")["variants"][0]["metrics"]["ndcg@1"] == 0
        assert top.status("deep")["variants"][0]["metrics"]["ndcg@10"] == 1 / np.log2(3)
        other.configure("top", control="z")
        assert top.status().test.control == "z"
        with pytest.raises(rg.InputError, match="Did you mean 'deep'"):
            top.status("deap")


def test_a_duration_may_be_a_timedelta():
    with rg.Monitor(period=timedelta(minutes=10), window=timedelta(days=2)) as monitor:
        method = monitor.status().method
    assert (method["period"], method["window"]) == ("10m", "2d")


@pytest.mark.parametrize("primary", ["ndgc", "revenue"])
def test_a_primary_metric_that_could_not_be_read_is_refused_before_it_is_frozen(primary):
    with rg.Monitor() as monitor:
        with pytest.raises(rg.InputError, match=f"Unknown primary '{primary}'.*in business too"):
            monitor.configure("shop", primary=primary)
        assert monitor.experiments() == ["default"]
        monitor.configure("shop", primary=primary, business=primary)
        with pytest.raises(rg.InputError, match="Unknown primary"):
            monitor.configure("shop", business="latency")
        assert monitor.status("shop").samples == 0


def test_a_sample_cannot_start_an_experiment_that_could_not_be_read(tmp_path):
    rg.Monitor(tmp_path / "m.db", primary="revenue", business="revenue").close()
    with rg.Monitor(tmp_path / "m.db", primary="revenue") as monitor:
        with pytest.raises(rg.InputError, match="in business too"):
            monitor.add_samples([PLAIN | {"experiment": "shop"}])
        assert monitor.experiments() == ["default"]


@pytest.mark.parametrize("options", [{}, {"cutoffs": {"mobile": 3}}])
def test_a_late_action_without_a_gain_is_refused_as_it_arrives(options):
    with rg.Monitor(gain={0: 0, 1: 1}, **options) as monitor:
        monitor.add_sample("u", "a", ["x", "y"], request="r")
        with pytest.raises(rg.InputError, match="no entry for grade 3"):
            monitor.add_sample("u", "a", [], request="r", actions={"purchase": ["x"]})
        monitor.add_sample("u", "a", [], ["x"], request="r")
        assert monitor.status().window[0]["ndcg"] == 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_blank_user_is_set_aside_even_after_a_login_as_in_abtest(order):
    events = [(n, f"u{n}", "ab"[n % 2], "impression") for n in range(20)]
    events += [(n, None, "a", "impression") for n in (50, 51, 52)]
    events += [(1, "u1", "b", "click"), (2, None, "a", "click"), (50, "u4", "a", "click")]
    log = pl.DataFrame(events, ["request", "user", "variant", "event"], orient="row")
    position = pl.when(pl.col("event") == "impression").then(1)
    expected = rg.abtest(log.with_columns(item=pl.lit("x"), position=position), "a", "sequential")
    with rg.Monitor() as monitor:
        for request, user, variant, event in events[::order]:
            lists = ([], ["x"]) if event == "click" else (["x"], [])
            monitor.add_sample(user, variant, *lists, request=request)
            monitor.status()
        monitor.add_samples(PLAIN | {"user": blank} for blank in ("", float("nan")))
        status = monitor.status()
    assert figures(status.test) == pytest.approx(figures(expected), abs=1e-9)
    assert status.health["anonymous"] == 5
    assert "Set aside for having a blank user: 5 samples." in status.test.cautions()
