"""The operations on a matrix run's tiles, on the device that holds its tensors."""

from typing import Any

import numpy as np
import torch

from rankgauge.base.ragged import Array
from rankgauge.engines.gpu.host import has_float64, to_host
from rankgauge.engines.matrices.host import Host


class Device(Host):
    """Only the cells that may reach the depth come back to the host."""

    queries, cells = 2048, 1 << 25

    def __init__(self, device: Any) -> None:
        self._device = device
        try:
            full = torch.get_float32_matmul_precision() == "highest"
        except RuntimeError:  # It was set for some back ends only.
            full = False
        self.rounding = 0.0 if full else 2.0**-6  # Products may keep only bfloat16's digits.

    def put(self, values: Array) -> Any:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self._device)

    def fetch(self, values: Any) -> Array:
        return np.asarray(to_host(values))

    def product(self, queries: Any, items: Any) -> Any:
        with torch.autocast(self._device.type, enabled=False):
            return queries @ items.T

    def floats(self, values: Any, bits: int) -> Any:
        if bits == 32 or values.element_size() < 4 or values.dtype == torch.float32:
            return values.float()
        return (values if has_float64(self._device) else values.cpu()).double()

    def kth_best(self, tile: Any, k: int) -> Array:
        return self.fetch(tile.masked_fill(tile.isnan(), -np.inf).topk(k).values[:, -1])

    def reaching(self, tile: Any, floors: Array) -> tuple[Array, Array, Array]:
        lowest = torch.from_numpy(floors).to(tile.dtype).to(tile.device)
        rows, columns = (tile >= lowest[:, None]).nonzero(as_tuple=True)
        return self.fetch(rows), self.fetch(columns), self.fetch(tile[rows, columns])
