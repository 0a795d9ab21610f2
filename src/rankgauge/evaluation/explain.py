"""``rg.explain``: one query's nDCG, position by position."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import Block, Grid, brief, figure
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.ragged import Array
from rankgauge.base.results import Finding, Result
from rankgauge.evaluation import findings
from rankgauge.evaluation.evaluator import Evaluator
from rankgauge.evaluation.part import Part
from rankgauge.evaluation.result import brief_method
from rankgauge.evaluation.tally import Tally
from rankgauge.inputs.keys.grouping import locate
from rankgauge.inputs.keys.ids import checked_id
from rankgauge.inputs.objects.nested import read_one
from rankgauge.inputs.sources import Input
from rankgauge.scoring.gains import gains, relevant
from rankgauge.scoring.metric_names import parse_metrics
from rankgauge.scoring.pairing import Pairing
from rankgauge.scoring.plan import Plan
from rankgauge.scoring.ranked import Ranked, TopItems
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


@fork_safe
def explain(
    truth: Any, ranking: Any, k: int | None = None, query: Any = None, **options: Any
) -> Explanation:
    """Lay out one ranking's gains, discounts and running DCG beside the ideal's.

    The arguments are those of ``ndcg``. With ``query``, they are those of ``evaluate``, and that
    query is picked out.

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
    evaluator = Evaluator(truth, "ndcg" if k is None else f"ndcg@{k}", **options)
    ((found,),) = explain_queries(
        evaluator, [evaluator.open(ranking)], [0 if query is None else query], k
    )
    return found if query is not None else replace(found, query=None)


def explain_queries(
    evaluator: Evaluator, runs: Sequence[Input], queries: Iterable[Any], k: int | str | None
) -> list[list[Explanation]]:
    """For each query, each run against their shared ideal. ``k="k"`` is the query's own cutoff."""
    wanted = pl.Series([checked_id(query, "query") for query in queries], dtype=pl.String)
    names = [name if k is None else f"{name}@{k}" for name in ("ndcg", "dcg", "idcg")]
    found: dict[str, list[Explanation]] = {query: [] for query in wanted}
    example, distinct = None, wanted.unique()
    for part, (plan,) in evaluator.parts(
        runs, [replace(evaluator.plan, metrics=parse_metrics(names))]
    ):
        job, _ = part.job(plan)
        pairings, shared = job.pairings, _shared_ideal(part, plan)
        if part.goals and part.goals.business.reshapes_gain:
            shaped = part.goals.shaper.shape(job, plan)
            pairings, plan = [pairing.but(shaped.truth) for pairing in pairings], shaped.plan
        for run, pairing, cutoffs in zip(runs, pairings, job.cutoffs, strict=True):
            places = locate(distinct, pairing.queries).tolist()
            for query, place in zip(distinct, places, strict=True):
                example = example or str(pairing.queries[0])
                if place >= 0:
                    own = None if cutoffs is None else cutoffs[place : place + 1]
                    one = _explain(pairing, place, plan, own, evaluator, run)
                    if shared:
                        one = replace(one, ndcg=one.dcg / shared, shared_idcg=shared)
                    found[query].append(one)
    for query in wanted:
        if not found[query]:
            raise InputError(
                f"Query {query!r} is in neither {evaluator.truth.name} nor {runs[0].name}. "
                f"Their ids are such as {example!r}."
            )
    return [found[query] for query in wanted]


def _shared_ideal(part: Part, plan: Plan) -> float | None:
    return part.divisor(plan.metrics[0], plan) if plan.options.ideal == "shared" else None


def _explain(
    pairing: Pairing, place: int, plan: Plan, cutoff: Any, evaluator: Evaluator, run: Input
) -> Explanation:
    plan, span = plan.split()[0], slice(place, place + 1)
    ranking, options = pairing.rank(span, [plan], cutoff), plan.options
    ranked, measured = Ranked(plan, ranking), plan.measure(ranking)
    ndcg, dcg, idcg = (float(np.nan_to_num(values[0])) for values in measured.values.values())
    census = findings.take_census(Tally(pairing.queries[span], measured))
    findings.refuse_distances(census, run.name)
    grades, items = ranking.judged.grades, pairing.truth.items[pairing.judged(span)[1]]
    judged = sorted(
        zip(gains(options, grades).tolist(), (grades * 1.0).tolist(), items.to_list(), strict=True),
        key=lambda row: (-row[0], -row[1], row[2]),
    )
    k = plan.cutoffs_of(plan.metrics[0], ranking)
    rows = _ranked_rows(ranked, k)
    shown = {str(row["item"]) for row in rows}
    missed = [
        {"item": item, "grade": grade}
        for _, grade, item in judged
        if relevant(options, np.array(grade)) and str(item) not in shown
    ]
    ideal = _ideal_rows(ranked, k, judged)
    found = evaluator.reading_findings(run) + findings.describe(
        census, replace(plan, metrics=plan.metrics[:1])
    )
    if evaluator.goals and (share := (evaluator.goals.business.blend or {}).get("diversity")):
        message = f"This is the other objectives' part; evaluate adds alpha_ndcg at {share:.0%}."
        found.append(Finding("diversity_not_shown", message))
    method = evaluator.method() | {"metrics": [plan.metrics[0].name]}
    query, name = str(pairing.queries[place]), plan.metrics[0].name
    return Explanation(
        query, name, ndcg, dcg, idcg, _running(rows), _running(ideal), missed, found, method
    )


def _ranked_rows(ranked: Ranked, k: Array) -> list[Row]:
    """The rows that start within ``k``. A tie's rows share the mean of its discounts."""
    top, cutoff = TopItems(ranked), ranked.cut(k, np.ones)[0][0]
    first, size, grades = top.positions.first, top.positions.size, top.positions.grade
    weights, items = top.chance(k, ranked.discounts), top.ids.to_list()
    unjudged = np.isnan(grades)
    earned = np.where(unjudged, 0, gains(ranked.options, np.nan_to_num(grades)))
    return [
        {
            "position": int(first[row]) + 1,
            "last": int(first[row] + size[row]),
            "item": items[row],
            "grade": None if unjudged[row] else float(grades[row]),
            "gain": float(earned[row]),
            "discount": weights[row],
            "note": "repeat" if top.repeated[row] else "unjudged" if unjudged[row] else "",
        }
        for row in first.argsort(kind="stable")
        if first[row] < cutoff
    ]


def _ideal_rows(ranked: Ranked, k: Array, judged: Sequence[tuple[float, float, Any]]) -> list[Row]:
    """The gains that the metric's ideal holds, each with a judged item that earns it."""
    if ranked.options.ideal == "retrieved":
        retrieved = set(TopItems(ranked).items)
        judged = [row for row in judged if str(row[2]) in retrieved]
    ((_, (row,)),) = ranked.ideal_gains(k)
    best = row[row > 0].tolist()
    named: list[Any] = [row[1:] for row in judged]
    if ranked.options.ideal == "slots":
        named = [(None, "(any)")] * len(best)
    return [
        {"position": position, "item": item, "grade": grade, "gain": gain, "discount": discount}
        for position, (gain, (grade, item), discount) in enumerate(
            zip(best, named, ranked.discounts(len(best)), strict=False), 1
        )
    ]


def _running(rows: list[Row]) -> list[Row]:
    totals = np.cumsum([row["gain"] * row["discount"] for row in rows]).tolist()
    return [
        row | {"discount": float(row["discount"]), "dcg": t}
        for row, t in zip(rows, totals, strict=True)
    ]


def _short(value: float | None) -> str:
    return "-" if value is None else brief(float(f"{value:.4g}"))
