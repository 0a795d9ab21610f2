"""How far each group of users moves a fitted curve, and the intervals that follow from that."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from rankgauge.base.ragged import CHUNK_ROWS, Array, chunks
from rankgauge.base.threads import in_threads
from rankgauge.clicks.pbm import Cells, Curve, pair_numbers
from rankgauge.clicks.traffic import Traffic, model_rows
from rankgauge.clicks.users import GROUPS, Users, degrees_of_freedom, jackknifed
from rankgauge.inputs.logs import Log, Pages

_CELL = np.dtype([("pair", "i4"), ("position", "i4"), ("chance", "f8"), ("scale", "f8")])


def allow_for_users(
    curves: Mapping[str, Curve], log: Log, traffic: Traffic, users: Users
) -> dict[str, Curve]:
    """The curves with users as the independent units. This reads the log once more."""
    measures: dict[str, Callable[[Pages, Array], Array]] = {
        name: _Residuals.of(curves[name], counts, pair).influence
        for name, (counts, pair) in traffic.tables.items()
        if name in curves
    }
    if "sdbn" in curves:
        measures["sdbn"] = partial(_cascade_influence, curves["sdbn"], traffic.counts)
    influence = {name: np.zeros((GROUPS, len(curve.propensity))) for name, curve in curves.items()}
    for pages, groups in users.parts(log, traffic.columns):
        pages = replace(pages, rows=model_rows(pages))
        for name, measure in measures.items():
            influence[name] += measure(pages, groups)
    return {name: _widened(curve, influence[name], users.sizes) for name, curve in curves.items()}


def allow_for_users_in_pbm(
    curve: Curve,
    counts: pl.DataFrame,
    pair: list[str],
    parts: Iterable[tuple[Pages, Array]],
    users: Users,
) -> Curve:
    """The same for one curve that was fitted to ``counts``, from ``users.parts`` of their rows."""
    residuals = _Residuals.of(curve, counts, pair)
    influence = np.zeros((GROUPS, len(curve.propensity)))
    for pages, groups in parts:
        influence += residuals.influence(pages, groups)
    return _widened(curve, influence, users.sizes)


def _widened(curve: Curve, influence: Array, sizes: Array) -> Curve:
    """The spread among users, topped up where it happens to fall short of the model's own."""
    influence, own = jackknifed(influence, sizes), curve.covariance.diagonal()
    among = influence.T @ influence
    short = np.sqrt(np.maximum(own - among.diagonal(), 0) / np.where(own > 0, own, 1))
    covariance = among + curve.covariance * np.outer(short, short)
    return replace(
        curve, covariance=covariance, degrees=degrees_of_freedom(sizes), influence=influence
    )


def _cascade_influence(curve: Curve, counts: pl.DataFrame, pages: Pages, groups: Array) -> Array:
    """Each group's examined rows less the expected number, as a share of all examined rows."""
    share, width = np.nan_to_num(curve.propensity), len(curve.propensity) + 2

    def count(span: slice) -> Array:
        rows, starts = _chunk(pages, span)
        slots = (groups[span] * width).repeat(np.diff(starts))
        slots += rows["position"].to_numpy().clip(max=width - 1)
        return np.bincount(2 * slots + rows["examined"].to_numpy(), minlength=2 * GROUPS * width)

    sums = np.sum(in_threads(count, chunks(pages.starts)), axis=0).reshape(GROUPS, width, 2)[
        :, 1:-1
    ]
    positions = counts["position"].to_numpy().clip(max=width - 1)
    examined = np.bincount(positions, counts["examined"].to_numpy(), width)[1:-1]
    return np.asarray((sums[..., 1] - share * sums.sum(2)) / np.maximum(examined, 1))


def _chunk(pages: Pages, span: slice) -> tuple[pl.DataFrame, Array]:
    """The rows of some pages, and where each page starts among them."""
    starts = pages.starts[span.start : span.stop + 1]
    return pages.rows[int(starts[0]) : int(starts[-1])], starts - starts[0]


@dataclass(frozen=True)
class _Residuals:
    """A row in one of ``cells`` has the residual ``(click - chance) * scale``.

    It counts for its own position, less its pair's ``shares`` of the positions. ``inverse`` takes
    such sums to changes of the log curve.
    """

    schema: pl.Schema  # the columns that give a row's cell: the pair and position
    hashes: Array  # of each cell's values in them, ascending
    cells: Array  # a ``_CELL`` for each, in that order
    shares: Any
    inverse: Array

    @classmethod
    def of(cls, curve: Curve, counts: pl.DataFrame, pair: list[str]) -> Self:
        """From the Poisson likelihood, with each pair's attractiveness profiled out."""
        known = np.flatnonzero(~np.isnan(curve.propensity))
        counts = counts.select(*pair, "position", "shown", "clicks")
        counts = counts.filter(curve.knows(counts["position"].to_numpy()))
        position = known.searchsorted(counts["position"].to_numpy() - 1)
        shown, clicks = counts["shown"].to_numpy(), counts["clicks"].to_numpy()
        every = Cells(pair_numbers(counts, pair), position, shown, clicks, len(known))
        everywhere = np.ones(len(known), bool)
        cells, seen = every.informative(everywhere), curve.propensity[known]
        examinations = cells.by_pair(cells.shown * seen[cells.position])
        # This is a row's share of its pair's total.
        leverage = seen[cells.position] / examinations[cells.pair]
        chance = leverage * cells.by_pair(cells.clicks)[cells.pair]
        # A row of a rare pair hides part of its residual, unless one user has the whole pair.
        scale = np.ones(len(chance)) if "user" in pair else (1 - leverage).clip(1e-9) ** -0.5
        inverse = np.zeros((len(known), len(curve.propensity)))
        inverse[:, known] = cells.inverse_information(cells.shown * chance)
        keys = counts.select(*pair, "position")
        hashes = _hashes(keys, keys.schema)[every.is_informative(everywhere)]
        order = hashes.argsort()
        records = np.rec.fromarrays([cells.pair, cells.position, chance, scale], _CELL)
        shares = cells.matrix(cells.shown * leverage)
        if len(examinations) * len(known) <= 4 * shares.nnz:  # It multiplies faster when dense.
            shares = shares.toarray()
        return cls(keys.schema, hashes[order], records.take(order), shares, inverse)

    def influence(self, pages: Pages, groups: Array) -> Array:
        """A row for each group, from some pages and the group of each."""
        from scipy.sparse import csr_array

        def of_chunk(span: slice) -> Array:
            rows, starts = _chunk(pages, span)
            hashes, found = _hashes(rows, self.schema), np.empty(len(rows), np.int64)
            order = hashes.argsort()  # A search in ascending order stays in the processor's cache.
            found[order] = self.hashes.searchsorted(hashes[order]).clip(max=len(self.hashes) - 1)
            cells, (pairs, depth) = self.cells.take(found), self.shares.shape
            residual = (rows["click"].to_numpy() - cells["chance"]) * cells["scale"]
            residual[self.hashes.take(found) != hashes] = 0  # These say nothing about the curve.
            group = groups[span].repeat(np.diff(starts))
            own = np.bincount(group * depth + cells["position"], residual, GROUPS * depth)
            by_pair = csr_array((residual, (group, cells["pair"])), (GROUPS, pairs))
            return np.asarray(own.reshape(GROUPS, depth) - by_pair @ self.shares)

        sums = in_threads(of_chunk, chunks(pages.starts, CHUNK_ROWS // 2))
        return np.asarray(np.sum(sums, axis=0) @ self.inverse)


def _hashes(rows: pl.DataFrame, schema: pl.Schema) -> Array:
    """One hash is found several times faster than its columns. A collision moves one residual."""
    key = pl.struct(pl.col(name).cast(kind) for name, kind in schema.items())
    return rows.select(key.hash()).to_series().to_numpy()
