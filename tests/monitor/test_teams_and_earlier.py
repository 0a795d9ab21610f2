"""Interleaving and CUPED in the monitor, against ``abtest`` on the same synthetic data."""

import time

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from online_traffic import START, as_log, as_samples, figures, requests

import rankgauge as rg
from rankgauge.monitor.service.app import create_app

PLAIN = {"user": "u", "variant": "a", "ranking": ["x", "y"], "clicks": ["y"]}
MIXED = {"user": "u", "ranking": ["x", "y"], "clicks": ["y"], "teams": ["a", "b"]}


def interleaved(users=200):
    """Whole samples and their log. Users prefer b, and the last one is a robot."""
    random, samples, rows = np.random.default_rng(1), [], []
    owners = [*np.repeat(range(users), random.integers(1, 6, users)).tolist(), *[users] * 300]
    for request, user in enumerate(owners):
        rankings = {name: random.permutation(8).tolist() for name in "ab"}
        items, teams = rg.interleave(rankings, request, k=5)
        clicked = random.random(5) < [0.3 if team == "b" else 0.15 for team in teams]
        bought = clicked & (random.random(5) < 0.2)
        keys = {"request": request, "user": user, "time": START + 60 * request}
        device = {"device": "mobile" if request % 2 else "desktop"}
        clicks, purchases = (np.array(items)[own].tolist() for own in (clicked, bought))
        shown = {"ranking": items, "teams": teams, "segments": device}
        samples.append(keys | shown | {"clicks": clicks, "actions": {"purchase": purchases}})
        rows += [
            keys
            | device
            | {"position": at + 1, "item": items[at], "team": teams[at]}
            | {"click": bool(clicked[at]), "purchase": bool(bought[at])}
            for at in range(5)
        ]
    return samples, pl.DataFrame(rows)


def feed(database, whole, no_ranking):
    """Impressions, late actions and resends in any order, with reads and restarts between."""
    shown = [sample | {"clicks": [], "actions": None} for sample in whole]
    late = [sample | no_ranking | {"ranking": [], "segments": None} for sample in whole]
    stream = np.random.default_rng(0).permutation([*shown, *late, *whole[:200]])
    for batch in np.array_split(stream, 3):
        with rg.Monitor(database) as monitor:
            monitor.add_samples(batch)
            monitor.status()


def served(monitor):
    return TestClient(create_app(monitor), base_url="http://localhost")


def test_interleaving_agrees_with_abtest(database):
    samples, log = interleaved()
    feed(database, samples, {"teams": None, "variant": None})
    with rg.Monitor(database) as monitor:
        for control, verdict in (("a", "better"), ("b", "worse")):
            expected = rg.abtest(log, control, "sequential", by="device")
            found = monitor.significance(control)
            assert found.verdict == expected.verdict == verdict
            assert figures(found) == pytest.approx(figures(expected), abs=1e-9)
            assert found.extreme_ids == expected.extreme_ids == {"ids": 1, "requests": 300}
            for own, other in zip(found.exposure, expected.exposure, strict=True):
                assert own["teams"] == pytest.approx(other["teams"])
        http = served(monitor)
        assert "Users prefer b to a." in http.get("/").text
        assert 'variant="interleaved"' in http.get("/metrics").text
        assert http.get("/v1/status").json()["window"][0]["variant"] == "interleaved"


@pytest.mark.parametrize("kind", ["table", "log"])
def test_cuped_agrees_with_abtest(database, kind):
    table = requests(0, 700, (0, 0.5))
    earlier = table.filter(pl.col("user") % 4 > 0).with_columns(
        time=START - 100, rank=pl.when(pl.col("request") % 3 > 0).then("rank").otherwise(0)
    )
    before = as_log(earlier).drop("variant")
    if kind == "table":
        before = earlier.group_by("user").agg(pl.max("time"), clicks=(pl.col("rank") > 0).mean())
    with rg.Monitor(database) as monitor:
        monitor.load_before({0: 5.0, 4: 1.0})  # These are replaced, so both users are new.
        assert monitor.load_before(before) > 500
    feed(database, as_samples(table), {})
    expected = rg.abtest(as_log(table), "a", "sequential", by="device", before=before)
    plain = rg.abtest(as_log(table), "a", "sequential", by="device")
    with rg.Monitor(database) as monitor:
        found = monitor.significance()
        assert found.verdict == expected.verdict
        assert figures(found) == pytest.approx(figures(expected), abs=1e-8)
        assert figures(found) != pytest.approx(figures(plain), abs=1e-3)
        assert "new_users" in {finding.code for finding in found.findings}
        assert "CUPED" in served(monitor).get("/").text
        with pytest.raises(rg.InputError, match="already has samples"):
            monitor.load_before(before)


def test_earlier_values_that_may_overlap_are_refused():
    with rg.Monitor() as monitor:
        http = served(monitor)
        for bad in ("file.csv", ["file.csv"], [], [{"user": 1, "n": 1, "time": "2999-01-01"}]):
            assert http.put("/v1/before", json=bad).status_code == 422
        text = http.put("/v1/before", json=[{"user": 1, "n": 1}, {"user": 2, "n": "lots"}])
        assert "row 1: 'n' cannot be 'lots'" in text.json()["detail"]
        assert http.put("/v1/before", json=[{"user": "u", "n": 1}]).json() == {"users": 1}
        with pytest.raises(rg.InputError, match=r"row 1: .* have no times"):
            monitor.add_samples([PLAIN, PLAIN | {"time": time.time() - 3600}])
        with pytest.raises(rg.InputError, match="A/B test"):
            monitor.add_samples([MIXED])
        monitor.load_before([{"user": "u", "n": 1, "time": START + 5}])
        with pytest.raises(rg.InputError, match="run until"):
            monitor.add_sample(**PLAIN, time=START + 5)
        monitor.add_sample(**PLAIN | {"user": "new"}, time=START + 6)
        assert monitor.status().samples == 1


@pytest.mark.parametrize("value", [(pl.col("rank") > 0).sum(), (pl.col("variant") == "a").mean()])
def test_earlier_values_from_the_test_itself_give_no_verdict(value):
    table = requests(0, 500, (0, 1))
    before = table.group_by("user").agg(value=value)
    with pytest.raises(rg.InputError, match="overlap"):
        rg.abtest(as_log(table), before=before)
    with rg.Monitor() as monitor:
        monitor.load_before(before)
        monitor.add_samples(sample | {"time": None} for sample in as_samples(table))
        assert monitor.status().verdict == "invalid"
        assert "may overlap the test, so no result" in served(monitor).get("/").text


@pytest.mark.parametrize(
    "bad",
    [
        {"teams": "ab"},
        {"teams": ["a"]},
        {"teams": ["a", "c"]},
        {"variant": "a"},
        {"variant": "a", "teams": None},
    ],
)
def test_a_bad_interleaved_sample_leaves_no_trace(bad):
    with rg.Monitor() as monitor:
        with pytest.raises(rg.InputError, match="row 1"):
            monitor.add_samples([MIXED, MIXED | bad])
        monitor.add_samples([PLAIN])
        with pytest.raises(rg.InputError, match="is an A/B test"):
            monitor.add_samples([MIXED])


@pytest.mark.parametrize("options", [{"control": "c"}, {"split": "a=1,b=1"}, {"business": "x"}])
def test_options_that_interleaving_cannot_use(options):
    with rg.Monitor(**options) as monitor, pytest.raises(rg.InputError):
        monitor.add_samples([MIXED])
    with rg.Monitor() as monitor:
        for teams in ([None, None], ["b", None], ["a", "b"]):
            monitor.add_sample("u", None, ["x", "y"], ["x"], teams=teams)
            assert served(monitor).get("/").status_code == 200
        with pytest.raises(rg.InputError):
            monitor.configure("default", **options)
        assert monitor.status().samples == 3


def test_teams_that_were_never_mixed_give_no_verdict():
    with rg.Monitor() as monitor:
        monitor.add_samples(MIXED | {"user": n, "teams": ["ab"[n % 2]] * 2} for n in range(200))
        assert monitor.status().test.headline.startswith("The rankers were not interleaved")


@pytest.mark.parametrize("delay", [-1, 0, 1])
def test_a_sample_with_null_teams_does_not_erase_its_requests_teams(delay):
    samples, log = interleaved(60)
    shown = [sample | {"clicks": [], "actions": None} for sample in samples]
    acted = [sample | {"teams": [None] * 5, "time": sample["time"] + delay} for sample in samples]
    expected = rg.abtest(log, "a", "sequential", by="device")
    with rg.Monitor() as monitor:
        monitor.add_samples(acted)
        monitor.add_samples(shown)
        assert figures(monitor.significance()) == pytest.approx(figures(expected), abs=1e-9)


def test_amounts_of_an_interleaved_request_are_kept_but_said_to_be_untested():
    with rg.Monitor(primary="preference") as monitor:
        monitor.add_samples([MIXED | {"business": {"revenue": 25}}])
        test = monitor.status().test
    assert [effect.metric for effect in test.effects] == ["preference", "reward"]
    assert any("not tested: revenue" in str(finding) for finding in test.findings)


def test_a_request_with_an_item_in_both_teams_is_set_aside():
    longer = {"ranking": ["x", "y", "z"], "teams": ["a", None, "b"]}
    with rg.Monitor() as monitor:
        monitor.add_samples(MIXED | {"request": n} for n in range(3))
        monitor.add_samples([MIXED | {"request": 0, "teams": ["b", "a"]}])
        monitor.add_samples([MIXED | {"request": 1} | longer])
        status = monitor.status()
    assert (status.health["conflicts"], status.test.variants[0]["requests"]) == (1, 2)
