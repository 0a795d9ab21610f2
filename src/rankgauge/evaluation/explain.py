"""``rg.explain``: one query's nDCG, position by position."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, brief, figure
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding, Result
from rankgauge.base.signatures import takes
from rankgauge.evaluation import findings
from rankgauge.evaluation.details import Details
from rankgauge.evaluation.evaluator import OPTION_GROUPS, Evaluator
from rankgauge.evaluation.result import brief_method
from rankgauge.evaluation.summary import Affected
from rankgauge.inputs.objects.nested import read_one
from rankgauge.inputs.sources import Input
from rankgauge.scoring.checks import CHECKS
from rankgauge.scoring.single import checked_cutoff

_ROWS_SHOWN = 100
Row = dict[str, Any]


@dataclass(repr=False, eq=False)
class Explanation(Result):
    """``ranking`` and ``ideal`` have position, item, grade, gain, discount and running ``dcg``.

    A ranking's row also has ``last``, where its tie ends, and a ``note``. ``missed`` has the item
    and grade of each relevant item outside the top k. With a shared ideal, ``shared_idcg`` is the
    mean over all queries, and divides the DCG in place of ``idcg``.
    """

    query: str | None
    metric: str
    ndcg: float
    dcg: float
    idcg: float
    ranking: Sequence[Row]
    ideal: Sequence[Row]
    missed: Sequence[Row]
    findings: Sequence[Finding]
    method: Mapping[str, Any]
    shared_idcg: float | None = None

    def content(self) -> dict[str, Any]:
        return {k: value for k, value in vars(self).items() if k not in ("findings", "method")}

    def blocks(self) -> list[Block]:
        def cells(row: Row | None, *names: str) -> list[str]:
            styles: dict[str, Callable[[Any], str]] = {
                "item": str,
                "grade": _short,
                "gain": _short,
                "note": str,
            }
            return [styles.get(name, figure)(row[name]) if row else "" for name in names]

        def position(row: Row) -> str:
            tied = row.get("last", 0) > row["position"]
            return f"{row['position']}-{row['last']}" if tied else str(row["position"])

        rows = [
            [
                position(ranked or ideal),
                *cells(ranked, "item", "grade", "gain", "discount", "dcg", "note"),
                *cells(ideal, "item", "grade", "dcg"),
            ]
            for ranked, ideal in zip_longest(self.ranking[:_ROWS_SHOWN], self.ideal[:_ROWS_SHOWN])
        ]
        header = ["position", "item", "grade", "gain", "discount", "DCG", "note"]
        title = "" if self.query is None else f"Query {self.query}"
        blocks: list[Block] = [Grid([*header, "ideal item", "grade", "IDCG"], rows, title)]
        if max(len(self.ranking), len(self.ideal)) > _ROWS_SHOWN:
            blocks.append(f"Only the first {_ROWS_SHOWN} rows are shown; the JSON has them all.")
        sums = f"DCG {figure(self.dcg, '.2f')}, IDCG {figure(self.idcg, '.2f')}"
        if self.shared_idcg:
            sums += f", mean IDCG of all queries {figure(self.shared_idcg, '.2f')}"
        blocks.append(
            f"{sums}, nDCG {figure(self.ndcg, '.2f')} ({self.metric} = {figure(self.ndcg)})"
        )
        if self.missed:
            shown = ", ".join(f"{m['item']} (grade {_short(m['grade'])})" for m in self.missed[:10])
            more = f" and {len(self.missed) - 10:,} more" * (len(self.missed) > 10)
            blocks.append(f"Relevant items missed: {shown}{more}.")
        return blocks

    def method_line(self) -> str:
        return brief_method(self.method)

    def _tables(self) -> dict[str, Any]:
        return {name: list(getattr(self, name)) for name in ("ranking", "ideal", "missed")}

    def _chart(self) -> Chart:
        points = [Point(f"{row['position']}. {row['item']}", row["dcg"]) for row in self.ranking]
        return Chart("Running DCG by position", [Point("ideal list", self.idcg), *points], ".2f")


@takes(*OPTION_GROUPS)
@fork_safe
def explain(
    truth: Any, ranking: Any, k: int | None = None, query: Any = None, **options: Any
) -> Explanation:
    """Lay out one ranking's gains, discounts and running DCG beside the ideal's.

    Args:
        truth: A dict from item to grade, or a set or list of relevant items.
        ranking: A list of items, best first, or a dict from item to score.
        k: The cutoff. Without it, the whole ranking counts.
        query: The query to pick out. ``truth`` and ``ranking`` then hold many queries, in any
            form that ``evaluate`` takes.

    Returns:
        An ``Explanation``: ``ndcg``, ``dcg`` and ``idcg``, and the rows of the ``ranking``, the
        ``ideal`` and the relevant items ``missed``.

    Raises:
        InputError: An input or option cannot be used, or neither input has the query.

    >>> round(explain({"a": 2, "b": 1, "c": 3}, ["a", "b", "c"]).dcg, 2)
    4.13
    """
    if (k := checked_cutoff(k)) == 0:
        raise InputError("k=0 leaves nothing to explain. Give 1 or more, or None for no cutoff.")
    if query is None:
        if isinstance(truth, str) or hasattr(truth, "columns") or hasattr(truth, "__fspath__"):
            raise InputError("These inputs hold many queries. Say which to explain with query=.")
        truth = Input(read_one(truth, "truth", ranked=False))
        ranking = Input(read_one(ranking, "ranking", ranked=True))
    refuse_unknown(options, *OPTION_GROUPS)
    evaluator = Evaluator(truth, {"run": ranking}, "ndcg" if k is None else f"ndcg@{k}", options)
    tables = Details(evaluator, {}).positions(
        [0 if query is None else query], evaluator.plan.metrics[0]
    )
    (row,), plan = tables.queries.drop("run").to_dicts(), evaluator.plan.split()[0]
    flagged = {CHECKS[code]: Affected(1, row["query"]) for code in row.pop("checks")}
    findings.refuse_distances(flagged, evaluator.runs["run"].name)
    found = evaluator.reading_findings("run") + findings.describe(flagged, plan)
    if share := (evaluator.business.blend or {}).get("diversity"):
        message = f"This is the other objectives' part; evaluate adds alpha_ndcg at {share:.0%}."
        found.append(Finding("diversity_not_shown", message))
    row["query"] = None if query is None else row["query"]
    ranked, ideal, missed = (table.drop("run", "query").to_dicts() for table in tables[1:])
    return Explanation(
        **row,
        metric=plan.metrics[0].name,
        ranking=ranked,
        ideal=ideal,
        missed=missed,
        findings=found,
        method=evaluator.method(),
    )


def _short(value: float | None) -> str:
    return "-" if value is None else brief(float(f"{value:.4g}"))
