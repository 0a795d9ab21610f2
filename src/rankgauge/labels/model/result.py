"""The result of ``label``."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Bullets, Grid, brief, counted
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.base.table_results import TableResult
from rankgauge.inputs.files import open_file
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.schemas import PAIR, TRUTH
from rankgauge.inputs.tables.table import open_table
from rankgauge.inputs.tables.writing import write_table

_PREVIEW = 10


@dataclass(frozen=True, repr=False)
class Labels(TableResult):
    """A model-labelled truth, which ``evaluate``, ``compare`` and ``agreement`` take as it is.

    Attributes:
        table: ``query``, ``item``, ``grade`` and ``source``, for the pairs that got a grade.
        unjudged: ``query``, ``item`` and ``reason``, for the others.
        pairs: The number of distinct pairs given.
        requests: The questions put to the model, not counting retries. In a dry run, those to come.
        cached: The questions that the cache answered. Pairs with equal texts are one question.
        failed: The questions that got no answer, and that another run would ask again.
        tokens: ``input`` and ``output``, as the server counts them. In a dry run, an estimate.
        example: In a dry run, the messages of the first request.
    """

    table: pl.DataFrame
    unjudged: pl.DataFrame
    pairs: int
    requests: int
    cached: int
    failed: int
    tokens: Mapping[str, int]
    example: Sequence[Mapping[str, str]]
    method: Mapping[str, Any]
    findings: Sequence[Finding]

    @property
    def exit_status(self) -> int:
        return int(not self.method["dry_run"] and bool(self.failed or not len(self)))

    def content(self) -> dict[str, Any]:
        names = "pairs", "requests", "cached", "failed", "tokens", "example"
        rows = {"judgments": self.table.to_dicts(), "unjudged": self.unjudged.to_dicts()}
        return {name: getattr(self, name) for name in names} | rows

    def summary(self) -> str:
        work = f"{counted(self.requests, 'request')}, {counted(self.cached, 'cached answer')}"
        if self.tokens:
            about = "about " * self.method["dry_run"]
            work += f", {about}{self.tokens['input']:,} tokens in and {self.tokens['output']:,} out"
        pairs = counted(self.pairs, "pair")
        if self.method["dry_run"]:
            return f"Dry run, with nothing sent. For {pairs}: {work}"
        return f"{self.method['model']} graded {len(self):,} of {pairs}: {work}"

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [f"{self.summary()}."]
        blocks += [
            Bullets(f"{m['role']}:", [*filter(None, m["content"].split("\n"))])
            for m in self.example
        ]
        if len(self):
            rows = [[brief(g), f"{n:,}", f"{n / len(self):.1%}"] for g, n in self._counts()]
            blocks.append(Grid(["grade", "pairs", "share"], rows))
        if count := len(self.unjudged):
            title = f"Unjudged{f', the first {_PREVIEW}' * (count > _PREVIEW)}:"
            rows = [[*map(str, row)] for row in self.unjudged[:_PREVIEW].rows()]
            blocks.append(Grid(self.unjudged.columns, rows, title))
        return blocks

    def _counts(self) -> list[tuple[Any, ...]]:
        return sorted(Counter(self.table["grade"].to_list()).items())

    def _tables(self) -> dict[str, Any]:
        return {"judgments": self.table, "unjudged": self.unjudged}

    def _chart(self) -> Chart:
        return Chart("Pairs by grade", [Point(brief(g), n) for g, n in self._counts()], ",")


def add_to_file(grades: pl.DataFrame, path: str) -> int:
    """Write over an earlier output, and give the number of its grades, of other pairs, kept."""
    ids = pl.col(PAIR).cast(pl.String)
    try:
        is_output = {*open_file(path, TRUTH, Reading()).columns} == {*grades.columns}
    except InputError:
        is_output = False
    kept = grades.clear()
    if is_output:
        earlier = open_table(path, TRUTH).collect(grades.columns).with_columns(ids)
        kept = earlier.join(grades.select(ids), PAIR, "anti", maintain_order="left")
    write_table(pl.concat([kept, grades], how="vertical_relaxed") if len(kept) else grades, path)
    return len(kept)
