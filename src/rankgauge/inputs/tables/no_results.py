"""Keeps the queries that found nothing.

In a saved run, each has a row with no item, marked in the column ``NO_RESULTS``. In a pool or a
truth, each has the item ``NO_RESULTS``, whose grade of 0 makes the query count.
"""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from rankgauge.inputs.tables.reader import Chunk, Reader, View

NO_RESULTS = "no_results"
STANDS_IN = pl.col("item").cast(pl.String) == NO_RESULTS


def stand_ins(queries: Iterable[pl.Series], ranked: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """A pair for each of the runs' ``queries`` that has no row in any of them."""
    every = pl.concat(queries).unique(maintain_order=True).to_frame("query")
    answered = pl.concat(rows.select("query").unique() for rows in ranked)
    empty = every.join(answered, "query", "anti", maintain_order="left")
    return empty.with_columns(item=pl.lit(NO_RESULTS))


def with_stand_ins(pairs: pl.DataFrame, empty: pl.DataFrame) -> pl.DataFrame:
    """``pairs`` and then ``empty``. Only if there are any do the items become text."""
    return pl.concat([pairs, empty], how="diagonal_relaxed") if len(empty) else pairs


def zeroed(grades: pl.Series, items: pl.Series) -> pl.Series:
    """A sheet's grades, with 0 for each stand-in that the grading has passed.

    To count the later ones too would overweight them in a sample that was stopped early.
    """
    if items.dtype != pl.String or not (empty := (items == NO_RESULTS).fill_null(False)).any():
        return grades
    graded = grades.is_not_null()
    passed = graded.set(empty, None).fill_null(strategy="backward").fill_null(strategy="forward")
    return grades.set(empty & (graded | passed.fill_null(True)), 0)


class WithEmptyLists(View):
    """The rows that have an item. Those marked in ``NO_RESULTS`` stand for empty lists."""

    from_lists = True

    def __init__(self, stored: Reader) -> None:
        super().__init__(stored, [name for name in stored.columns if name != NO_RESULTS])
        self.counts_rows = False

    def sources(self, columns: Sequence[str]) -> list[str]:
        return [*columns, "item", NO_RESULTS]

    def derived(self, chunk: Chunk, columns: Sequence[str]) -> Chunk:
        return chunk.keep(~_marked(chunk.frame))

    def empty_lists(self, column: str) -> Iterator[Chunk]:
        chunks = self.stored.chunks([*dict.fromkeys(self.sources([column]))])
        return (chunk.keep(_marked(chunk.frame)) for chunk in chunks)


def _marked(frame: pl.DataFrame) -> pl.Series:
    flag, item = (frame[name].cast(pl.String).fill_null("") for name in (NO_RESULTS, "item"))
    return (flag.str.to_lowercase() == "true") & (item == "")
