"""The result of ``pool``, and the sheet that people fill in."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, counted, figure, labelled
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.results import Finding
from rankgauge.base.saving import is_written, table_format
from rankgauge.base.table_results import TableResult
from rankgauge.inputs.files import open_file
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.no_results import NO_RESULTS
from rankgauge.inputs.tables.schemas import PAIR, TRUTH
from rankgauge.inputs.tables.sheets import COPIES, with_exact_ids
from rankgauge.inputs.tables.writing import CELL_CHARACTERS, write_table
from rankgauge.inputs.texts import TEXTS

_PREVIEW = 10


@dataclass(frozen=True, repr=False)
class Pool(TableResult):
    """The pairs to grade next. ``save`` writes a sheet for people, and ``write_report`` a page.

    Attributes:
        table: ``query``, ``item``, ``priority``, ``query_text`` and ``item_text`` where there is
            text, and an empty ``grade``. Once some grades are filled in, it is a truth.
        unjudged: How many unjudged pairs the runs have in their top k, listed or not.
        sampled: The queries drawn at random, in order, with any that were judged already.
        choices: The grades to choose from, lowest first: numbers, or the labels of ``grades``.
    """

    table: pl.DataFrame
    unjudged: int
    sampled: Sequence[Any] | None
    choices: Sequence[float | str]
    method: Mapping[str, Any]
    findings: Sequence[Finding]

    @fork_safe
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the pairs as .xlsx, .csv, .tsv or .parquet. Only a blank sheet is replaced."""
        table = self.table if table_format(path) == ".parquet" else self.sheet()
        if not _is_spare(os.fspath(path)):
            raise InputError(
                f"{path} holds grades or other work, which would be lost. Choose another name."
            )
        plain = not any(c.str.contains("[^ -~]").any() for c in table if c.dtype == pl.String)
        write_table(table, path, bom=not plain, choices={"grade": self.choices})

    def sheet(self) -> pl.DataFrame:
        """The table as a spreadsheet needs it: texts that fit a cell, and ids that survive."""
        texts = pl.col(name for name in TEXTS.values() if name in self.table.columns)
        one_line = texts.str.replace_all(r"\s+", " ").str.head(CELL_CHARACTERS - 1)
        return with_exact_ids(self.table.with_columns(pl.col(PAIR).cast(pl.String), one_line))

    def content(self) -> dict[str, Any]:
        counts = {"queries": self.table["query"].n_unique(), "unjudged": self.unjudged}
        return counts | {"sampled": self.sampled, "pairs": self.table.to_dicts()}

    def summary(self) -> str:
        drawn = "" if self.sampled is None else f"{counted(len(self.sampled), 'query')} drawn"
        depth = f"in the top {self.method['k']:,}"
        if not len(self):
            return f"Nothing to grade: every pair {depth}{drawn and f' of the {drawn}'} is judged"
        queries = (
            f"{drawn} at random" if drawn else counted(self.table["query"].n_unique(), "query")
        )
        pairs = len(self) - self.table["item"].to_list().count(NO_RESULTS)
        return (
            f"{counted(pairs, 'pair')} to grade for {queries}, "
            f"of {self.unjudged:,} unjudged {depth}"
        )

    def blocks(self) -> list[Block]:
        rows = [
            [*(labelled(row[id], row.get(TEXTS[id])) for id in PAIR), figure(row["priority"])]
            for row in self.table[:_PREVIEW].iter_rows(named=True)
        ]
        return [self._preview([*PAIR, "priority"], rows)]

    def _tables(self) -> dict[str, Any]:
        return {"pairs": self.table}

    def _chart(self) -> Chart:
        step = max(len(self) // 10, 1)
        priorities = self.table["priority"].gather_every(step)
        points = [Point(f"pair {at * step + 1:,}", value) for at, value in enumerate(priorities)]
        return Chart("Priority", points)


def _is_spare(path: str) -> bool:
    """Whether nothing would be lost there: no file, or a sheet in which nobody has written."""
    if not is_written(path):
        return True
    try:
        reader = open_file(path, TRUTH, Reading())
        if {*reader.columns} - {*TEXTS.values(), *COPIES.values()} != {*PAIR, "priority", "grade"}:
            return False
        return not any(chunk.frame["grade"].count() for chunk in reader.chunks(["grade"]))
    except InputError:
        return False
