"""What every engine does: it applies a function to partitions, and merges the summaries.

A partition holds whole queries or whole users. A function that is given to an engine may run on
another machine, so it must not refer to the engine or to the inputs.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self, TypeVar

import polars as pl

from rankgauge.inputs.lists import Lists
from rankgauge.inputs.logs import Log, Pages
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import Input
from rankgauge.inputs.tables.table import Table
from rankgauge.scoring.plan import Plan


class Joinable(Protocol):
    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The whole, from those of different partitions."""


class Rows(Joinable, Protocol):
    def clear(self) -> Self:
        """The same columns, with no rows."""


T = TypeVar("T")
R = TypeVar("R", bound=Rows)
S = TypeVar("S", bound=Joinable)
R_co = TypeVar("R_co", covariant=True)


class Stored(Protocol[R_co]):
    """Rows that stay where they were computed."""

    @property
    def kept(self) -> R_co | None:
        """The rows, if they are in this process."""

    def table(self, to_frame: Callable[[R_co], pl.DataFrame]) -> Any:
        """The rows as the engine's kind of table."""


class Partitions(Protocol):
    """Some tables, split by query. A partition has the ``Lists`` of each table."""

    @property
    def single(self) -> bool:
        """Whether there is surely only one partition."""

    def summarise(
        self, work: Callable[[list[Lists]], Sequence[R]], summary: Callable[[R], S]
    ) -> list[tuple[S, Stored[R]]]:
        """For each table that ``work`` makes, its summary over all partitions, and its rows."""


# Applies a function to each partition of a log's users. If it has users, it may be called again.
EachPartition = Callable[[Callable[[pl.DataFrame], Any]], Iterable[Any]]


class Backend(Protocol):
    """The running engine that the ``Engine`` options choose."""

    keeps_rows: bool  # whether ``Stored.kept`` has them
    n_jobs: int  # threads for the work on one partition

    def source(self, source: Any, name: str, reading: Reading) -> Any:
        """A user's table or path, in the form in which this engine reads it by partition."""

    def portable(self, name: str, option: Any) -> Any:
        """An option's value, in a form that can be sent along with the work."""

    def is_remote(self, table: Table) -> bool:
        """Whether the table's rows lie elsewhere, and may be too many to bring here."""

    def scan(self, table: Table, columns: Sequence[str], work: Callable[[Table], T]) -> list[T]:
        """Apply ``work`` to pieces of one table, however its rows happen to be split."""

    def by_query(
        self, tables: Sequence[Input], runs: Sequence[Input], plan: Plan, depth: Callable[[], int]
    ) -> Partitions:
        """The tables and then the runs, which may lose the rows that rank below ``depth()``."""

    def by_user(
        self, log: Log, columns: Sequence[str], sums: Callable[[Pages], pl.DataFrame], whole: bool
    ) -> AbstractContextManager[tuple[EachPartition, bool]]:
        """The rows that ``sums`` makes of whole requests, split by user.

        ``whole`` says that no user spans two of ``log.parts``. The second result says that each
        partition is what one call of ``sums`` gave, and not the rows of several.
        """
