"""What every reader gives: named columns, and their rows as stored, a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from rankgauge.base.results import Finding
from rankgauge.inputs.tables.changes import stamp

BATCH_ROWS = 1 << 19


@dataclass(frozen=True)
class Chunk:
    """Rows, and where each came from: ``unit`` number ``first`` onwards, or ``numbers``."""

    frame: pl.DataFrame
    unit: str = "row"
    first: int = 0
    numbers: pl.Series | None = None

    def place(self, row: int) -> str:
        return f"{self.unit} {self.first + row if self.numbers is None else self.numbers[row]}"

    def row_numbers(self) -> pl.Series:
        if self.numbers is None:
            return pl.int_range(self.first, self.first + self.frame.height, eager=True)
        return self.numbers

    def keep(self, wanted: pl.Series) -> "Chunk":
        if wanted.all():
            return self
        numbers = self.row_numbers().filter(wanted)
        return replace(self, frame=self.frame.filter(wanted), numbers=numbers)

    def without_blank_rows(self) -> "Chunk":
        if not all(column.null_count() for column in self.frame):
            return self
        return self.keep(self.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())


class Reader(ABC):
    """A table as it is stored. ``open_table`` takes any subclass."""

    in_memory = False
    counts_rows = False  # Whether a row is known simply by its index.
    decimal_comma = False  # Whether 1,234 is a little over one, unless the column shows otherwise.
    parses_numbers = False  # Whether it rounds the columns in ``numbers`` to floats.
    rereadable = True  # Whether a pass may begin while another is under way.
    can_change_unseen = False  # Whether ``has_changed`` could miss a change.
    inferred_order: str | None = None  # "rank" or "score", if the first rows alone decided that
    _paths: Sequence[str] = ()

    def __init__(self, name: str, columns: Sequence[str]) -> None:
        self.name, self.columns = name, list(columns)
        self.findings: dict[str, Finding] = {}

    @abstractmethod
    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """At least ``columns``, afresh on each call; those in ``numbers`` may come as floats."""

    def whole(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """The same rows for a caller that will hold them all."""
        return self.chunks(columns, numbers)

    def sample(self, columns: Sequence[str]) -> pl.DataFrame:
        """The first few rows."""
        return next((chunk.frame.head(100) for chunk in self.chunks(columns)), pl.DataFrame())

    def values_of(self, column: str) -> Iterator[list[Any]]:
        """Some distinct values of the first rows, and then of each chunk."""
        yield self.sample([column]).get_column(column, default=pl.Series()).to_list()
        for chunk in self.chunks([column]):
            values = chunk.frame[column]
            yield (values if values.dtype == pl.Object else values.unique()).head(100).to_list()

    def watch(self, paths: Sequence[str]) -> None:
        """Remember the state of the files that each pass reads."""
        self._paths, self._stamp = paths, stamp(paths)

    def has_changed(self) -> bool:
        """Whether a pass would now give other rows than the first one did."""
        return bool(self._paths) and stamp(self._paths) != self._stamp

    def share_read(self, rows: int) -> float | None:
        """How far a pass that has given ``rows`` rows has come, from 0 to 1, if that is known."""
        return None

    def note(self, code: str, message: str) -> None:
        """Record a finding. A second pass replaces what the first one found."""
        self.findings[code] = Finding(code, f"{self.name}: {message}")


class Loaded(Reader):
    """A file that had to be read in one piece."""

    def __init__(self, name: str, chunk: Chunk) -> None:
        super().__init__(name, chunk.frame.columns)
        self._chunk = chunk

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        yield self._chunk

    def watch(self, paths: Sequence[str]) -> None:
        """The files are not read again."""
