"""The position-based model: P(click) = examination[position] * attractiveness[pair].

A pair is anything whose attractiveness does not depend on where it is shown, usually a query
and an item. Only pairs seen at several positions say anything about examination.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, starts_of
from rankgauge.statistics.means import t_quantile

DEEPEST = 1000
MOST_UNLINKED = 0.05  # the share of rows that may lie at positions with no estimate
IMPRECISE = 0.25  # the mean standard error of log examination past which a curve is mostly noise
TOLERANCE = 1e-8
MOST_STEPS = 200
# With fewer examinations than this, a pair's own estimate is so noisy that it skews the
# Bernoulli likelihood towards a flat curve. Such pairs get the Poisson one, which stays unbiased;
# so do pairs that are nearly always clicked, where the Bernoulli one has an edge.
WELL_SEEN = 100
NEARLY_SURE = 0.95


class Unidentified(InputError):
    """The log cannot tell position from attractiveness.

    ``linked_depth`` is the number of leading positions that it could estimate, if there are any.
    """

    def __init__(self, reason: str, linked_depth: int | None = None) -> None:
        super().__init__(reason, linked_depth)
        self.reason, self.linked_depth = reason, linked_depth

    def __str__(self) -> str:
        way_out = f" (--depth {self.linked_depth} estimates those)" if self.linked_depth else ""
        return self.reason + way_out


@dataclass(frozen=True)
class Curve:
    """Examination from position 1, relative to it; NaN at a position that has no estimate."""

    propensity: Array
    covariance: Array  # of its logarithm
    steps: int = 0
    # Where users are the units: the degrees of freedom, and how each group moves the logarithm.
    degrees: float | None = None
    influence: Array | None = None

    @property
    def errors(self) -> Array:
        return np.sqrt(np.maximum(self.covariance.diagonal(), 0))

    @property
    def intervals(self) -> Array:
        width = 1.959964 if self.degrees is None else t_quantile(0.975, max(self.degrees, 1))
        factor = np.exp(np.minimum(width * self.errors, 700))
        return np.column_stack([self.propensity / factor, self.propensity * factor])

    def indices(self, positions: Array) -> Array:
        """The entry that stands for each position: its own, or the nearest known above it."""
        known = np.flatnonzero(~np.isnan(self.propensity))
        entries = known[np.searchsorted(known, np.arange(len(self.propensity)), side="right") - 1]
        return entries.take(positions - 1, mode="clip")

    def at(self, positions: Array) -> Array:
        chances: Array = self.propensity[self.indices(positions)]
        return chances

    def knows(self, positions: Array) -> Array:
        """Which positions have an estimate of their own."""
        return np.asarray(self.indices(positions) == positions - 1)

    def is_precise(self, counts: pl.DataFrame) -> bool:
        """Whether the error is small enough, averaged over the rows below position 1."""
        indices, shown = self.indices(counts["position"].to_numpy()), counts["shown"].to_numpy()
        return bool((self.errors[indices] * shown).sum() <= IMPRECISE * shown[indices > 0].sum())

    @classmethod
    def given(cls, propensity: tuple[float, ...]) -> Self:
        return cls(np.array(propensity[:DEEPEST]), np.zeros([min(len(propensity), DEEPEST)] * 2))


@dataclass(frozen=True)
class Cells:
    """Impressions and clicks, sorted by pair and then position.

    Both are numbered from 0, leaving out those that do not occur. ``depth`` counts the positions.
    """

    pair: Array
    position: Array
    shown: Array
    clicks: Array
    depth: int

    @cached_property
    def starts(self) -> Array:
        return starts_of(np.bincount(self.pair))

    def by_pair(self, values: Array) -> Array:
        return np.bincount(self.pair, values)

    def by_position(self, values: Array) -> Array:
        return np.bincount(self.position, values, self.depth)

    def matrix(self, values: Array) -> Any:
        from scipy.sparse import csr_array

        return csr_array((values, self.position, self.starts), (len(self.starts) - 1, self.depth))

    def is_informative(self, wanted: Array) -> Array:
        """Which cells lie at the ``wanted`` positions, in a clicked pair that has several."""
        inside = wanted[self.position]
        useful = (self.by_pair(inside) > 1) & (self.by_pair(self.clicks * inside) > 0)
        return np.asarray(inside & useful[self.pair])

    def informative(self, wanted: Array) -> "Cells":
        keep = self.is_informative(wanted)
        pair = np.cumsum(np.diff(self.pair[keep], prepend=-1) > 0) - 1
        position = (wanted.cumsum() - 1)[self.position[keep]]
        return Cells(pair, position, self.shown[keep], self.clicks[keep], int(wanted.sum()))

    def linked(self) -> Array:
        """Which positions the clicks tie to the first, in both directions."""
        from scipy.sparse.csgraph import connected_components

        graph = (self.matrix(self.shown).T @ self.matrix(self.clicks)).toarray() > 0
        labels = connected_components(graph, connection="strong")[1]
        return np.asarray(labels == labels[0])

    def inverse_information(self, weights: Array) -> Array:
        """For log examination below the first position, with attractiveness profiled out."""
        shares = self.matrix(weights / self.by_pair(weights)[self.pair])
        information = (
            np.diag(self.by_position(weights)) - (self.matrix(weights).T @ shares).toarray()
        )
        inverse = np.zeros((self.depth, self.depth))
        inverse[1:, 1:] = np.linalg.inv(information[1:, 1:])
        return inverse


class _Point(NamedTuple):
    """Examination by position, attractiveness by pair, and what follows for each cell."""

    seen: Array
    attractiveness: Array
    chance: Array
    miss: Array  # the variance of a cell's clicks over their mean
    likelihood: float


def pair_numbers(counts: pl.DataFrame, pair: list[str]) -> Array:
    """Number the pairs of rows that are sorted by them."""
    changes = pl.any_horizontal(pl.col(name) != pl.col(name).shift() for name in pair)
    return counts.select(changes.fill_null(False)).to_series().to_numpy().cumsum()


def fit(
    counts: pl.DataFrame,
    pair: list[str],
    depth: int | None = None,
    most_unlinked: float = MOST_UNLINKED,
) -> Curve:
    """Fit ``shown`` and ``clicks`` by ``position``, in rows sorted by ``pair`` and position.

    A position that no clicks link to the first gets no estimate. Such positions may hold the
    share ``most_unlinked`` of the rows.
    """
    counts = counts.select(*pair, "position", "shown", "clicks").filter(
        pl.col("shown") > 0, pl.col("position") <= min(depth or DEEPEST, DEEPEST)
    )
    present = np.bincount(counts["position"].to_numpy()) > 0
    positions, index = (
        np.flatnonzero(present),
        (present.cumsum() - 1)[counts["position"].to_numpy()],
    )
    if not len(positions) or positions[0] != 1:
        raise Unidentified("nothing is shown at position 1")
    numbers = pair_numbers(counts, pair)
    shown, clicks = counts["shown"].to_numpy(), counts["clicks"].to_numpy()
    if not 0 < clicks.sum() < shown.sum():
        raise Unidentified("it needs both clicked and unclicked impressions")
    every = Cells(numbers, index, shown, clicks, len(positions))
    cells = every.informative(np.ones(len(positions), bool))
    if not (linked := cells.linked())[1:].any():
        raise Unidentified("no clicked items appear both at the top and lower down")
    if shown[~linked[index]].sum() > most_unlinked * shown.sum():
        gap = int(linked.argmin())
        raise Unidentified(
            f"no clicked items link position {positions[gap]} to those above it",
            linked_depth=int(positions[gap - 1]) if gap > 1 else None,
        )
    cells = cells if linked.all() else every.informative(linked)

    examination, covariance, steps = _maximise(cells, _start(cells))
    at = positions[linked] - 1
    curve = Curve(np.full(at[-1] + 1, np.nan), np.zeros((at[-1] + 1, at[-1] + 1)), steps)
    curve.propensity[at] = examination / examination[0]
    curve.covariance[np.ix_(at, at)] = covariance
    return curve


def _start(cells: Cells) -> Array:
    """Newton's method on where each pair's clicks fall, given their number: a concave problem."""
    totals, logs = cells.by_pair(cells.clicks), np.zeros(cells.depth)
    for _ in range(MOST_STEPS):
        examinations = cells.shown * np.exp(logs)[cells.position]
        expected = examinations * (totals / cells.by_pair(examinations))[cells.pair]
        step = cells.inverse_information(expected) @ cells.by_position(cells.clicks - expected)
        size = np.ptp(step)
        logs += step / max(1, size)  # A step of this size cannot lower the likelihood.
        if size < TOLERANCE:
            break
    start: Array = 0.9 * np.exp(logs - logs.max())
    return start


def _maximise(cells: Cells, seen: Array) -> tuple[Array, Array, int]:
    """EM until examination settles. Gives it, the covariance of its logarithm, and the steps.

    EM alone needs thousands of steps when clicks are rare, so a Newton step follows each one. The
    likelihood is concave in the logarithms, and a step that would lower it is shortened.
    """
    pair, position, shown, clicks = cells.pair, cells.position, cells.shown, cells.clicks
    examinations = cells.by_pair(shown * seen[position])
    attractiveness = cells.by_pair(clicks) / examinations
    bernoulli = ((examinations >= WELL_SEEN) & (attractiveness < NEARLY_SURE))[pair]
    unclicked = shown - clicks * bernoulli

    def at(seen: Array, attractiveness: Array) -> _Point:
        chance = seen[position] * attractiveness[pair]
        # The Poisson likelihood takes over from the Bernoulli one where that nears its edge.
        bent = np.minimum(chance, NEARLY_SURE) * bernoulli
        miss = 1 - bent
        terms = clicks * np.log(chance) + unclicked * (np.log(miss) - (chance - bent) / miss)
        return _Point(seen, attractiveness, chance, miss, terms.sum())

    def climb(old: _Point, examination_by: Array, attractiveness_by: Array) -> _Point:
        """Multiply by these factors, or by the first of their square roots that is no worse."""
        for power in 0.5 ** np.arange(20):
            new = at(
                old.seen * examination_by**power, old.attractiveness * attractiveness_by**power
            )
            if new.likelihood >= old.likelihood * (1 + 1e-14):  # Allows for rounding.
                return new
        return old

    now, steps, moved = at(seen, attractiveness), 0, np.inf
    while moved > TOLERANCE and steps < MOST_STEPS:
        before, rest = now.seen, unclicked / now.miss
        examined = clicks + rest * now.seen[position] * np.maximum(1 - now.attractiveness, 0)[pair]
        attracted = clicks + rest * now.attractiveness[pair] * np.maximum(1 - now.seen, 0)[position]
        seen = cells.by_position(examined) / cells.by_position(shown)
        attractiveness = cells.by_pair(attracted) / cells.by_pair(shown)
        now = max(now, at(seen, attractiveness), key=lambda point: point.likelihood)

        expected = unclicked * now.chance / now.miss
        scores = clicks - expected
        weights = expected / np.where(now.chance < NEARLY_SURE, now.miss, 1)
        weights = np.maximum(weights, 0.1 * shown * now.chance)
        totals = cells.by_pair(weights)
        own = cells.by_pair(scores) / totals
        shift = cells.inverse_information(weights) @ cells.by_position(scores - weights * own[pair])
        own -= cells.by_pair(weights * shift[position]) / totals
        size = max(1, np.abs(shift).max(), np.abs(own).max())
        now = climb(now, np.exp(shift / size), np.exp(own / size))
        steps, moved = steps + 1, np.ptp(np.log(now.seen / before))

    # Where pairs disagree more than the model allows, their spread widens the intervals.
    inverse, by_pair = (
        cells.inverse_information(shown * now.chance / now.miss),
        cells.matrix(scores),
    )
    spread = inverse @ (by_pair.T @ by_pair).toarray() @ inverse
    widen = np.sqrt(np.append(1, np.maximum(1, spread.diagonal()[1:] / inverse.diagonal()[1:])))
    return now.seen, inverse * np.outer(widen, widen), steps
