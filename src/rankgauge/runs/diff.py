"""``rg.diff``: how much two runs differ, with no truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, counted, figure, labelled, span
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.ragged import count_where
from rankgauge.base.results import Finding, Result
from rankgauge.base.signatures import takes
from rankgauge.engines.options import Execution
from rankgauge.evaluation.comparing.compare import name_runs
from rankgauge.evaluation.summary import Affected
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.table import Table
from rankgauge.inputs.texts import texts_of
from rankgauge.live.runs import USUAL_DEPTH, search_method
from rankgauge.runs import overlap
from rankgauge.runs.leading import leading, open_runs
from rankgauge.runs.options import NOT_FOR_RUNS, Diffing, Opening
from rankgauge.runs.union import Union
from rankgauge.statistics.means import Estimate, estimate


@dataclass(frozen=True, repr=False)
class Diff(Result):
    """``result["rbo"]`` and ``result["jaccard@10"]`` are means from 0 (disjoint) to 1 (the same).

    Attributes:
        per_query: ``query``, both measures, each run's number of results (``results_a`` and
            ``results_b``), and whether the rankings are ``identical`` as deep as both runs go.
            The most changed come first.
        most_changed: The leading rows of that table, with each query's text.
        rankings: Each run's rows, for the report.
    """

    per_query: pl.DataFrame
    estimates: Mapping[str, Estimate]
    most_changed: Sequence[Mapping[str, Any]]
    method: Mapping[str, Any]
    findings: Sequence[Finding]
    rankings: Mapping[str, pl.DataFrame]
    queries_table: Table | None
    items_table: Table | None

    def interval(self, measure: str) -> tuple[float, float]:
        """The 95% interval of a measure's mean."""
        low, high = np.clip(self.estimates[measure].interval, 0, 1).tolist()
        return low, high

    def content(self) -> dict[str, Any]:
        return {
            **{name: each.mean for name, each in self.estimates.items()},
            "intervals": {name: self.interval(name) for name in self.estimates},
            "runs": [*self.rankings],
            "queries": len(self.per_query),
            "changed": len(self.per_query) - int(self.per_query["identical"].sum()),
            "most_changed": self.most_changed,
        }

    def summary(self) -> str:
        a, b = self.rankings
        share = f"{self['changed']:,} of {counted(self['queries'], 'query')}"
        depth = self.method["compared_depth"]
        return f"{a} and {b} differ in {share}" + f", in the top {depth} that both reach" * bool(
            depth
        )

    def blocks(self) -> list[Block]:
        means = [[name, figure(self[name]), span(self.interval(name))] for name in self.estimates]
        rows = [
            [
                labelled(row["query"], row["text"]),
                *(figure(row[name]) for name in self.estimates),
                f"{row['results_a']:,} and {row['results_b']:,}",
            ]
            for row in self.most_changed
        ]
        changed = Grid(["query", *self.estimates, "results"], rows, "Changed most")
        overall = Grid(["overlap", "mean", "95% interval"], means)
        return [f"{self.summary()}.", overall, *[changed] * bool(rows)]

    def _entries(self) -> Mapping[str, Any]:
        return self.content() | {"per_query": self.per_query}

    def _tables(self) -> dict[str, Any]:
        means = [
            {"measure": name, "mean": each.mean, "interval": self.interval(name)}
            for name, each in self.estimates.items()
        ]
        return {"means": means, "per_query": self.per_query}

    def _chart(self) -> Chart:
        points = [Point(name, self[name], self.interval(name)) for name in self.estimates]
        return Chart(f"Overlap of {' and '.join(self.rankings)}, with 95% intervals", points)


@takes(Diffing, Opening, Reading, Execution, skip=NOT_FOR_RUNS)
@fork_safe
def diff(run_a: Any, run_b: Any, **options: Any) -> Diff:
    """Measure how far two runs agree, and find the queries that changed most. No truth is needed.

    Rank-biased overlap (RBO) is extrapolated, and takes rankings of any lengths. It and the Jaccard
    index at k are averaged over the orders of tied scores. A query that one run lacks counts as 0.

    Args:
        run_a: Anything that ``evaluate`` takes as a run.
        run_b: The run to set beside it.

    Returns:
        A ``Diff``: ``result["rbo"]``, ``result["jaccard@10"]`` and ``result.per_query``.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.

    >>> diff({"q": ["a", "b"]}, {"q": ["b", "a"]}, persistence=0.9)["rbo"]
    0.9
    """
    refuse_unknown(options, Diffing, Opening, Reading, Execution)
    how, opening = Diffing.pick(options), Opening.pick(options)
    if opening.depth and opening.depth < how.k:
        raise InputError(
            f"jaccard@{how.k} reads {how.k} results, but depth is {opening.depth}. Raise depth, or "
            f"lower k with --k {opening.depth} (k={opening.depth})."
        )
    searched = {"depth": opening.depth or max(how.k, USUAL_DEPTH)}  # for a live engine
    evaluator = open_runs(name_runs([run_a, run_b]), options | searched)
    found = leading(evaluator, opening.depth)
    union = Union.of(found)
    findings = [*found.findings, *union.mismatches("their overlap counts as 0")]
    a, b = (overlap.Side.of(union, name) for name in union.runs)
    values = {
        "rbo": overlap.rbo(union.starts, a, b, how.persistence),
        f"jaccard@{how.k}": overlap.jaccard(union.starts, a, b, how.k),
    }
    tied = [(side.first < how.k) & (side.end - side.first > 1) for side in (a, b)]
    if (mask := count_where(tied[0] | tied[1], union.starts) > 0).any():
        message = (
            f"Tied scores in the top {how.k}: {Affected.of(union.queries, mask)}. Each run's ties "
            "may fall in any order, so even identical rankings with ties overlap by less than 1."
        )
        findings.append(Finding("ties", message))
    for name, own, other in zip(union.runs, (a, b), (b, a), strict=True):
        if (mask := (own.lengths > 0) & (own.lengths < other.lengths.clip(max=how.k))).any():
            message = (
                f"{name} has fewer of the top {how.k} filled: {Affected.of(union.queries, mask)}. "
                "RBO takes a short list to go on as it began; the Jaccard index counts the loss."
            )
            findings.append(Finding("short_rankings", message))
    # An engine goes as deep as it was asked to, and any other run as deep as its longest list.
    longest = {name: int(union.lengths(name).max()) for name in union.runs}
    asked = {name: run.method["k"] for name, run in evaluator.searches.items()}
    depth = min(filter(None, (longest | asked).values()))
    columns = {"query": union.queries, **values, "results_a": a.lengths, "results_b": b.lengths}
    table = pl.DataFrame(columns | {"identical": overlap.same_rankings(union.starts, a, b, depth)})
    table = table.drop_nans("rbo").sort("identical", *values, "query")
    changed = table.filter(~pl.col("identical")).drop("identical").head(min(how.top, len(table)))
    texts = texts_of(evaluator.queries, changed["query"])
    return Diff(
        table,
        {name: estimate(own) for name, own in values.items()},
        [row | {"text": texts.get(str(row["query"]))} for row in changed.to_dicts()],
        {"persistence": how.persistence, "k": how.k, "ties": "expected"}
        | {"depth": opening.depth, "order": opening.order}
        | {"compared_depth": depth if depth < max(longest.values()) else None}
        | search_method(evaluator.searches),
        findings,
        found.tables,
        evaluator.queries,
        evaluator.items,
    )
