"""Synthetic tables with everything that makes splitting the work hard, and a strict comparison."""

import numpy as np
import polars as pl
import pytest

METRICS = ["ndcg@5", "map@5", "err@5", "judged@3"]


def tables(seed=0, queries=150):
    """Truth, run and queries: ties, repeats, missing and unjudged queries, and one huge query."""
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(queries), [9000, *rng.integers(1, 80, queries - 1)])
    run = pl.DataFrame(
        {
            "query": owners,
            "item": rng.integers(0, np.where(owners, 60, 5000)),
            "score": rng.integers(0, 25, len(owners)) / 4,
        }
    ).filter(pl.col("query") % 11 != 5)
    truth = pl.DataFrame(
        {"query": rng.integers(0, queries, 12 * queries), "item": rng.integers(0, 60, 12 * queries)}
    )
    grade = (pl.col("query") * pl.col("item") % 4) + 2 * (pl.col("query") == 3)
    facts = {
        "query": np.arange(queries),
        "device": pl.Series([*rng.choice(["mobile", "desktop"], queries - 2), None, None]),
        "weight": rng.integers(0, 9, queries) / 3,
        "frequency": rng.zipf(1.8, queries).clip(max=40),
        "k": rng.integers(1, 4, queries),
    }
    truth = truth.with_columns(grade=grade).filter(pl.col("query") % 13 != 7)
    return truth, run, pl.DataFrame(facts)


def as_rates(truth):
    """The truth as ``judge`` writes grades from clicks."""
    return truth.with_columns(grade_scale=pl.lit("rate"), curve_error=pl.col("item") % 5 / 50)


def shop_log(seed=0, requests=1500):
    """A row for each shown item, with repeats, and one user who saw both variants."""
    rng = np.random.default_rng(seed)
    request = np.repeat(np.arange(requests), 6)
    user, position = rng.integers(0, 200, requests)[request], np.tile(np.arange(1, 7), requests)
    log = pl.DataFrame(
        {
            "request": request,
            "user": user,
            "query": request % 20,
            "variant": np.where((user % 2 == 0) | (request == 7), "a", "b"),
            "device": np.where(request % 3, "mobile", "desktop"),
            "item": (request + position) % 9,
            "position": position,
            "click": rng.random(len(request)) * position < 0.4,
            "revenue": rng.random(len(request)),
        }
    )
    return pl.concat([log, log[:40]])


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True, seed=0)


def assert_close(found, expected, path=""):
    """The same plain data, with numbers to 1e-9."""
    if isinstance(expected, dict):
        assert list(found) == list(expected), path
        for key in expected:
            assert_close(found[key], expected[key], f"{path}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), (path, found, expected)
        for at, pair in enumerate(zip(found, expected, strict=True)):
            assert_close(*pair, f"{path}/{at}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-9), path
    else:
        assert found == expected, path
