import os
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from online_traffic import START, as_log, as_samples, figures, requests

import rankgauge as rg
from rankgauge.monitor import monitor as module
from rankgauge.monitor.drift import detect
from rankgauge.monitor.store import StorageError

PLAIN = {"user": "u", "variant": "a", "ranking": ["x", "y"], "clicks": ["y"]}


@pytest.mark.parametrize("options", [{}, {"cutoffs": {"mobile": 3}}, {"average": "user"}])
def test_agrees_with_abtest_through_resends_and_late_actions(options, monkeypatch):
    monkeypatch.setattr(module, "FOLD_SAMPLES", 2000)
    stray = pl.when(pl.col("request") % 97 == 0).then(pl.lit("a")).otherwise("variant")
    table = requests(0, 500, (0, 0.3, 0)).with_columns(variant=stray)
    whole = as_samples(table)
    shown = [sample | {"clicks": [], "actions": None} for sample in whole]
    late = [sample | {"ranking": [], "segments": None} for sample in whole]
    stream = np.random.default_rng(0).permutation([*shown, *late, *whole[:500]])
    with rg.Monitor(**options) as monitor:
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


def test_the_file_holds_no_id_and_freezes_the_tuning(tmp_path):
    with rg.Monitor(path := tmp_path / "m.db", planned_users=500) as monitor:
        monitor.add_sample("ada@example.org", "a", ["x"], request="ada@example.org/1")
    assert b"ada@" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())
    with rg.Monitor(path, grace="2h") as monitor:
        assert (monitor.status().samples, monitor.status().method["planned_users"]) == (1, 500)
    with pytest.raises(rg.InputError, match="planned_users=500"):
        rg.Monitor(path, planned_users=600)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 9")
    with pytest.raises(rg.InputError, match="format 9"):
        rg.Monitor(path)


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "log.csv").write_text("request,item\n" * 100)
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE orders (id)")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(rg.InputError, match="another path"):
            rg.Monitor(path)
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    "bad",
    [
        {"user": None},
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
        monitor.add_sample("other", "a", ["x"], ["x"], request=1)
        status = monitor.status()
    assert status["variants"][0]["metrics"] == {"ndcg@10": 0.5, "reward": 1, "click_share": 1}
    assert [status.health[name] for name in ("repeats", "conflicts", "unshown")] == [2, 1, 1]


def test_windows_follow_event_time_and_ignore_the_future():
    with rg.Monitor(window="3h", grace="1h") as monitor:
        for hours in (0, 5, 1e6, 4.5, 3.5, 6):
            monitor.add_sample(**PLAIN, time=START + hours * 3600)
        status = monitor.status()
    assert (status.samples, status.health["late"], status.health["future"]) == (6, 1, 1)
    assert (status.window[0]["requests"], len(status.trend)) == (3, 4)


def test_requests_are_forgotten_after_their_retention(monkeypatch):
    with rg.Monitor(retention="1d") as monitor:
        for day in range(10):
            monkeypatch.setattr(time, "time", lambda day=day: START + day * 86400.0)
            monitor.add_sample(**PLAIN, request=day)
            assert monitor.status().samples == day + 1
        for table in ("requests", "journal"):
            assert monitor._store.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] <= 2


def test_a_full_disk_refuses_and_keeps_what_was_acknowledged(tmp_path):
    with rg.Monitor(tmp_path / "m.db") as monitor:
        monitor._store.db.execute("PRAGMA max_page_count = 100")
        stored = 0
        with pytest.raises(StorageError, match="full"):
            while stored < 100_000:
                stored += monitor.add_samples(PLAIN | {"request": stored + n} for n in range(200))
    with rg.Monitor(tmp_path / "m.db") as monitor:
        assert monitor.status().samples == stored > 0


def seasons(seed, drop=0, mobile=0.5, volume=1):
    """Seven weeks of hourly sums in two segments; the last 12 hours take the change."""
    random, hours = np.random.default_rng(seed), np.arange(7 * 168)
    changed = (hours >= len(hours) - 12)[:, None]
    counts = random.poisson(5000 * np.where(changed, volume * np.array([mobile, 1 - mobile]), 0.5))
    wave = 0.01 * np.sin(hours * np.pi / 12) + 0.008 * (hours % 168 >= 120)
    levels = np.array([0.2, 0.36]) + wave[:, None] - drop * changed
    return counts.astype(float), random.binomial(counts, levels).astype(float), 24


@pytest.mark.parametrize(
    ("change", "codes"),
    [
        ({}, []),
        ({"drop": 0.02}, ["quality_drop"]),
        ({"mobile": 0.8}, ["mix_shift"]),
        ({"mobile": 0.8, "drop": 0.03}, ["quality_drop", "mix_shift"]),
        ({"volume": 0.05}, ["missing_data"]),
    ],
)
def test_kinds_of_drift_are_told_apart(change, codes):
    for seed in range(20):
        assert [drift.code for drift in detect(*seasons(seed, **change))] == codes


def test_a_live_drop_raises_an_alert_that_the_backtest_finds():
    random = np.random.default_rng(0)
    with rg.Monitor() as monitor:
        for hour in range(60):
            clicked = random.random(200) < (0.6 if hour < 54 else 0.3)
            monitor.add_samples(
                PLAIN | {"user": user, "clicks": ["x"] * int(click), "time": START + hour * 3600}
                for user, click in enumerate(clicked)
            )
        assert [alert["code"] for alert in monitor.status().alerts] == ["quality_drop"]
        assert [alert["period"] for alert in monitor.backtest()] == ["2023-11-17T06:00:00Z"]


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
        with pytest.raises(rg.InputError, match="split"):
            monitor.add_sample("qa", stray, ["x"])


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


def test_quiet_nights_are_not_missing_data_and_an_outage_is():
    random = np.random.default_rng(0)
    for first in range(0, 24, 3):
        hours = np.arange(first, first + 120)
        counts = random.poisson(300 + 270 * np.sin(hours * np.pi / 12))[:, None].astype(float)
        scores = random.binomial(counts.astype(int), 0.3).astype(float)
        for end in range(1, 121):
            found = {drift.code for drift in detect(counts[:end], scores[:end], 24)}
            assert found <= {"learning"}
            if end > 4 and counts[:end].min() >= 20:
                cut = (np.vstack([table[: end - 1], [0]]) for table in (counts, scores))
                assert detect(*cut, 24)[0].code == "missing_data"


def test_a_young_monitor_is_learning_and_still_misses_the_clicks():
    with rg.Monitor() as monitor:
        for hour in range(24):
            clicks = ["x"] * (hour not in (2, 3))
            monitor.add_samples([PLAIN | {"clicks": clicks, "time": START + hour * 3600}] * 50)
            status = monitor.status()
            assert [a["code"] for a in status.alerts] == ["missing_actions"] * (hour in (4, 5))
            assert status.learning == (hour < 18)


def test_messages_and_invisible_differences():
    with rg.Monitor() as monitor:
        with pytest.raises(rg.InputError, match=r"the user is missing\. Give text or a number\.$"):
            monitor.add_samples([PLAIN | {"user": None}])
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


def test_a_batch_stores_what_its_samples_would_one_by_one():
    """One odd sample takes a whole batch off the quick path, which must change nothing."""
    random = np.random.default_rng(0)
    odd = ["a\tb", "a\x1fb", "\x1f", "a\nb", "\x7f", "é", "商品", " ", 7, 7.0, True, "7", "true"]
    odd += ["q\ud83d"]

    def sample(pool):
        ranking = [pool[i] for i in random.integers(len(pool), size=random.integers(4))]
        ids = {name: pool[random.integers(len(pool))] for name in ("user", "request")}
        return ids | {"variant": "a", "ranking": ranking, "clicks": ranking[-1:]}

    with rg.Monitor() as monitor:

        def spell(batch):
            return monitor._speller.lines(batch, 0, lambda *_: "1").split("\n")

        for pool in (list("xyz"), [1, 2, 3], *(["x", "y", value] for value in odd), odd):
            batch = [sample(pool) for _ in range(20)]
            slow = [s | {"ranking": tuple(s["ranking"])} for s in batch]
            assert spell(batch) == [spell([one])[0] for one in slow]
            assert {line.count("\t") for line in spell(batch)} == {6}


def test_true_is_not_taken_for_one():
    with rg.Monitor() as monitor:
        for value in (1, True, "1", 1.0, "true"):
            monitor.add_sample("u", value, ["x"], segments={"new": value})
        groups = monitor._store.db.execute("SELECT variant, segments FROM groups").fetchall()
    assert groups == [("1", '{"new": "1"}'), ("true", '{"new": "true"}')]
