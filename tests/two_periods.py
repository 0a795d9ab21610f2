"""Synthetic users who keep their habits from an earlier period into a test."""

import numpy as np
import polars as pl

START, DAY = 1_700_006_400, 86400


def periods(seed, users=3000, lift=0.0, new=0.0, days=7):
    """The test's log and the earlier one. A request shows three items, and may have a click."""
    random = np.random.default_rng(seed)
    rate, eager = random.lognormal(1.3, 1, users), random.normal(-0.3, 1.5, users)
    arm = random.integers(2, size=users)

    def period(rate, odds, start):
        user = np.repeat(np.arange(users), random.poisson(rate))
        size = len(user)
        rank = random.integers(1, 4, size) * (random.random(size) < 1 / (1 + np.exp(-odds[user])))
        requests = {
            "request": np.arange(size),
            "user": user,
            "variant": pl.Series(["a", "b"]).gather(arm[user]),
            "device": pl.Series(["tv", "web"]).gather(user % 2),
            "time": start + random.integers(days * DAY, size=size),
            "rank": rank,
            "price": random.lognormal(2, 0.5, size).round(2),
        }
        rows = pl.DataFrame(requests)[np.arange(size).repeat(3)]
        position = pl.Series(np.tile([1, 2, 3], size))
        click = position == rows["rank"]
        shown = {"item": position, "position": position, "click": click}
        return rows.with_columns(**shown, revenue=click * rows["price"]).drop("rank", "price")

    log = period(rate, eager + lift * arm, START)
    return log, period(rate * (random.random(users) >= new), eager, START - days * DAY).drop(
        "variant"
    )


def by_user(log, *keys):
    """Each user's totals, worked out without rankgauge."""
    ndcg = pl.col("click") / (pl.col("position") + 1).log(2)
    totals = {"requests": pl.n_unique("request"), "ndcg": ndcg.sum(), "revenue": pl.sum("revenue")}
    return log.group_by("user", *keys).agg(**totals).sort("user")
