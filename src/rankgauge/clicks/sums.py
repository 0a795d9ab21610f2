"""Sums by key that add up over a log's parts."""

from collections.abc import Mapping, Sequence

import polars as pl

from rankgauge.inputs.keys.spilling import by_bucket, joined

_BUCKETS = 32  # Merging one at a time needs little room, and stays in the processor's cache.
_WORTH_PACKING = 100_000  # rows


class Sums:
    """Memory follows the number of distinct keys, not of rows."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = list(dict.fromkeys(keys))
        self._buckets: dict[int, list[pl.DataFrame]] = {}
        self._latest = pl.DataFrame()  # It goes into buckets only if more rows follow.

    def add(self, rows: pl.DataFrame, **sums: pl.Expr) -> None:
        """Add the aggregates ``sums`` of ``rows``. One named ``largest`` is a maximum."""
        self._fill_buckets()
        totals = _grouped(rows, self._keys, sums)
        self._latest = totals.cast(dict.fromkeys(sums, pl.Float64))

    def total(self) -> pl.DataFrame:
        """Sorted by key, so that results do not depend on the order of rows."""
        if self._buckets:
            self._fill_buckets()
            self._latest = joined(self._merge(self._buckets.pop(b)) for b in [*self._buckets])
        packing = _packing(self._latest, self._keys)
        self._latest = self._latest.sort(self._keys if packing is None else packing[0])
        return self._latest

    def _fill_buckets(self) -> None:
        totals, self._latest = self._latest, self._latest.clear()
        for bucket, piece in (
            by_bucket(totals, self._keys[0], _BUCKETS) if len(totals) else {}
        ).items():
            frames = self._buckets.setdefault(bucket, [])
            frames.append(piece)
            if sum(map(len, frames[1:])) > len(frames[0]):
                self._merge(frames)

    def _merge(self, frames: list[pl.DataFrame]) -> pl.DataFrame:
        if len(frames) > 1:
            rows = joined(frames)
            names = [name for name in rows.columns if name not in self._keys]
            merged = {name: pl.max(name) if name == "largest" else pl.sum(name) for name in names}
            frames[:] = [_grouped(rows, self._keys, merged)]
        return frames[0]


def _grouped(rows: pl.DataFrame, keys: list[str], sums: Mapping[str, pl.Expr]) -> pl.DataFrame:
    if (packing := _packing(rows, keys)) is None:
        return rows.lazy().group_by(keys).agg(**sums).collect()
    packed, unpacked = packing
    return rows.lazy().group_by(packed).agg(**sums).select(*unpacked, *sums).collect()


def _packing(rows: pl.DataFrame, keys: list[str]) -> tuple[pl.Expr, list[pl.Expr]] | None:
    """Integer keys as one number, which groups and sorts alike but twice as fast; and back."""
    if len(keys) < 2 or len(rows) < _WORTH_PACKING or set(rows[keys].dtypes) != {pl.Int64}:
        return None
    lows, highs = (ends.row(0) for ends in (rows[keys].min(), rows[keys].max()))
    packed, unpacked, step = pl.lit(0, pl.Int64), list[pl.Expr](), 1
    for key, low, high in zip(keys[::-1], lows[::-1], highs[::-1], strict=True):
        if low is None or step * (high - low + 2) >= 2**63:
            return None
        packed += (pl.col(key) - low + 1).fill_null(0) * step  # Null sorts first.
        digit = pl.col("#key") // step % (high - low + 2)
        unpacked.insert(0, pl.when(digit > 0).then(digit - 1 + low).alias(key))
        step *= high - low + 2
    return packed.alias("#key"), unpacked
