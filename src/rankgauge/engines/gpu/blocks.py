"""Lays queries out as the rows of rectangular tensors, and reduces those on their device."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from rankgauge.base.ragged import Array, owners, rows_between, starts_of
from rankgauge.engines.gpu.host import to_host
from rankgauge.inputs.arrays.matrices import Cells

Tensor = Any
_LANES = 1024


@dataclass(frozen=True)
class Block:
    """Some queries of flat data in which query ``q`` owns ``starts[q]:starts[q + 1]``."""

    starts: Array
    queries: Array  # ascending
    device: Any

    @cached_property
    def lengths(self) -> Array:
        return np.asarray(self.starts[self.queries + 1] - self.starts[self.queries])

    @cached_property
    def width(self) -> int:
        return int(self.lengths.max(initial=1))

    @cached_property
    def padding(self) -> Tensor | None:
        """The cells past the end of their query, if there are any."""
        if self.lengths.min() == self.width:
            return None
        return torch.arange(self.width, device=self.device) >= self.send(self.lengths)[:, None]

    def split(self, rows: int) -> Iterator["Block"]:
        for at in range(0, len(self.queries), rows):
            yield Block(self.starts, self.queries[at : at + rows], self.device)

    def send(self, array: Array) -> Tensor:
        return torch.tensor(array, device=self.device)

    def of(self, flat: Tensor) -> Tensor:
        """These queries' values; a view where they lie together. Padding holds any value."""
        low, high = self.starts[self.queries[0]], self.starts[self.queries[-1] + 1]
        if self.padding is None and high - low == len(self.queries) * self.width:
            return flat[low:high].view(-1, self.width)
        columns = torch.arange(self.width, device=self.device)
        return flat[
            (self.send(self.starts[self.queries])[:, None] + columns).clamp(max=len(flat) - 1)
        ]

    def locate(self, cells: Cells) -> tuple[Array, Array, Array]:
        """The row, column and value of these queries' cells."""
        lows, highs = cells.starts[self.queries], cells.starts[self.queries + 1]
        rows, picked = owners(starts_of(highs - lows)), rows_between(lows, highs)
        return rows, cells.positions[picked] - self.starts[self.queries][rows], cells.values[picked]

    def scatter(self, height: int, rows: Array, columns: Array, values: Array) -> Tensor:
        """Rows as wide as the block, which are zero except at these cells."""
        sent = self.send(values)
        spread = sent.new_zeros(height, self.width)
        spread[self.send(rows), self.send(columns)] = sent
        return spread


def blocks(starts: Array, device: Any) -> Iterator[Block]:
    """Queries of like length go together, so padding at most doubles the work."""
    sizes = np.frexp(np.diff(starts))[1]
    return (Block(starts, np.flatnonzero(sizes == size), device) for size in np.unique(sizes))


def sortable(tensor: Tensor) -> Tensor:
    """The same numbers in a type that every operation here takes."""
    if tensor.dtype == torch.bool:
        return tensor.view(torch.uint8)
    if tensor.is_floating_point():
        return tensor if tensor.element_size() > 1 else tensor.float()
    return tensor if tensor.is_signed() or tensor.element_size() == 1 else tensor.long()


def lowered(values: Tensor, absent: Tensor | None) -> Tensor:
    """``values`` with the least number of their type in the absent cells."""
    least = -np.inf if values.is_floating_point() else torch.iinfo(values.dtype).min
    return values if absent is None else values.masked_fill(absent, least)


def at_least(values: Tensor, lowest: float) -> Tensor:
    """``values >= lowest``, without rounding ``lowest`` to their type."""
    limits = (torch.finfo if values.is_floating_point() else torch.iinfo)(values.dtype)
    clipped = min(max(lowest, limits.min), limits.max)
    bound = torch.tensor(clipped, dtype=values.dtype).item()
    return values >= bound if bound >= lowest else values > bound


def largest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """``topk`` by row, with NaN first.

    A long row is split into lanes. Its best values lie in the lanes with the best maxima, so one
    plain pass over the memory replaces the several that selection makes.
    """
    (rows, width), device = values.shape, values.device
    if width < 4 * _LANES or 8 * count > _LANES:
        return tuple(values.topk(min(count, width)))
    even_width = width - width % _LANES
    lanes = values[:, :even_width].unflatten(1, (-1, _LANES)).amax(1).topk(count).indices
    columns = (lanes[:, :, None] + torch.arange(0, even_width, _LANES, device=device)).flatten(1)
    columns = torch.cat(
        [columns, torch.arange(even_width, width, device=device).expand(rows, -1)], 1
    )
    best, indices = values.gather(1, columns).topk(count)
    return best, columns.gather(1, indices)


def histogram(values: Tensor, wanted: Tensor | None) -> tuple[Array, Array, Array]:
    """Each row's distinct values among the wanted cells, descending: row, value and count."""
    wanted = torch.ones_like(values, dtype=torch.bool) if wanted is None else wanted
    distinct, codes = values[wanted].unique(return_inverse=True)
    levels = max(len(distinct), 1)
    rows = torch.repeat_interleave(wanted.sum(1))
    keys, counts = map(to_host, (rows * levels + (levels - 1 - codes)).unique(return_counts=True))
    return keys // levels, to_host(distinct)[::-1][keys % levels], counts
