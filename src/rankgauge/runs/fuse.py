"""``rg.fuse``: combines runs into one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import polars as pl

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, counted, figure
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding
from rankgauge.base.signatures import takes
from rankgauge.base.table_results import TableResult
from rankgauge.engines.options import Execution
from rankgauge.evaluation.comparing.compare import name_runs
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.no_results import NO_RESULTS
from rankgauge.live.runs import search_method
from rankgauge.runs.fusion import ENGINE_SCORE, TITLE, Fusion
from rankgauge.runs.leading import leading, open_runs, with_columns
from rankgauge.runs.options import NOT_FOR_RUNS, Fusing, Opening
from rankgauge.runs.union import Union

_PREVIEW = 10


@dataclass(frozen=True, repr=False)
class FusedRun(TableResult):
    """A run, which ``evaluate`` and ``compare`` take as it is.

    ``table`` has ``query``, ``item`` and ``score``, by query and best first. If the runs have a
    ``title`` column, so has it.
    """

    table: pl.DataFrame
    _stored: pl.DataFrame
    method: Mapping[str, Any]
    findings: Sequence[Finding]

    def stored(self) -> pl.DataFrame:
        """The rows to save. A query whose lists are all empty gets one, marked ``no_results``."""
        return self._stored

    def content(self) -> dict[str, Any]:
        return {"queries": self.table["query"].n_unique(), "run": self.table.to_dicts()}

    def summary(self) -> str:
        queries = counted(self.table["query"].n_unique(), "query")
        return f"{counted(len(self), 'result')} for {queries}"

    def blocks(self) -> list[Block]:
        rows = [[str(q), str(i), figure(s, ".6f")] for q, i, s, *_ in self.table[:_PREVIEW].rows()]
        return [self._preview(self.table.columns[:3], rows)]

    def _tables(self) -> dict[str, Any]:
        return {"run": self.table}

    def _chart(self) -> Chart:
        return Chart("Weights", [Point(*each) for each in self.method["weights"].items()], "g")


@takes(Fusing, Opening, Reading, Execution, skip=NOT_FOR_RUNS)
@fork_safe
def fuse(runs: Mapping[str, Any] | Sequence[Any], method: str = "rrf", **options: Any) -> FusedRun:
    """Combine runs by reciprocal rank, or by a weighted sum of scaled scores.

    An item that a run lacks gets 0 from it, and the items of a tie get equal parts. Neither the
    order of the rows nor that of the runs changes the result.

    Args:
        runs: A map from name to run, or a list of runs; each is anything that ``evaluate`` takes.

    Returns:
        A ``FusedRun``, which ``evaluate`` and ``compare`` take as a run. ``table`` has its rows.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.

    >>> fuse([{"q": ["a", "b"]}, {"q": ["c", "b"]}])["item"].to_list()
    ['b', 'a', 'c']
    """
    refuse_unknown(options, Fusing, Opening, Reading, Execution)
    how, opening = Fusing.pick(options | {"method": method}), Opening.pick(options)
    named = runs_to_fuse(runs)
    weights = _weights(how.weights, [*named])
    found = leading(evaluator := open_runs(named, options), opening.depth)
    found = with_columns(found, evaluator, ENGINE_SCORE, TITLE)
    fusion = Fusion.of(Union.of(found), how.method, how.rrf_k)
    used: dict[str, Any] = {"method": how.method, "weights": weights}
    used |= {"rrf_k": how.rrf_k} if how.method == "rrf" else {"scaling": "min-max"}
    used |= {"depth": opening.depth, "order": opening.order} | search_method(evaluator.searches)
    stored = fusion.table(weights)
    table = stored.drop(NO_RESULTS, strict=False).drop_nulls("item")
    return FusedRun(table, stored, used, [*found.findings, *fusion.findings])


def runs_to_fuse(runs: Any) -> dict[str, Any]:
    if not isinstance(runs, Mapping | list | tuple) or len(runs) < 2:
        raise InputError('Give two or more runs to fuse, as in {"bm25": run_a, "dense": run_b}.')
    return name_runs(runs)


def _weights(
    given: Mapping[str, float] | Sequence[float] | None, names: Sequence[str]
) -> dict[str, float]:
    """A weight for each run. A file may be named without its extension."""
    if given is None:
        return dict.fromkeys(names, 1.0)
    if not isinstance(given, Mapping):
        if len(given) == len(names):
            return dict(zip(names, given, strict=True))
    else:
        for keys in (names, [PurePath(name).name.partition(".")[0] for name in names]):
            if sorted(keys) == sorted(given):
                return {name: given[key] for name, key in zip(names, keys, strict=True)}
    has = ", ".join(given) if isinstance(given, Mapping) else counted(len(given), "number")
    raise InputError(f"weights has {has}. Give one for each run: {', '.join(names)}.")
