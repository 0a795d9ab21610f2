"""Opens the inputs that are matrices, whose rows and columns stand for queries and items."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import owners
from rankgauge.engines.gpu.host import to_host
from rankgauge.engines.interface import Backend
from rankgauge.engines.matrices.pairing import Unscored
from rankgauge.engines.matrices.runs import Matrix, Scores, numbered
from rankgauge.engines.matrices.scorers import scorer_of
from rankgauge.inputs.arrays.matrices import is_sparse, stored_cells
from rankgauge.inputs.keys.grouping import alike, is_among
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.sources import Input
from rankgauge.inputs.tables.roles import spelled
from rankgauge.inputs.tables.schemas import ITEM, QUERY


class Axes:
    """The ids that the matrix runs give their rows and columns. Other matrices take the same."""

    def __init__(self, runs: Mapping[str, Any]) -> None:
        self._runs = {name: run for name, run in runs.items() if isinstance(run, Matrix)}

    def columns(self) -> pl.Series | None:
        """Every item that some matrix run has a column for."""
        items = [run.items for run in self._runs.values()]
        return pl.concat(alike(*items)).unique(maintain_order=True) if items else None

    def ids(self, axis: int, count: int, name: str) -> pl.Series:
        """The ids of another matrix's ``count`` rows (axis 0) or columns (axis 1)."""
        runs = {n: run for n, run in self._runs.items() if run.shape[axis] is not None}
        if full := [run.items for run in runs.values() if axis and run.shape[0] is not None]:
            # One vector for everyone, such as counts by item, has no rows to lay a matrix out by.
            runs = {
                n: run
                for n, run in runs.items()
                if run.shape[0] is not None or not is_among(run.items, full[0]).all()
            }
        own = [(run.queries, run.items)[axis] for run in runs.values()]
        named = any((run.query_ids, run.item_ids)[axis] is not None for run in runs.values())
        if not named:
            return numbered(count)
        if all(len(ids) == count and pl.Series.equals(*alike(ids, own[0])) for ids in own):
            return own[0]
        kind = ("query", "item")[axis]
        if all(len(ids) == count for ids in own):
            raise InputError(
                f"{name} is a matrix, and the {kind}_ids of {' and '.join(runs)} differ in order "
                f"or content, so its {kind} positions could be either's. Give {name} as a table "
                "with ids."
            )
        raise InputError(
            f"{name} is a matrix with {count:,} {kind} positions, which are not those that the "
            f"{kind}_ids of {' and '.join(runs)} name. Give {name} as a table with ids."
        )

    def checked(self, source: Input) -> Input:
        """Refuses lists that are known by position, beside a run whose rows have other ids."""
        for label, run in self._runs.items() if source.by_index else ():
            if run.query_ids not in (None, [*range(len(run.queries))]):
                raise InputError(
                    f"{source.name} has a list for each position, which could be a row of {label} "
                    f"or one of its query_ids. Give {source.name} as a dict by query id."
                )
        return source

    def table(self, source: Any, name: str, graded: bool = False) -> Any:
        """A matrix of interactions as a table with a row for each; any other source as it is.

        A dense array is a matrix if it is a mask or has the shape of a run. Its zeros are absent.
        """
        if _is_item_by_query(source):
            return source.reset_index()
        if not hasattr(source, "shape") or hasattr(source, "columns"):
            return source
        matrix = to_host(source)
        if isinstance(matrix, np.ndarray) and matrix.ndim == 2:
            shapes = [(run.shape[0] or len(matrix), run.shape[1]) for run in self._runs.values()]
            if matrix.shape in shapes or (matrix.dtype == bool and not graded):
                from scipy.sparse import csr_array

                matrix = csr_array(matrix)
        if not is_sparse(matrix):
            return source
        for label, run in self._runs.items():
            shape = run.shape[0] or matrix.shape[1], run.shape[1]
            if matrix.shape[::-1] == shape != matrix.shape:
                raise InputError(
                    f"{name} has shape {matrix.shape} and {label} has {run.shape}, so one is "
                    "transposed. Give each a row for each user, and a column for each item."
                )
        cells = stored_cells(matrix, np.zeros(matrix.shape[0], np.int64))
        cells = cells if graded else cells.keep(cells.values != 0)
        columns = {
            "query": self.ids(0, matrix.shape[0], name).gather(owners(cells.starts)),
            "item": self.ids(1, matrix.shape[1], name).gather(cells.positions),
        }
        return pl.DataFrame(columns | ({"grade": pl.Series(cells.values)} if graded else {}))


def _is_item_by_query(source: Any) -> bool:
    """Whether this is a pandas Series of single items by query, as its two names must say."""
    if not hasattr(source, "iloc") or hasattr(source, "columns") or not len(source):
        return False
    named = ((QUERY, source.index.name), (ITEM, source.name))
    return np.isscalar(source.iloc[0]) and all(
        spelled([role.name, *role.spellings], [str(name)]) for role, name in named
    )


def open_matrix(run: Matrix, name: str, backend: Backend) -> Input:
    if not backend.keeps_rows:
        raise InputError(
            f"{name} is a matrix in this process, which Spark cannot split. Leave Spark out: "
            "Factors and Scores are ranked in tiles, on every core."
        )
    if isinstance(run, Scores) and is_sparse(run.values):
        cells = stored_cells(run.values, np.zeros(len(run.queries), np.int64))
        lists = Lists(name, run.queries, cells.starts, run.items.gather(cells.positions))
        return Input(replace(lists, values=cells.values, distinct=True))
    starts, for_everyone = np.zeros(len(run.queries) + 1, np.int64), not len(run.queries)
    scorer = scorer_of(run, name)
    return Input(
        Unscored(name, run.queries, starts, run.items, scorer=scorer, for_everyone=for_everyone)
    )


def with_queries(runs: Sequence[Lists], truth: Lists, exclude: Lists | None) -> Sequence[Lists]:
    """The runs, where one vector for everyone ranks for the queries of the truth and other runs."""
    if not any(isinstance(run, Unscored) and run.for_everyone for run in runs):
        return runs
    known = [each.queries for each in (truth, *runs) if len(each.queries)]
    if not known and exclude is None:
        raise InputError(
            "Scores has one vector for every query, and nothing says who those are. Give a truth, "
            "exclude, or query_ids."
        )
    known = known or ([] if exclude is None else [exclude.queries])
    queries = pl.concat(alike(*known)).unique(maintain_order=True)
    return [
        run.for_queries(queries) if isinstance(run, Unscored) and run.for_everyone else run
        for run in runs
    ]
