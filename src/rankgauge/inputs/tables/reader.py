"""What every reader gives: named columns, and their rows as stored, a chunk at a time."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from rankgauge.base.results import Finding
from rankgauge.inputs.tables.changes import stamp

BATCH_ROWS = 1 << 19
LIST_IN_TEXT = re.compile(r"\[|\d ([\w-]+ )?[\w-]*\d")


@dataclass(frozen=True)
class Chunk:
    """Rows, and where each came from: ``unit`` number ``first`` onwards, or ``numbers``."""

    frame: pl.DataFrame
    unit: str = "row"
    first: int = 0
    numbers: pl.Series | None = None

    def place(self, row: int) -> str:
        return f"{self.unit} {self.first + row if self.numbers is None else self.numbers[row]!r}"

    def row_numbers(self) -> pl.Series:
        if self.numbers is None:
            return pl.int_range(self.first, self.first + self.frame.height, eager=True)
        return self.numbers

    def head(self, rows: int) -> "Chunk":
        numbers = None if self.numbers is None else self.numbers.head(rows)
        return replace(self, frame=self.frame.head(rows), numbers=numbers)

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
    nested: Sequence[str] = ()  # the columns that hold lists or records
    holds_objects = False  # Whether its records are Python's, each with keys of its own.
    by_item: str | None = None  # the column whose lists or dicts are known to hold the items
    is_text = False  # Whether people may have typed it, so that stray spaces mean nothing.
    keeps_order = True  # Whether every pass gives the rows in the same order.
    lists_results = False  # Whether its rows are results, some of which may have no grade yet.
    from_lists = False  # Whether its rows are the entries of lists, which may be empty.
    ranked_by_list = False  # Whether a row's rank is its position in a list.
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

    def may_spell_lists(self, column: str) -> bool:
        """Whether a glance shows brackets or spaced ids, so that the column is worth a look."""
        return False

    def empty_lists(self, column: str) -> Iterator[Chunk]:
        """``column`` of the stored rows whose list is empty, or has only padding."""
        return iter(())

    @property
    def root(self) -> "Reader":
        """The stored table that this one is worked out from, or itself."""
        return self

    def root_columns(self, columns: Sequence[str]) -> list[str]:
        return list(columns)

    def over(self, root: "Reader") -> "Reader":
        """The same columns, from other stored rows."""
        return root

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
        self._chunk, self.nested = chunk, nested_columns(chunk.frame.schema)
        self.holds_objects = True

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        yield self._chunk

    def watch(self, paths: Sequence[str]) -> None:
        """The files are not read again."""


class View(Reader):
    """Columns that are worked out from those of ``stored``, a chunk at a time."""

    def __init__(self, stored: Reader, columns: Sequence[str]) -> None:
        super().__init__(stored.name, columns)
        self.stored, self.findings = stored, stored.findings
        self.in_memory, self.counts_rows = stored.in_memory, stored.counts_rows
        self.decimal_comma, self.parses_numbers = stored.decimal_comma, stored.parses_numbers
        self.can_change_unseen, self.holds_objects = stored.can_change_unseen, stored.holds_objects
        self.is_text, self.keeps_order = stored.is_text, stored.keeps_order

    @property
    def root(self) -> Reader:
        return self.stored.root

    def root_columns(self, columns: Sequence[str]) -> list[str]:
        return self.stored.root_columns(self._asked(columns, ())[0])

    def over(self, root: Reader) -> Reader:
        other = copy.copy(self)
        other.stored, other.name, other.findings = self.stored.over(root), root.name, root.findings
        other.in_memory, other.rereadable = root.in_memory, root.rereadable
        return other

    @abstractmethod
    def sources(self, columns: Sequence[str]) -> list[str]:
        """The stored columns that these come from."""

    @abstractmethod
    def derived(self, chunk: Chunk, columns: Sequence[str]) -> Chunk: ...

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        return (
            self.derived(c, columns) for c in self.stored.chunks(*self._asked(columns, numbers))
        )

    def whole(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        return (self.derived(c, columns) for c in self.stored.whole(*self._asked(columns, numbers)))

    def _asked(
        self, columns: Sequence[str], numbers: Collection[str]
    ) -> tuple[list[str], set[str]]:
        sources = list(dict.fromkeys(self.sources(columns)))
        return sources, {*numbers} & {*sources} if self.parses_numbers else set()

    def has_changed(self) -> bool:
        return self.stored.has_changed()


def nested_columns(types: Mapping[str, pl.DataType]) -> list[str]:
    return [name for name, dtype in types.items() if dtype.is_nested() or dtype == pl.Object]
