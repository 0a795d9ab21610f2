"""Sums by key that add up over a log's parts."""

from collections.abc import Sequence

import polars as pl

from rankgauge.inputs.parts import deal, joined

_BUCKETS = 32  # Merging one at a time needs little room, and stays in the processor's cache.


class Sums:
    """Memory follows the number of distinct keys, not of rows."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = list(dict.fromkeys(keys))
        self._buckets: dict[int, list[pl.DataFrame]] = {}

    def add(self, rows: pl.DataFrame, **sums: pl.Expr) -> None:
        """Add the aggregates ``sums`` of ``rows``. One named ``largest`` is a maximum."""
        totals = rows.lazy().group_by(self._keys).agg(**sums).collect()
        totals = totals.cast(dict.fromkeys(sums, pl.Float64))
        for bucket, piece in (deal(totals, self._keys[0], _BUCKETS) or {0: totals}).items():
            frames = self._buckets.setdefault(bucket, [])
            frames.append(piece)
            if sum(map(len, frames[1:])) > len(frames[0]):
                self._merge(frames)

    def total(self) -> pl.DataFrame:
        """Sorted by key, so that results do not depend on the order of rows."""
        merged = [self._merge(frames) for frames in self._buckets.values()]
        return pl.concat(merged, how="vertical_relaxed").sort(self._keys)

    def _merge(self, frames: list[pl.DataFrame]) -> pl.DataFrame:
        if len(frames) > 1:
            rows = joined(frames)
            names = [name for name in rows.columns if name not in self._keys]
            merged = (pl.max(name) if name == "largest" else pl.sum(name) for name in names)
            frames[:] = [rows.group_by(self._keys).agg(merged)]
        return frames[0]
