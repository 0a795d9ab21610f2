"""Replays A/A tests on the control's own users, to count the test's false alarms."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rankgauge.experiments.design import Design
from rankgauge.experiments.summary import with_earlier
from rankgauge.experiments.sums import add_up
from rankgauge.statistics.horizons import Horizon
from rankgauge.statistics.moments import Moments

_GROUPS = 2048  # Users are hashed into groups, and a replay splits whole groups in two.
_MOST_LOOKS = 100
_AT_ONCE = 500


@dataclass(frozen=True)
class Replay:
    replays: int
    looks: int
    false_positive_rate: float


def group_moments(
    sums: pl.DataFrame, design: Design, seed: int, earlier: pl.DataFrame | None = None
) -> pl.DataFrame:
    """What each day adds to the moments of each group of whole users. Such frames concatenate."""
    design = _one_cutoff(design)
    sums = sums if design.days else sums.with_columns(day=0)
    user, added = ["user", "variant"], pl.col(design.sums)
    so_far = add_up(sums, [*user, "day"], design.sums)
    # Sorted rows and a flag on each user's first are ten times quicker than windows by user.
    opens = pl.any_horizontal(pl.col(user).ne_missing(pl.col(user).shift()))
    if design.days:
        others = pl.when(opens).then(added.cum_sum().shift(fill_value=0)).forward_fill()
        so_far = so_far.sort(*user, "day").with_columns(added.cum_sum() - others)
    row = dict(zip(design.entries, design.vectors(with_earlier(so_far, earlier)), strict=True))
    entries = design.entries_of(design.primary)
    products = {
        f"#{i},{j}": row[entries[i]] * row[entries[j]]
        for i, j in zip(*np.triu_indices(len(entries)), strict=True)
    }
    steps = so_far.with_columns(**products).with_columns(
        pl.col(products) - pl.col(products).shift(fill_value=0) * ~opens,
        pl.col("variant").cast(pl.String),
        group=pl.col("user").cast(pl.String).hash(seed % 2**64) % _GROUPS,
    )
    return add_up(steps, ["variant", "day", "group"], list(products))


def _one_cutoff(design: Design) -> Design:
    """The design without its weights for mixed cutoffs, which random halves do not need."""
    if not design.cutoffs:
        return design
    primary = "ndcg" if design.primary.name == design.ndcg_name else design.experiment.primary
    return replace(design, experiment=design.experiment.but(cutoffs=None, primary=primary))


@np.errstate(divide="ignore", invalid="ignore")
def replay(groups: pl.DataFrame, design: Design, control: str, replays: int, seed: int) -> Replay:
    """Split the control ``replays`` times, looking once or, if sequential, after each day."""
    design = _one_cutoff(design)
    experiment, entries = design.experiment, design.entries_of(design.primary)
    groups = groups.filter(pl.col("variant") == control) if design.variants else groups
    products = groups.drop("variant", "day", "group").to_numpy()
    # Each product is stored once, and stands on both sides of the matrix's diagonal.
    upper, square = np.triu_indices(len(entries)), np.zeros((len(entries),) * 2, int)
    square[upper] = square.T[upper] = np.arange(products.shape[1])
    days, day = np.unique(groups["day"].to_numpy(), return_inverse=True)
    looks = min(len(days), _MOST_LOOKS)
    steps = np.zeros((_GROUPS, looks, products.shape[1]))
    cells = (groups["group"].to_numpy(), day * looks // len(days))
    np.add.at(steps, cells, products)
    moments = steps.cumsum(axis=1).reshape(_GROUPS, -1)
    whole = moments.sum(axis=0).reshape(looks, -1)[..., square]
    progress = whole[:, 0, 0] / experiment.planned_users
    horizon = Horizon(experiment.alpha, progress if experiment.horizon == "sequential" else None)

    random, alarms = np.random.default_rng(seed), 0
    for done in range(0, replays, _AT_ONCE):
        chosen = random.integers(2, size=(min(_AT_ONCE, replays - done), _GROUPS)).astype(float)
        side = (chosen @ moments).reshape(len(chosen), looks, -1)[..., square]
        gap = design.placebo([Moments.raw(entries, half) for half in (side, whole - side)])
        alarms += int((horizon.p_value(gap) < horizon.alpha).any(axis=1).sum())
    return Replay(replays, looks, alarms / replays)
