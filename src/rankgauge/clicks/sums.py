"""Sums by key that add up over a log's parts."""

from collections.abc import Sequence

import polars as pl


class Sums:
    """Memory follows the number of distinct keys, not of rows."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = list(dict.fromkeys(keys))
        self._frames: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame, **sums: pl.Expr) -> None:
        """Add the aggregates ``sums`` of ``rows``. One named ``largest`` is a maximum."""
        totals = rows.lazy().group_by(self._keys).agg(**sums).collect()
        self._frames.append(totals.cast(dict.fromkeys(sums, pl.Float64)))
        if sum(map(len, self._frames[1:])) > len(self._frames[0]):
            self._merge()

    def total(self) -> pl.DataFrame:
        """Sorted by key, so that results do not depend on the order of rows."""
        self._merge()
        return self._frames[0].sort(self._keys)

    def _merge(self) -> None:
        if len(self._frames) > 1:
            rows = pl.concat(self._frames, how="vertical_relaxed")
            names = [name for name in rows.columns if name not in self._keys]
            merged = (pl.max(name) if name == "largest" else pl.sum(name) for name in names)
            self._frames = [rows.group_by(self._keys).agg(merged)]
