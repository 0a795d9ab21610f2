"""Replays A/A tests on the control's own users, to count the test's false alarms."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from rankgauge.experiments.design import Design
from rankgauge.experiments.sums import add_up
from rankgauge.statistics.horizons import Horizon
from rankgauge.statistics.moments import Moments
from rankgauge.statistics.ratios import difference

_GROUPS = 2048  # Users are hashed into groups, and a replay splits whole groups in two.
_MOST_LOOKS = 100
_AT_ONCE = 500
_ENTRIES = ("users", "denominator", "numerator")
_PRODUCTS = [f"{x} * {y}" for x in _ENTRIES for y in _ENTRIES]


@dataclass(frozen=True)
class Replay:
    replays: int
    looks: int
    false_positive_rate: float


def group_moments(sums: pl.DataFrame, design: Design, seed: int) -> pl.DataFrame:
    """What each day adds to the moments of each group of whole users. Such frames concatenate."""
    primary = design.primary.numerator.name
    sums = sums if design.days else sums.with_columns(day=0)
    user, added = ["user", "variant"], pl.col("requests", primary)
    days = add_up(sums, [*user, "day"], ["requests", primary])
    # Sorted rows and a flag on each user's first are ten times quicker than windows by user.
    opens = pl.any_horizontal(pl.col(user).ne_missing(pl.col(user).shift()))
    so_far = days.with_columns(one=1.0)
    if design.days:
        earlier = pl.when(opens).then(added.cum_sum().shift(fill_value=0)).forward_fill()
        so_far = so_far.sort(*user, "day").with_columns(added.cum_sum() - earlier)
    one, count, total = pl.col("one"), pl.col("requests"), pl.col(primary)
    vector = (one, count, total)
    if design.experiment.average == "user":
        vector = (one, one, total / count)
    products = dict(zip(_PRODUCTS, (x * y for x in vector for y in vector), strict=True))
    steps = so_far.with_columns(**products).with_columns(
        pl.col(_PRODUCTS) - pl.col(_PRODUCTS).shift(fill_value=0) * ~opens,
        pl.col("variant").cast(pl.String),
        group=pl.col("user").cast(pl.String).hash(seed % 2**64) % _GROUPS,
    )
    return add_up(steps, ["variant", "day", "group"], _PRODUCTS)


@np.errstate(divide="ignore", invalid="ignore")
def replay(groups: pl.DataFrame, design: Design, control: str, replays: int, seed: int) -> Replay:
    """Split the control ``replays`` times, looking once or, if sequential, after each day."""
    experiment = design.experiment
    groups = groups.filter(pl.col("variant") == control)
    days, day = np.unique(groups["day"].to_numpy(), return_inverse=True)
    looks = min(len(days), _MOST_LOOKS)
    steps = np.zeros((_GROUPS, looks, 9))
    cells = (groups["group"].to_numpy(), day * looks // len(days))
    np.add.at(steps, cells, groups[_PRODUCTS].to_numpy())
    moments = steps.cumsum(axis=1).reshape(_GROUPS, -1)
    whole = moments.sum(axis=0).reshape(looks, 3, 3)
    progress = whole[:, 0, 0] / experiment.planned_users
    horizon = Horizon(experiment.alpha, progress if experiment.horizon == "sequential" else None)

    random, alarms = np.random.default_rng(seed), 0
    for done in range(0, replays, _AT_ONCE):
        chosen = random.integers(2, size=(min(_AT_ONCE, replays - done), _GROUPS)).astype(float)
        side = (chosen @ moments).reshape(-1, looks, 3, 3)
        halves = (Moments.raw(_ENTRIES, half) for half in (side, whole - side))
        one, other = (half.ratio({("numerator", "denominator"): 1.0}) for half in halves)
        gap = difference(one, other, design.primary.bounds)
        alarms += int((horizon.p_value(gap) < horizon.alpha).any(axis=1).sum())
    return Replay(replays, looks, alarms / replays)
