"""The result of ``agreement``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, brief, counted, figure, labelled
from rankgauge.base.results import Finding, Result

_MOST_ROWS, _MOST_COLUMNS = 30, 11  # in the printed form


@dataclass(frozen=True, repr=False)
class Agreement(Result):
    """How far raters agree. It is also a truth, whose grades are the raters' merged.

    Attributes:
        alpha: Krippendorff's ordinal alpha over all raters. NaN if they all gave one grade.
        shared: The number of query-item pairs that two or more raters graded.
        raters: Each one's number of ``pairs``, how many are ``shared``, and ``mean`` grade.
        pairs: For each two raters ``a`` and ``b``, on the ``pairs`` that both graded: ``kappa``,
            ``alpha``, the share with the ``same_grade``, the mean ``difference`` (b less a) and
            the ``confusion`` table. With runs, also Kendall's ``tau`` and the ``swaps``.
        disputed: The pairs whose ``grades`` have the largest standard deviation, or ``spread``.
        runs: Each run's ``means``, by rater.
        table: The merged truth: ``query``, ``item``, ``grade``, ``raters`` and ``source``.
    """

    alpha: float
    shared: int
    raters: Sequence[Mapping[str, Any]]
    pairs: Sequence[Mapping[str, Any]]
    disputed: Sequence[Mapping[str, Any]]
    runs: Sequence[Mapping[str, Any]]
    table: pl.DataFrame
    method: Mapping[str, Any]
    findings: Sequence[Finding]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def content(self) -> dict[str, Any]:
        names = "alpha", "shared", "raters", "pairs", "disputed", "runs"
        return {name: getattr(self, name) for name in names}

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [
            f"Krippendorff's alpha (ordinal) is {figure(self.alpha)}, for {len(self.raters):,} "
            f"raters on {counted(self.shared, 'pair')}. 1 is full agreement, and 0 is chance.",
            self._pairs(),
        ]
        if len(self.pairs) == 1:
            blocks += self._confusion(self.pairs[0])
        names = [rater["rater"] for rater in self.raters[:_MOST_COLUMNS]]
        if self.runs:
            rows = [[run["run"], *(figure(run["means"][n]) for n in names)] for run in self.runs]
            blocks.append(Grid(["run", *names], rows, f"{self.method['metric']} by each rater:"))
        if self.disputed:
            blocks.append(self._disputed(names if len(names) == len(self.raters) else []))
        return blocks

    def _disputed(self, names: Sequence[str]) -> Grid:
        """With a column for each of ``names``, or else one for all the grades."""
        rows = [
            [labelled(row[key], row.get(f"{key}_text")) for key in ("query", "item")]
            + ([brief(row["grades"].get(name, "")) for name in names] or [brief(row["grades"])])
            for row in self.disputed
        ]
        return Grid(["query", "item", *(names or ["grades"])], rows, "Most disputed:")

    def _pairs(self) -> Grid:
        header = ["a", "b", "pairs", "kappa", "alpha", "same grade", "b - a"]
        rows = [
            [
                *(pair["a"], pair["b"], f"{pair['pairs']:,}"),
                *(figure(pair["kappa"]), figure(pair["alpha"])),
                *(f"{pair['same_grade']:.1%}", f"{pair['difference']:+.2f}"),
                *([figure(pair["tau"]), f"{len(pair['swaps']):,}"] if self.runs else []),
            ]
            for pair in self.pairs[:_MOST_ROWS]
        ]
        title = f"The first {_MOST_ROWS} of {len(self.pairs):,}:" * (len(self.pairs) > _MOST_ROWS)
        return Grid(header + ["tau of runs", "swaps"] * bool(self.runs), rows, title)

    def _confusion(self, pair: Mapping[str, Any]) -> list[Block]:
        cells = {(c["grade_a"], c["grade_b"]): c["count"] for c in pair["confusion"]}
        grades = sorted({grade for cell in cells for grade in cell})
        rows = [[brief(a), *(f"{cells.get((a, b), 0):,}" for b in grades)] for a in grades]
        title = f"Pairs by grade, {pair['a']} down and {pair['b']} across:"
        return [Grid(["grade", *map(brief, grades)], rows, title)] * (len(grades) <= _MOST_COLUMNS)

    def _tables(self) -> dict[str, Any]:
        def flat(row: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in row.items() if not isinstance(value, list | dict)}

        def by_rater(rows: Sequence[Mapping[str, Any]], key: str, name: str) -> list[Any]:
            return [flat(r) | {"rater": who, name: v} for r in rows for who, v in r[key].items()]

        return {
            "pairs": [*map(flat, self.pairs)],
            "raters": self.raters,
            "confusion": [
                {"a": pair["a"], "b": pair["b"], **cell}
                for pair in self.pairs
                for cell in pair["confusion"]
            ],
            "disputed": by_rater(self.disputed, "grades", "grade"),
            "runs": by_rater(self.runs, "means", "mean"),
            "judgments": self.table,
        }

    def _chart(self) -> Chart:
        points = [Point(f"{pair['a']} and {pair['b']}", pair["kappa"]) for pair in self.pairs]
        return Chart("Cohen's kappa", points)
