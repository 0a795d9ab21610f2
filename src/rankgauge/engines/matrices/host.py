"""The operations on a matrix run's tiles, in NumPy."""

from typing import Any

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.scoring.ordering import comparable


class Host:
    """``engines.gpu.tiles.Device`` has the same operations in torch."""

    queries, cells = 256, 1 << 18  # A tile of this size stays in the processor's cache.
    rounding = 0.0  # the relative error of a product, beyond that of 32-bit arithmetic

    def put(self, values: Array) -> Any:
        return values

    def fetch(self, values: Any) -> Array:
        return np.asarray(values)

    def product(self, queries: Any, items: Any) -> Any:
        return queries @ items.T

    def floats(self, values: Any, bits: int) -> Any:
        return comparable(values, bits)

    def kth_best(self, tile: Any, k: int) -> Array:
        """Each row's kth highest score; NaN or minus infinity where it has fewer."""
        return np.asarray(-np.partition(-tile, k - 1)[:, k - 1])

    def reaching(self, tile: Any, floors: Array) -> tuple[Array, Array]:
        """The flat positions of the cells at or above their row's floor, and their scores."""
        cells = np.flatnonzero(tile >= floors.astype(tile.dtype)[:, None])
        return cells, tile.take(cells)
