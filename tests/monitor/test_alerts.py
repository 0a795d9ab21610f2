import time

import numpy as np
import pytest
from online_traffic import START

import rankgauge as rg
from rankgauge.monitor.alerts.detector import Period, judge_periods

HOUR = 3600
PLAIN = {"user": "u", "variant": "a", "ranking": ["x", "y"], "clicks": ["x"]}


def alerts_of(days, rate=800, quality=None, volume=None, mobile=None, small=None, seed=0):
    """The alerts of synthetic traffic, as (code, variant, onset, raised, end, state, size).

    Times are hours. A change is a list of (first hour, end hour, factor); ``small`` is one for a
    variant with 3% of the traffic.
    """
    random, hours = np.random.default_rng(seed), np.arange(days * 24)

    def factors(changes):
        values = np.ones(len(hours))
        for first, end, factor in changes or ():
            values[first:end] *= factor
        return values

    wave = np.sin(hours * np.pi / 12)
    level = factors(quality) * (1 + 0.04 * wave) * (1 + 0.01 * random.normal(size=days)).repeat(24)
    shares = np.c_[0.5 * factors(mobile), 1 - 0.5 * factors(mobile)]
    periods = {}
    for variant, share in {"a": 1, **({"b": 0.03 * factors(small)} if small else {})}.items():
        expected = rate * share * factors(volume) * (1 + 0.6 * wave)
        counts = random.poisson(expected[:, None] * shares)
        scores = random.binomial(counts, level[:, None] * [0.25, 0.45])
        for hour in np.flatnonzero(counts.sum(axis=1)).tolist():
            total, score = counts[hour].sum(), scores[hour].sum()
            groups = np.array([[1, 2], counts[hour], scores[hour]], float)
            period = Period(total, score, score * (total - score) / total**3, groups)
            periods.setdefault(START + hour * HOUR, {})[variant] = period
    return [
        (
            alert.code,
            alert.variant,
            *(own and (own - START) // HOUR for own in (alert.onset, alert.period, alert.end)),
            alert.state,
            alert.size,
        )
        for alert in judge_periods({}, periods, START, START + len(hours) * HOUR, HOUR)
    ]


def near(value, within):
    return pytest.approx(value, abs=within)


@pytest.mark.parametrize("rate", [100, 20_000])
@pytest.mark.parametrize("night", [0, 0.05, 1])
def test_healthy_traffic_is_quiet_from_its_first_night_and_weekend(rate, night):
    closed = [
        (hour, hour + 1, night) for hour in range(16 * 24) if hour % 24 > 9 or hour // 24 % 7 > 4
    ]
    assert alerts_of(16, rate, volume=closed) == []


def test_a_past_outage_does_not_hide_a_drop():
    outage, drop = alerts_of(15, quality=[(170, 176, 0), (338, None, 0.7)])
    assert outage == ("missing_actions", "a", 170, 170, 176, "recovered", -1)
    assert drop == ("quality_drop", "a", 338, near(338, 1), None, "active", near(-0.3, 0.03))


def test_a_drop_is_found_in_thin_traffic():
    for seed in range(3):
        (drop,) = alerts_of(16, 100, quality=[(336, None, 0.8)], seed=seed)
        assert drop[0] == "quality_drop" and 336 <= drop[3] < 366


def test_a_drop_recovers_or_becomes_the_usual_level():
    short, lasting, further = alerts_of(
        20, quality=[(200, 220, 0.7), (240, None, 0.7), (460, None, 0.6)]
    )
    assert short == ("quality_drop", "a", 200, near(200, 1), 220, "recovered", near(-0.3, 0.03))
    assert lasting[2:] == (240, near(240, 1), 408, "lasting", near(-0.3, 0.03))
    assert further[2:] == (460, near(460, 1), None, "active", near(-0.4, 0.05))


def test_the_end_of_a_good_day_is_no_drop():
    assert alerts_of(12, 5000, quality=[(200, 224, 1.3)]) == []


@pytest.mark.parametrize(
    ("change", "codes"),
    [
        ({"mobile": [(228, None, 1.7)]}, ["mix_shift"]),
        (
            {"mobile": [(228, None, 1.7)], "quality": [(228, None, 0.8)]},
            ["mix_shift", "quality_drop"],
        ),
        ({"volume": [(228, None, 0.1)]}, ["missing_data"]),
        ({"volume": [(60, 62, 0)]}, ["missing_data"]),
    ],
)
def test_kinds_of_change_are_told_apart(change, codes):
    assert sorted(alert[0] for alert in alerts_of(10, 5000, **change)) == codes


def test_a_small_variant_that_stops_is_missed_until_it_is_back():
    (stop,) = alerts_of(16, 300, small=[(10, None, 0)])
    assert stop[:2] == ("missing_data", "b") and stop[3] < 24 and stop[4] is None
    (stop,) = alerts_of(8, 300, small=[(100, 172, 0)])
    assert stop[2:6] == (near(100, 2), near(104, 4), near(172, 1), "recovered")


def hour_of(hour, clicks=100, variant="a"):
    when = {"variant": variant, "time": START + hour * HOUR}
    return [PLAIN | when | {"user": n, "clicks": ["x"] * (n < clicks)} for n in range(200)]


def test_alerts_are_stored_and_do_not_depend_on_when_they_are_read(database):
    name, states = "a\u202eb", []
    with rg.Monitor(database) as monitor, rg.Monitor() as unread:
        for hour in range(40):
            for each in (monitor, unread):
                each.add_samples(hour_of(hour, 40 if 28 <= hour < 33 else 100, name))
            if hour > 28:
                states += [alert["state"] for alert in monitor.status(trend=False).alerts]
        (expected,) = unread.status().alert_history
    assert list(dict.fromkeys(states)) == ["active", "recovering"]
    with rg.Monitor(database) as monitor:
        (alert,) = monitor.status().alert_history
        assert [alert] == monitor.backtest() and not monitor.status().alerts
    assert alert == pytest.approx(expected)
    assert (alert["onset"], alert["end"]) == ("2023-11-16T04:00:00Z", "2023-11-16T09:00:00Z")
    assert alert["size"] == near(-0.6, 0.01)
    assert alert["message"].startswith(r"a\u202eb: nDCG dropped by 60% from 2023-11-16 04:00 UTC")


def test_a_robot_raises_no_alert():
    with rg.Monitor() as monitor:
        for hour in range(40):
            robot = [hour_of(hour)[-1] | {"user": "robot"}] * 1500 * (hour >= 30)
            monitor.add_samples(hour_of(hour) + hour_of(hour, variant="b") + robot)
        assert monitor.status().alert_history == []


def test_a_young_monitor_is_learning_and_still_misses_the_clicks():
    with rg.Monitor() as monitor:
        for hour in range(28):
            monitor.add_samples(hour_of(hour, 100 * (hour not in (2, 3))))
            status = monitor.status(trend=False)
            assert [a["code"] for a in status.alerts] == ["missing_actions"] * (hour in (4, 5))
            assert status.learning == (hour < 25)


@pytest.mark.parametrize("ranking", [[], ["x", "y"]])
def test_late_purchases_do_not_hide_that_impressions_have_stopped(ranking, monkeypatch):
    with rg.Monitor() as monitor:
        for hour in range(5):
            monkeypatch.setattr(time, "time", lambda hour=hour: START + hour * HOUR)
            late = {"ranking": ranking, "actions": {"purchase": ["y"]}}
            monitor.add_samples([PLAIN | {"request": 1} | (late if hour else {})])
            assert [a["code"] for a in monitor.status().alerts] == ["missing_data"] * (hour > 2)
        monitor.add_samples([PLAIN])
        (stop,) = monitor.status().alert_history
    assert (stop["onset"], stop["end"]) == ("2023-11-15T00:00:00Z", "2023-11-15T04:00:00Z")


def test_a_stop_shows_in_event_time_too():
    with rg.Monitor() as monitor:
        monitor.add_sample(**PLAIN, request=1, time=START)
        monitor.add_sample("u", "a", [], ["y"], request=1, time=START + 5 * HOUR)
        assert [alert["code"] for alert in monitor.status().alerts] == ["missing_data"]


def sessions(seed, days, users=14):
    """About 100 requests an hour, from users who each make many, and click more or less."""
    random = np.random.default_rng(seed)
    for hour in range(24 * days):
        for user in range(random.poisson(users * (1 + 0.7 * np.sin(hour * np.pi / 12)))):
            own = {"user": f"{hour} {user}", "variant": "ab"[random.integers(2)]}
            count, chance = int(np.ceil(random.lognormal(1, 1.3))), 1 / (1 + random.lognormal(0.3))
            for clicked in (random.random(count) < chance).tolist():
                yield PLAIN | own | {"time": START + hour * HOUR, "clicks": ["x"] * clicked}


def test_users_who_come_in_bursts_raise_no_alert():
    samples = list(sessions(0, 15))
    with rg.Monitor() as monitor:
        for start in range(0, len(samples), 10_000):
            monitor.add_samples(samples[start : start + 10_000])
        assert monitor.status(trend=False).alert_history == []
