"""The operations on a matrix run's tiles, in NumPy."""

from typing import Any

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.scoring.ordering import comparable

_STRIPS = 8


class Host:
    """``engines.gpu.tiles.Device`` has the same operations in torch."""

    queries, cells = 512, 1 << 18  # A tile of this size stays in the processor's cache.
    rounding = 0.0  # the relative error of a product, beyond that of 32-bit arithmetic

    def put(self, values: Array) -> Any:
        return values

    def fetch(self, values: Any) -> Array:
        return np.asarray(values)

    def product(self, queries: Any, items: Any) -> Any:
        return (items @ queries.T).T  # Each column lies together, which ``reaching`` reads fastest.

    def floats(self, values: Any, bits: int) -> Any:
        return comparable(values, bits)

    def kth_best(self, tile: Any, k: int) -> Array:
        """Each row's kth highest score; NaN or minus infinity where it has fewer."""
        return np.asarray(-np.partition(np.negative(tile, order="C"), k - 1)[:, k - 1])

    def reaching(self, tile: Any, floors: Array) -> tuple[Array, Array, Array]:
        """The rows, columns and scores of the cells at or above their row's floor."""
        floors, (count, width) = floors.astype(tile.dtype), tile.shape
        if width % _STRIPS or not tile.flags.f_contiguous:
            rows, columns = np.divmod(np.flatnonzero(tile >= floors[:, None]), width)
            return rows, columns, tile[rows, columns]
        # The maximum of strips laid over each other is quick to take, and rules out most cells.
        strips = tile.T.reshape(_STRIPS, -1)
        spots = (np.fmax.reduce(strips).reshape(-1, count) >= floors).ravel().nonzero()[0]
        scores, rows = strips.take(spots, axis=1), spots % count
        strip, spot = np.divmod((scores >= floors.take(rows)).ravel().nonzero()[0], len(spots))
        columns = strip * (width // _STRIPS) + spots.take(spot) // count
        return rows.take(spot), columns, scores[strip, spot]
