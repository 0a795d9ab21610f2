"""Reads a saved search, in which a query that found nothing has a row with no item."""

from collections.abc import Iterator, Sequence

import polars as pl

from rankgauge.inputs.tables.reader import Chunk, Reader, View

NO_RESULTS = "no_results"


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
