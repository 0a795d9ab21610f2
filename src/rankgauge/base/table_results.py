"""Results that are a table for the next step, such as a run or a truth."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import polars as pl

from rankgauge.base.display import Block, Grid
from rankgauge.base.results import Result


class TableResult(Result):
    """Any reader of Arrow streams takes it as its rows, and ``result[name]`` is a column."""

    table: pl.DataFrame

    @abstractmethod
    def summary(self) -> str:
        """What the table holds, in one line with no full stop."""

    def stored(self) -> pl.DataFrame:
        """The rows that a file or the next step gets."""
        return self.table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.stored().__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return len(self.table)

    def _entries(self) -> Mapping[str, pl.Series]:
        return self.table.to_dict()

    def _preview(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Block:
        """The summary, over the table's first ``rows``."""
        more = f". The first {len(rows)}:" if len(self) > len(rows) else ":"
        return Grid(header, rows, self.summary() + more) if rows else f"{self.summary()}."
