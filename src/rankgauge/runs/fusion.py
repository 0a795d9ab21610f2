"""The arithmetic of fusion: what each run gives an item, and the ranking of the sums."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import (
    Array,
    follows,
    lengths_of,
    offsets,
    owners,
    rows_where,
)
from rankgauge.base.results import Finding
from rankgauge.evaluation.summary import Affected
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.tables.no_results import NO_RESULTS
from rankgauge.inputs.tables.schemas import Role
from rankgauge.runs.union import Rows, Union
from rankgauge.scoring.ordering import EVERYTHING, top_rows

ENGINE_SCORE = Role("engine_score", "number", nullable=True)
TITLE = Role("title", "text", nullable=True)
_ROUNDING = 1e-13  # Sums that differ by less than this share of their size are a tie.
_STEP = 2.0**-24


@dataclass(frozen=True)
class Fusion:
    """``parts`` has what each row of each run adds to its item, before weights."""

    union: Union
    parts: Mapping[str, Array]
    findings: list[Finding]

    @classmethod
    def of(cls, union: Union, method: str, rrf_k: float) -> "Fusion":
        parts, findings = {}, union.mismatches("the other runs rank alone there")
        for name, rows in union.runs.items():
            if method == "rrf":
                parts[name] = _reciprocal_ranks(rows, rrf_k)
                continue
            parts[name], level = _scaled_scores(rows, name)
            if level.any():
                queries = Affected.of(union.queries.gather(rows.lists), level)
                message = f"{name} gives all its results one score in {queries}; each scales to 1."
                findings.append(Finding("constant_scores", message))
        return cls(union, parts, findings)

    def table(self, weights: Mapping[str, float]) -> pl.DataFrame:
        """The whole fused run. As in a saved search, an empty list has a row with no item."""
        run = self.top(weights, EVERYTHING)
        table = run.pairs().with_columns(score=pl.Series(run.values))
        tables = (rows.table for _, rows in sorted(self.union.runs.items()))
        if titled := [own["item", TITLE.name] for own in tables if TITLE.name in own]:
            titles = pl.concat(titled).drop_nulls().unique("item", keep="first")
            table = table.join(titles, "item", "left", maintain_order="left")
        if len(empty := run.queries.filter(lengths_of(run.starts) == 0)):
            marked = pl.DataFrame({"query": empty, NO_RESULTS: True})
            return pl.concat([table, marked], how="diagonal")
        return table

    def within(self, depth: int) -> "Fusion":
        """Without the items that no weights can lift to ``depth``. It serves ``top`` alone.

        A weighted mean lies between an item's least and greatest part. So an item is out of reach
        if its greatest is below the least of ``depth`` others.
        """
        union = self.union
        least, most = np.full(len(union.items), np.inf), np.zeros(len(union.items))
        for name, rows in union.runs.items():
            own = np.bincount(rows.pairs, self.parts[name], len(most))
            least, most = np.minimum(least, own), np.maximum(most, own)
        kept = most >= _floors(least, union.starts, depth)
        (items, starts), index = rows_where(kept, union.starts), kept.cumsum() - 1
        runs, parts = {}, {}
        for name, rows in union.runs.items():
            own = kept.take(rows.pairs).nonzero()[0]
            runs[name] = replace(rows, pairs=index.take(rows.pairs.take(own)))
            parts[name] = self.parts[name].take(own)
        return Fusion(Union(union.queries, starts, union.items.gather(items), runs), parts, [])

    def top(self, weights: Mapping[str, float], depth: int) -> Lists:
        """The fused run down to ``depth``, with its last tie whole.

        A run with weight 0 is left out, and so are the queries and items that it alone has.
        """
        union, used = self.union, [name for name in self.parts if weights[name]]
        pairs = np.concatenate([union.runs[name].pairs for name in used])
        terms = np.concatenate([self.parts[name] * weights[name] for name in used])
        if depth == EVERYTHING and len(used) > 2:  # The runs' order must not change a digit.
            pairs, terms = pairs.take(order := terms.argsort()), terms.take(order)
        sums, starts = np.bincount(pairs, terms, len(union.items)), union.starts
        wanted = np.full(len(sums), everyone := len(used) == len(self.parts))
        if not everyone:
            wanted[pairs] = True
        if depth < lengths_of(starts).max():
            wanted &= sums >= _floors(sums, starts, depth)
        rows, starts = rows_where(wanted, starts)
        rows = rows.take(top_rows(sums.take(rows), starts, EVERYTHING).rows)
        scores = sums.take(rows)
        # Rounding parts sums that are equal, such as 0.1 + 0.2 and 0.3. They take the highest.
        tied = follows(scores[1:] >= scores[:-1] * (1 - _ROUNDING), starts)
        ties = (~tied).nonzero()[0]
        joined = scores.take(ties[:-1]).repeat(lengths_of(ties))
        if len(members := (tied[:-1] | tied[1:]).nonzero()[0]):  # Each tie goes by item.
            by_item = union.items.gather(rows[members]).rank("dense").to_numpy()
            rows[members] = rows[members[(owners(ties)[members] << 32 | by_item).argsort()]]
        listed = np.zeros(len(union.queries), bool)
        listed[np.concatenate([union.runs[name].listed for name in used])] = True
        queries, starts = union.queries.filter(listed), np.append(0, starts[1:][listed])
        return Lists("the fused run", queries, starts, union.items.gather(rows), joined)


def _floors(values: Array, starts: Array, depth: int) -> Array:
    """For each row, the value that its list has at ``depth``, less any rounding."""
    top, floors = top_rows(values, starts, depth), np.zeros(len(starts) - 1)
    filled = lengths_of(starts) > 0
    floors[filled] = values[top.rows[top.starts[1:][filled] - 1]] * (1 - 4 * _ROUNDING)
    return floors.repeat(lengths_of(starts))


def _reciprocal_ranks(rows: Rows, rrf_k: float) -> Array:
    """The items of a tie share its positions' values equally."""
    positions, first = offsets(rows.starts), rows.table["first"].to_numpy()
    ties = np.append((positions == first).nonzero()[0], len(first))
    sizes = lengths_of(ties)
    totals: Array = np.add.reduceat(1 / (rrf_k + 1 + positions), ties[:-1])
    return np.repeat(totals / sizes, sizes)


def _scaled_scores(rows: Rows, name: str) -> tuple[Array, Array]:
    """Each query's scores from 0 to 1, and which queries have a single score."""
    if rows.table["score"].has_nulls():
        raise InputError(
            f"{name} is ranked without scores, which the method sum needs. Give it a score or "
            "distance column, or if it is an engine, the path to the score of a hit, as in score = "
            '"_score". Or use --method rrf (method="rrf"), which reads only ranks.'
        )
    scores, lengths = rows.table["score"].to_numpy() / 2, lengths_of(rows.starts)  # no overflow
    if (endless := np.isinf(scores)).any():
        query, item, score = rows.table.row(int(endless.argmax()))[:3]
        raise InputError(
            f"{name} (query {query!r}, item {item!r}): a score of {score} cannot be scaled. "
            'Drop the row, or use --method rrf (method="rrf").'
        )
    lowest = scores.take(rows.starts[1:] - 1)
    spread = scores.take(rows.starts[:-1]) - lowest
    above, spreads = scores - lowest.repeat(lengths), spread.repeat(lengths)
    scaled = np.divide(above, spreads, out=np.ones(len(above)), where=spreads > 0)
    if ENGINE_SCORE.name not in rows.table:
        return scaled, spread == 0
    # A search splits ties by the least steps. Those keep its order, but are no spread.
    given = rows.table[ENGINE_SCORE.name].to_numpy()
    least, most = (end.reduceat(given, rows.starts[:-1]) for end in (np.minimum, np.maximum))
    split = (least == most) & (spread > 0)
    scaled = np.where(split.repeat(lengths), 1 - offsets(rows.starts) * _STEP, scaled)
    return scaled, split | (spread == 0)
