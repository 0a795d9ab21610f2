"""Lines up several runs' rows by query and item."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, lengths_of, owners
from rankgauge.base.results import Finding
from rankgauge.evaluation.summary import Affected
from rankgauge.inputs.keys.grouping import encode, locate, stretches
from rankgauge.inputs.keys.numbering import can_sort, sort_rows
from rankgauge.runs.leading import Leading


@dataclass(frozen=True)
class Rows:
    """One run's ``table``, whose rows ``starts[i]:starts[i + 1]`` belong to query ``lists[i]``.

    ``pairs`` has each row's index among the union's items. ``listed`` has the run's queries, with
    those whose list is empty.
    """

    table: pl.DataFrame
    starts: Array
    lists: Array
    pairs: Array
    listed: Array


@dataclass(frozen=True)
class Union:
    """Every query of any run, ascending, and its distinct ``items[starts[q]:starts[q + 1]]``."""

    queries: pl.Series
    starts: Array
    items: pl.Series
    runs: Mapping[str, Rows]

    @classmethod
    def of(cls, found: Leading) -> "Union":
        queries, tables = pl.concat(found.queries.values()).unique().sort(), found.tables.values()
        starts = [stretches(table["query"]) for table in tables]
        lists = [
            locate(t["query"].gather(s[:-1]), queries) for t, s in zip(tables, starts, strict=True)
        ]
        query = np.concatenate(
            [own.repeat(lengths_of(s)) for own, s in zip(lists, starts, strict=True)]
        )
        if not len(query):
            raise InputError("The runs have no rows left. Check exclude and drop_self.")
        codes, items = encode(pl.concat([table["item"] for table in tables], rechunk=True))
        keys = query * len(items) + codes
        if not can_sort(0, len(queries) * len(items), len(keys)):
            keys = np.unique(keys, return_inverse=True)[1]
        order, bounds = sort_rows(keys)
        pairs, firsts = np.empty(len(keys), np.int64), order.take(bounds[:-1])
        pairs[order] = owners(bounds)
        own_pairs = np.split(pairs, np.cumsum([len(table) for table in tables])[:-1])
        listed = [locate(own, queries) for own in found.queries.values()]
        runs = map(Rows, tables, starts, lists, own_pairs, listed)
        return cls(
            queries,
            query.take(firsts).searchsorted(np.arange(len(queries) + 1)),
            items.gather(codes.take(firsts)),
            dict(zip(found.tables, runs, strict=True)),
        )

    def lengths(self, run: str) -> Array:
        """How many rows a run has for each query."""
        lengths, rows = np.zeros(len(self.queries), np.int64), self.runs[run]
        lengths[rows.lists] = lengths_of(rows.starts)
        return lengths

    def mismatches(self, fate: str) -> list[Finding]:
        """Says which runs lack queries, and their ``fate``. Raises if no query is in two runs."""
        answered = {name: self.lengths(name) > 0 for name in self.runs}
        counts, found = np.sum([*answered.values()], axis=0), list[Finding]()
        uses = np.bincount(np.concatenate([rows.pairs for rows in self.runs.values()]))
        for name, rows in self.runs.items():
            other = next(each for each in self.runs if each != name)
            if answered[name].any() and answered[other].any():
                if not (counts[rows.lists] > 1).any():
                    raise InputError(
                        f"{name} has no query in common with another run: "
                        f"{self._examples(name, other, 'query')}. Spell the ids the same way, or "
                        "name the right column with --column query=NAME."
                    )
                if not (uses[rows.pairs] > 1).any() and not (found and len(self.runs) == 2):
                    message = (
                        f"NO ITEM IN COMMON between {name} and another run, in any query: "
                        f"{self._examples(name, other, 'item')}. Check the spelling of the ids."
                    )
                    found.append(Finding("disjoint_runs", message))
        for name, own in answered.items():
            if (lacking := ~own & (counts > 0)).any():
                message = f"{name} has no results for {Affected.of(self.queries, lacking)}; {fate}."
                found.append(Finding("missing_queries", message))
        if not counts.all():
            message = f"No run has results for {Affected.of(self.queries, counts == 0)}."
            found.append(Finding("empty_rankings", message))
        return found

    def _examples(self, name: str, other: str, column: str) -> str:
        own, others = (str(self.runs[run].table[column].min()) for run in (name, other))
        return f"it has ids such as {own!r}, and {other} such as {others!r}"
