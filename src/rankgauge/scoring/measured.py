"""Each query's values, and the checks that apply to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.scoring.checks import Check
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.exposure import Exposure


@dataclass(frozen=True)
class Measured:
    """A value is NaN where its query does not count in that metric.

    ``flags`` has a mask for each check that applies to some query. ``matched`` says whether any
    ranked item has a judgment. ``exposure`` has the items behind each metric over all queries.
    """

    size: int
    values: dict[Metric, Array]
    flags: dict[Check, Array] = field(default_factory=dict)
    matched: bool = True
    exposure: dict[Metric, Exposure] = field(default_factory=dict)

    @property
    def counted(self) -> Array:
        """Whether each query counts in any metric."""
        first, *others = self.values.values()
        counted: Array = first == first
        for values in others:
            counted |= values == values
        return counted

    def flag(self, check: Check, queries: Array | None) -> None:
        """Record that a check applies to the queries that a mask or an index picks."""
        if queries is not None and (queries.any() if queries.dtype == bool else len(queries)):
            self.flags.setdefault(check, np.zeros(self.size, bool))[queries] = True

    def take(self, queries: Array) -> "Measured":
        values = {metric: column[queries] for metric, column in self.values.items()}
        flags = {check: mask[queries] for check, mask in self.flags.items()}
        exposure = {metric: items.take(queries) for metric, items in self.exposure.items()}
        return Measured(len(queries), values, flags, self.matched, exposure)

    @classmethod
    def join(cls, parts: Sequence["Measured"]) -> "Measured":
        """The queries of each part, one part after another."""
        if len(parts) == 1:
            return parts[0]
        values = {m: np.concatenate([part.values[m] for part in parts]) for m in parts[0].values}
        flags = {
            check: np.concatenate([p.flags.get(check, np.zeros(p.size, bool)) for p in parts])
            for check in {check for part in parts for check in part.flags}
        }
        sizes = [part.size for part in parts]
        exposure = {
            m: Exposure.join([part.exposure[m] for part in parts], sizes) for m in parts[0].exposure
        }
        return cls(sum(sizes), values, flags, any(p.matched for p in parts), exposure)

    @classmethod
    def beside(cls, parts: Sequence["Measured"], first: Sequence[Metric]) -> "Measured":
        """The metrics of parts that hold the same queries, led by ``first``."""
        if len(parts) == 1:
            return parts[0]
        values = {metric: column for part in parts for metric, column in part.values.items()}
        values = {metric: values[metric] for metric in first} | values
        whole = cls(parts[0].size, values, {}, any(part.matched for part in parts))
        for part in parts:
            whole.exposure.update(part.exposure)
            for check, mask in part.flags.items():
                whole.flag(check, mask)
        return whole
