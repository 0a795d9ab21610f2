"""Synthetic traffic with heavy-tailed, correlated users, in each shape that the tests need."""

import numpy as np
import polars as pl

START = 1_700_006_400  # a midnight


def requests(seed, users=2000, lifts=(0, 0), days=28):
    """One row a request. ``rank`` is the clicked position, or 0."""
    random = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), np.ceil(random.lognormal(1, 1.3, users)).astype(int))
    arm = random.integers(len(lifts), size=users)[user]
    chance = 1 / (1 + np.exp(-random.normal(-0.3, 1, users)[user] - np.array(lifts)[arm]))
    odds = 1 / np.arange(1, 11)
    rank = random.choice(np.arange(1, 11), len(user), p=odds / odds.sum())
    return pl.DataFrame(
        {
            "request": np.arange(len(user)),
            "user": user,
            "variant": pl.Series(list("abcdef")).gather(arm),
            "device": pl.Series(["mobile", "desktop"]).gather(random.integers(2, size=len(user))),
            "time": START + random.integers(days * 86400, size=len(user)),
            "rank": rank * (random.random(len(user)) < chance),
        }
    )


def as_log(table):
    shown = table.join(pl.DataFrame({"position": range(1, 11)}), how="cross")
    click = pl.col("position") == pl.col("rank")
    bought = click & (pl.col("request") % 5 == 0)
    return shown.with_columns(item=pl.col("position") + 100, click=click, purchase=bought).drop(
        "rank"
    )


def as_samples(table):
    return [
        {
            **{name: row[name] for name in ("request", "user", "variant", "time")},
            "ranking": list(range(101, 111)),
            "clicks": (clicks := [100 + row["rank"]] if row["rank"] else []),
            "actions": {"purchase": clicks if row["request"] % 5 == 0 else []},
            "segments": {"device": row["device"]},
        }
        for row in table.iter_rows(named=True)
    ]


def figures(result):
    """The numbers on which two ways of reaching a result must agree."""
    effects = [*result.effects, *(row.effect for row in result.segments)]
    numbers = [n for e in effects for n in (e.difference, *e.interval, e.p_value)]
    return [*numbers, *(row["u"] for row in result.mann_whitney), result.crossed_users]
