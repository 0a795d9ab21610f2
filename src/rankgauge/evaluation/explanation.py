"""The results of ``rg.explain``, for one run and for several."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, brief, figure, labelled
from rankgauge.base.results import Finding, Result
from rankgauge.evaluation.result import brief_method

_ROWS_SHOWN = 100
_CUT = f"Only the first {_ROWS_SHOWN} rows are shown; the JSON has them all."
Row = dict[str, Any]


@dataclass(repr=False, eq=False)
class Explanation(Result):
    """``ranking`` and ``ideal`` have position, item, grade, gain, discount and running ``dcg``.

    A ranking's row also has ``last``, where its tie ends, and a ``note``. ``missed`` has the item
    and grade of each relevant item outside the top k. With a shared ideal, ``shared_idcg`` is the
    mean over all queries, and divides the DCG in place of ``idcg``. ``text`` is the query's, and
    each row has its item's ``text`` if the items table has any.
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
    text: str | None = None

    @property
    def title(self) -> str:
        return "" if self.query is None else f"Query {labelled(self.query, self.text, 200)}"

    def content(self) -> dict[str, Any]:
        return {k: value for k, value in vars(self).items() if k not in ("findings", "method")}

    def blocks(self) -> list[Block]:
        def cells(row: Row | None, *names: str) -> list[str]:
            styles: dict[str, Callable[[Any], str]] = {
                "grade": _short,
                "gain": _short,
                "note": str,
            }
            if row is None:
                return [""] * (1 + len(names))
            return [_item(row), *(styles.get(name, figure)(row[name]) for name in names)]

        def position(row: Row) -> str:
            tied = row.get("last", 0) > row["position"]
            return f"{row['position']}-{row['last']}" if tied else str(row["position"])

        rows = [
            [
                position(ranked or ideal),
                *cells(ranked, "grade", "gain", "discount", "dcg", "note"),
                *cells(ideal, "grade", "dcg"),
            ]
            for ranked, ideal in zip_longest(self.ranking[:_ROWS_SHOWN], self.ideal[:_ROWS_SHOWN])
        ]
        header = ["position", "item", "grade", "gain", "discount", "DCG", "note"]
        blocks: list[Block] = [Grid([*header, "ideal item", "grade", "IDCG"], rows, self.title)]
        if max(len(self.ranking), len(self.ideal)) > _ROWS_SHOWN:
            blocks.append(_CUT)
        sums = f"DCG {figure(self.dcg, '.2f')}, IDCG {figure(self.idcg, '.2f')}"
        if self.shared_idcg:
            sums += f", mean IDCG of all queries {figure(self.shared_idcg, '.2f')}"
        blocks.append(
            f"{sums}, nDCG {figure(self.ndcg, '.2f')} ({self.metric} = {figure(self.ndcg)})"
        )
        if self.missed:
            blocks.append(f"Relevant items missed: {_listed(self.missed)}.")
        return blocks

    def method_line(self) -> str:
        return brief_method(self.method)

    def _tables(self) -> dict[str, Any]:
        return {name: list(getattr(self, name)) for name in ("ranking", "ideal", "missed")}

    def _chart(self) -> Chart:
        points = [Point(f"{row['position']}. {row['item']}", row["dcg"]) for row in self.ranking]
        return Chart("Running DCG by position", [Point("ideal list", self.idcg), *points], ".2f")


@dataclass(repr=False, eq=False)
class Explanations(Result):
    """``runs`` has each run's ``Explanation`` of one query. ``result[run]`` gives it too.

    The rows of a ``ranking`` also have ``before``, the item's position in the first run. Those of
    ``missed`` have that and their own ``position``. Both are ``None`` for an item that is not
    among the first 100.
    """

    runs: Mapping[str, Explanation]
    findings: Sequence[Finding]
    method: Mapping[str, Any]

    @property
    def first(self) -> Explanation:
        return next(iter(self.runs.values()))

    def content(self) -> dict[str, Any]:
        shared = {name: getattr(self.first, name) for name in ("query", "text", "metric")}
        return shared | {"runs": {run: each.content() for run, each in self.runs.items()}}

    def blocks(self) -> list[Block]:
        def cells(row: Row | None) -> list[str]:
            if row is None:
                return ["", "", ""]
            tie = f"tied {row['position']}-{row['last']}" * (row["last"] > row["position"])
            before, repeat = row["before"], row["note"] == "repeat"
            moved = "" if before == row["position"] else f"was {before}" if before else "new"
            notes = ", ".join(filter(None, [row["note"], tie, "" if repeat else moved]))
            return [_item(row), _short(row["grade"]), notes]

        runs = self.runs.items()
        lists = [each.ranking[:_ROWS_SHOWN] for _, each in runs]
        rows = [
            [str(position), *(cell for row in line for cell in cells(row))]
            for position, line in enumerate(zip_longest(*lists), 1)
        ]
        header = ["position", *(cell for run, _ in runs for cell in (run, "grade", "note"))]
        sums = [[run, *map(figure, (each.dcg, each.idcg, each.ndcg))] for run, each in runs]
        cut = any(len(each.ranking) > _ROWS_SHOWN for _, each in runs)
        return [
            Grid(header, rows, self.first.title),
            *[_CUT] * cut,
            Grid(["run", "DCG", "IDCG", self.first.metric], sums),
            *(f"{run} missed: {_listed(each.missed)}." for run, each in runs if each.missed),
        ]

    def method_line(self) -> str:
        return brief_method(self.method)

    def _entries(self) -> Mapping[str, Explanation]:
        return self.runs

    def _tables(self) -> dict[str, Any]:
        return {
            name: [{"run": run} | r for run, own in self.runs.items() for r in getattr(own, name)]
            for name in ("ranking", "ideal", "missed")
        }

    def _chart(self) -> Chart:
        points = [Point(run, each.ndcg) for run, each in self.runs.items()]
        return Chart(f"{self.first.metric} by run", points, ".4f")


def _item(row: Row) -> str:
    return labelled(row["item"], row.get("text"))


def _listed(missed: Sequence[Row]) -> str:
    def described(row: Row) -> str:
        where = f", at {row['position']}" if row.get("position") else ""
        return f"{_item(row)} (grade {_short(row['grade'])}{where})"

    more = f" and {len(missed) - 10:,} more" * (len(missed) > 10)
    return ", ".join(map(described, missed[:10])) + more


def _short(value: float | None) -> str:
    return "-" if value is None else brief(float(f"{value:.4g}"))
