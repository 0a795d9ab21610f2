"""Sums by key that add up over a log's parts."""

from collections.abc import Sequence

import polars as pl

from rankgauge.inputs.spilling import deal, joined

_BUCKETS = 32  # Merging one at a time needs little room, and stays in the processor's cache.


class Sums:
    """Memory follows the number of distinct keys, not of rows."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = list(dict.fromkeys(keys))
        self._buckets: dict[int, list[pl.DataFrame]] = {}
        self._latest = pl.DataFrame()  # Dealt only when more follows, which it often does not.

    def add(self, rows: pl.DataFrame, **sums: pl.Expr) -> None:
        """Add the aggregates ``sums`` of ``rows``. One named ``largest`` is a maximum."""
        self._deal()
        totals = rows.lazy().group_by(self._keys).agg(**sums).collect()
        self._latest = totals.cast(dict.fromkeys(sums, pl.Float64))

    def total(self) -> pl.DataFrame:
        """Sorted by key, so that results do not depend on the order of rows."""
        if self._buckets:
            self._deal()
        merged = [self._merge(frames) for frames in self._buckets.values()] or [self._latest]
        return pl.concat(merged, how="vertical_relaxed").sort(self._keys)

    def _deal(self) -> None:
        totals, self._latest = self._latest, self._latest.clear()
        for bucket, piece in (deal(totals, self._keys[0], _BUCKETS) if len(totals) else {}).items():
            frames = self._buckets.setdefault(bucket, [])
            frames.append(piece)
            if sum(map(len, frames[1:])) > len(frames[0]):
                self._merge(frames)

    def _merge(self, frames: list[pl.DataFrame]) -> pl.DataFrame:
        if len(frames) > 1:
            rows = joined(frames)
            names = [name for name in rows.columns if name not in self._keys]
            merged = (pl.max(name) if name == "largest" else pl.sum(name) for name in names)
            frames[:] = [rows.group_by(self._keys).agg(merged)]
        return frames[0]
