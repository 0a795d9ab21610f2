"""Keeps users' sums in blocks of a few dozen rows, so that a fold works on whole arrays.

A user's rows share a block, which linear hashing chooses. Blocks are split in turn as rows are
added, so they stay small and the table is never rewritten at once.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.monitor.storage.packing import pack, unpack
from rankgauge.monitor.storage.tables import Tables

KEYS = ["user", "group"]
_ROWS = 32  # in a block, on average
_AT_ONCE = 8192  # blocks in memory


class UserBlocks:
    """Frames have ``KEYS`` and then the sums. Those are stored by position, with requests first.

    Each frame that is given back holds all the rows of its users.
    """

    def __init__(self, tables: Tables, names: Sequence[str]) -> None:
        self._tables, self._names = tables, list(names)
        sizes: list[int] = unpack(stored) if (stored := tables.state("blocks")) else [1, 0]
        self._blocks, self._rows = sizes

    def add(self, changes: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Add to the sums. Yields the touched users' rows before and after, in parts."""
        absent = {name: pl.lit(0.0) for name in self._names if name not in changes.columns}
        gains = changes.with_columns(**absent).select(*KEYS, *self._names)
        needed = (self._rows + gains["user"].n_unique()) // _ROWS
        old, self._blocks = self._blocks, max(self._blocks, needed)
        homes = _block_of(gains["user"].to_numpy(), old)
        splitting = _block_of(np.arange(old, self._blocks), old)
        touched = np.flatnonzero(np.bincount(np.append(homes, splitting)))
        for blocks in np.split(touched, range(_AT_ONCE, len(touched), _AT_ONCE)):
            stored, own = self._read(blocks), gains.filter(np.isin(homes, blocks))
            is_touched = stored["user"].is_in(own["user"].implode())
            before = stored.filter(is_touched)
            after = pl.concat([before, own]).group_by(KEYS).sum()
            self._write(blocks, pl.concat([stored.filter(~is_touched), after]))
            self._rows += len(after) - len(before)
            self._tables.put_state("blocks", pack([self._blocks, self._rows]))
            yield before, after

    def load(self, rows: pl.DataFrame) -> None:
        for _ in self.add(rows):
            pass

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for first in range(0, self._blocks, _AT_ONCE):
            yield self._read(np.arange(first, min(first + _AT_ONCE, self._blocks)))

    def busy(self, requests: int) -> pl.DataFrame:
        """The rows of every user with more requests than this, and of some others."""
        return self._read(np.array(self._tables.busy_blocks(requests)))

    def _read(self, blocks: Array) -> pl.DataFrame:
        """A block that was written before a sum was added has 0 for that sum."""
        by_width: dict[int, list[bytes]] = {len(self._names): []}
        for _, _, width, rows in self._tables.user_blocks(blocks.tolist()):
            by_width.setdefault(width, []).append(rows)
        frames = []
        for width, blobs in by_width.items():
            rows = np.frombuffer(b"".join(blobs), _record(width))
            sums = dict(zip(self._names, rows["sums"].T.copy(), strict=False))
            frames.append(pl.DataFrame({key: rows[key].copy() for key in KEYS} | sums))
        return pl.concat(frames, how="diagonal").fill_null(0)

    def _write(self, blocks: Array, frame: pl.DataFrame) -> None:
        """Replace these blocks, and fill those that are split off from them."""
        homes = _block_of(frame["user"].to_numpy(), self._blocks)
        busiest = pl.col(self._names[0]).sum().over("user").cast(pl.Int64)
        frame = frame.with_columns(_block=homes, _busiest=busiest).sort("_block")
        rows = np.empty(len(frame), _record(width := len(self._names)))
        rows["user"], rows["group"], rows["sums"] = (
            frame["user"],
            frame["group"],
            frame[self._names],
        )
        most = dict(frame.group_by("_block").agg(pl.max("_busiest")).iter_rows())
        numbers, blob = sorted({*most, *blocks.tolist()}), rows.tobytes()
        ends = (np.searchsorted(frame["_block"], numbers, "right") * rows.itemsize).tolist()
        self._tables.put_user_blocks(
            {
                "block": numbers,
                "busiest": [most.get(number, 0) for number in numbers],
                "width": [width] * len(numbers),
                "rows": [blob[start:end] for start, end in zip([0, *ends], ends, strict=False)],
            }
        )


def _block_of(hashes: Array, blocks: int) -> Array:
    """A hash's low bits, less the highest of them where that block is not split off yet."""
    span = 1 << (blocks - 1).bit_length()
    low = hashes & (span - 1)
    return np.where(low < blocks, low, low - span // 2)


def _record(width: int) -> np.dtype[Any]:
    return np.dtype([("user", "<i8"), ("group", "<i4"), ("sums", "<f8", (width,))])
