"""How far each group of users moves a fitted curve, and the intervals that follow from that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from rankgauge.base.kernels import Array
from rankgauge.base.ragged import starts_of
from rankgauge.clicks.pbm import Cells, Curve, pair_numbers
from rankgauge.clicks.traffic import SWAP_PAIR, Traffic, marked
from rankgauge.clicks.users import GROUPS, Users, degrees_of_freedom, jackknifed
from rankgauge.inputs.logs import Log


def allow_for_users(
    curves: Mapping[str, Curve], log: Log, traffic: Traffic, users: Users
) -> dict[str, Curve]:
    """The curves with users as the independent units. This reads the log once more."""
    residuals = {name: _Residuals.of(name, curve, traffic) for name, curve in curves.items()}
    influence = {name: np.zeros((GROUPS, len(curve.propensity))) for name, curve in curves.items()}
    for pages, groups in users.parts(log, traffic.columns):
        rows = marked(pages, traffic.swaps is not None)
        for name, own in residuals.items():
            influence[name] += own.influence(rows, pages.starts, groups)
    return {name: _widened(curve, influence[name], users.sizes) for name, curve in curves.items()}


def _widened(curve: Curve, influence: Array, sizes: Array) -> Curve:
    """The spread among users, topped up where it happens to fall short of the model's own."""
    influence, own = jackknifed(influence, sizes), curve.covariance.diagonal()
    among = influence.T @ influence
    short = np.sqrt(np.maximum(own - among.diagonal(), 0) / np.where(own > 0, own, 1))
    covariance = among + curve.covariance * np.outer(short, short)
    return replace(
        curve, covariance=covariance, degrees=degrees_of_freedom(sizes), influence=influence
    )


@dataclass(frozen=True)
class _Residuals:
    """A row in one of ``cells`` has the residual ``(outcome - chance) * scale``.

    The product of ``effects`` takes the cells' sums of residuals to changes of the log curve.
    """

    cells: pl.DataFrame  # the columns that tell which cell a row is in
    outcome: str
    chance: Array
    scale: Array
    effects: tuple[Any, ...]

    @classmethod
    def of(cls, model: str, curve: Curve, traffic: Traffic) -> Self:
        if model == "sdbn":
            return cls._of_cascade(curve, traffic.counts)
        if model == "swaps" and traffic.swaps is not None:
            return cls._of_pairs(curve, traffic.swaps, SWAP_PAIR)
        return cls._of_pairs(curve, traffic.counts, traffic.pair)

    @classmethod
    def _of_cascade(cls, curve: Curve, counts: pl.DataFrame) -> Self:
        share = np.nan_to_num(curve.propensity)
        reached = np.bincount(counts["position"].to_numpy() - 1, counts["reached"].to_numpy())
        cells = pl.DataFrame({"position": np.arange(len(share)) + 1})
        return cls(cells, "reached", share, 1 / np.maximum(reached[: len(share)], 1), ())

    @classmethod
    def _of_pairs(cls, curve: Curve, counts: pl.DataFrame, pair: list[str]) -> Self:
        """From the Poisson likelihood, with each pair's attractiveness profiled out."""
        from scipy.sparse import csr_array, eye_array, hstack

        known = np.flatnonzero(~np.isnan(curve.propensity))
        counts = counts.filter(pl.col("position") <= len(curve.propensity))
        place = known.searchsorted(counts["position"].to_numpy() - 1)
        shown, clicks = counts["shown"].to_numpy(), counts["clicks"].to_numpy()
        every = Cells(pair_numbers(counts, pair), place, shown, clicks, len(known))
        cells, seen = every.informative(len(known)), curve.propensity[known]
        looks = cells.by_pair(cells.shown * seen[cells.place])
        leverage = seen[cells.place] / looks[cells.pair]  # one row's share of its pair's looks
        chance = leverage * cells.by_pair(cells.clicks)[cells.pair]
        # A row of a rare pair hides part of its residual, unless one user has the whole pair.
        scale = np.ones(len(chance)) if "user" in pair else (1 - leverage).clip(1e-9) ** -0.5

        def indicator(numbers: Array, count: int) -> Any:
            rows = np.arange(len(numbers) + 1)
            return csr_array((np.ones(len(numbers)), numbers, rows), (len(numbers), count))

        # A cell's residual counts for its own place, less its pair's mean over places.
        sums = hstack([indicator(cells.place, len(known)), indicator(cells.pair, len(looks))])
        scores = hstack([eye_array(len(known)), -cells.matrix(cells.shown * leverage).T]).T
        inverse = np.zeros((len(known), len(curve.propensity)))
        inverse[:, known] = cells.inverse_information(cells.shown * chance)
        keys = counts.select(*pair, "position").filter(every.is_informative(len(known)))
        return cls(keys, "click", chance, scale, (sums.tocsr(), scores.tocsr(), inverse))

    def influence(self, rows: pl.DataFrame, starts: Array, groups: Array) -> Array:
        """A row for each group, from some pages and the group of each."""
        from scipy.sparse import csr_array, issparse

        numbered = self.cells.with_row_index("cell")
        keys = rows.select(self.cells.columns).cast(self.cells.schema)
        found = keys.join(numbered, keys.columns, "left", maintain_order="left")["cell"]
        inside, cell = found.is_not_null().to_numpy(), found.drop_nulls().to_numpy()
        residual = (rows[self.outcome].to_numpy()[inside] - self.chance[cell]) * self.scale[cell]
        by_page = csr_array(
            (residual, cell, starts_of(inside)[starts]), (len(groups), len(numbered))
        )
        pages = np.arange(len(groups))
        total = csr_array((np.ones(len(pages)), (groups, pages)), (GROUPS, len(pages))) @ by_page
        for effect in self.effects:
            total = total @ effect
        return np.asarray(total.toarray() if issparse(total) else total)
