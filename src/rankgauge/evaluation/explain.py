"""``rg.explain``: one query's nDCG, position by position."""

import os
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding
from rankgauge.base.signatures import takes
from rankgauge.engines.matrices.runs import Matrix
from rankgauge.evaluation import findings
from rankgauge.evaluation.comparing.caveats import by_run
from rankgauge.evaluation.comparing.compare import name_runs
from rankgauge.evaluation.details import SEARCH_DEPTH, Details
from rankgauge.evaluation.evaluator import OPTION_GROUPS, Evaluator
from rankgauge.evaluation.explanation import Explanation, Explanations, Row
from rankgauge.evaluation.summary import Affected
from rankgauge.inputs.sources import Input, read_one
from rankgauge.inputs.texts import texts_of
from rankgauge.live.runs import is_engine, is_search
from rankgauge.scoring.checks import CHECKS, missing_queries
from rankgauge.scoring.single import checked_cutoff


@takes(*OPTION_GROUPS)
@fork_safe
def explain(
    truth: Any, ranking: Any, k: int | None = None, query: Any = None, **options: Any
) -> Explanation | Any:  # Any lets type checkers accept the usual case, which is one run.
    """Lay out one ranking's gains, discounts and running DCG beside the ideal's.

    Args:
        truth: A dict from item to grade, or a set or list of relevant items.
        ranking: A list of items, best first, or a dict from item to score. A dict from name to
            ranking gives several side by side.
        k: The cutoff. Without it, the whole ranking counts.
        query: The query to pick out. ``truth`` and ``ranking`` then hold many queries, in any
            form that ``evaluate`` takes. Several runs go in a dict by name, or a list of tables.

    Returns:
        An ``Explanation``: ``ndcg``, ``dcg`` and ``idcg``, and the rows of the ``ranking``, the
        ``ideal`` and the relevant items ``missed``. For several runs, ``Explanations``, in which
        ``result[run]`` is that run's.

    Raises:
        InputError: An input or option cannot be used, or neither input has the query.

    >>> round(explain({"a": 2, "b": 1, "c": 3}, ["a", "b", "c"]).dcg, 2)
    4.13
    """
    if (k := checked_cutoff(k)) == 0:
        raise InputError("k=0 leaves nothing to explain. Give 1 or more, or None for no cutoff.")
    several = _holds_runs(ranking, query)
    runs = name_runs(ranking) if several else {"run": ranking}
    if query is None:
        matrices = any(isinstance(run, Matrix) or is_engine(run) for run in runs.values())
        if isinstance(truth, str) or _is_table(truth) or matrices:
            raise InputError("These inputs hold many queries. Say which to explain with query=.")
        truth = Input(read_one(truth, "truth", ranked=False))
        runs = {
            name: Input(read_one(run, name if several else "ranking", ranked=True))
            for name, run in runs.items()
        }
    refuse_unknown(options, *OPTION_GROUPS)
    options |= {"depth": SEARCH_DEPTH}  # for a live engine
    evaluator = Evaluator(truth, runs, "ndcg" if k is None else f"ndcg@{k}", options, only=query)
    found = _explained(evaluator, query, SEARCH_DEPTH if several else 0)
    if not several:
        return found["run"]
    notes = by_run({run: each.findings for run, each in found.items()})
    return Explanations(found, [*notes], evaluator.method())


def _explained(evaluator: Evaluator, query: Any, search: int) -> dict[str, Explanation]:
    wanted, plan = [0 if query is None else query], evaluator.plan.split()[0]
    tables = Details(evaluator, {}).positions(wanted, evaluator.plan.metrics[0], search)
    ids = tables.queries["query"]
    text = texts_of(evaluator.queries, ids).get(ids[0])
    titles = texts_of(evaluator.items, (item for table in tables[1:] for item in table["item"]))

    def rows(table: pl.DataFrame, run: str) -> list[Row]:
        own = table.filter(run=run).drop("run", "query").to_dicts()
        return [row | {"text": titles.get(str(row["item"]))} for row in own] if titles else own

    def explained(run: str) -> Explanation:
        # A query that nobody judged has no row for a run that lacks it.
        lacking = {"ndcg": 0.0, "dcg": 0.0, "idcg": 0.0, "checks": [missing_queries.code]}
        (row,) = tables.queries.filter(run=run).drop("run", "query").to_dicts() or [lacking]
        flagged = {CHECKS[code]: Affected(1, ids[0]) for code in row.pop("checks")}
        findings.refuse_distances(flagged, evaluator.runs[run].name)
        found = evaluator.reading_findings(run) + findings.describe(flagged, plan)
        if share := (evaluator.business.blend or {}).get("diversity"):
            message = (
                f"This is the other objectives' part; evaluate adds alpha_ndcg at {share:.0%}."
            )
            found.append(Finding("diversity_not_shown", message))
        return Explanation(
            **row,
            query=None if query is None else ids[0],
            text=text,
            metric=plan.metrics[0].name,
            ranking=rows(tables.ranking, run),
            ideal=rows(tables.ideal, run),
            missed=rows(tables.missed, run),
            findings=found,
            method=evaluator.method(),
        )

    return {run: explained(run) for run in evaluator.runs}


def _holds_runs(ranking: Any, query: Any) -> bool:
    """Whether this is several runs. Its entries then lie one level deeper than those of one run."""

    def is_list(entry: Any) -> bool:
        return isinstance(entry, Collection) and not isinstance(entry, str | bytes)

    def is_run(entry: Any) -> bool:
        if is_engine(entry) or is_search(entry):
            return True
        if isinstance(entry, Mapping):
            return named and any(map(is_list, entry.values()))
        return _is_table(entry) or (isinstance(entry, str) and os.path.exists(entry))

    if not isinstance(ranking, Mapping | list | tuple) or len(ranking) < 2:
        return False
    named = isinstance(ranking, Mapping)
    entries = ranking.values() if isinstance(ranking, Mapping) else ranking
    if query is None:
        return named and all(map(is_list, entries))
    return not (named and query in ranking) and any(map(is_run, islice(entries, 2)))


def _is_table(source: Any) -> bool:
    return hasattr(source, "columns") or isinstance(source, os.PathLike | Matrix)
