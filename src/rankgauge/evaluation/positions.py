"""Lays out many queries' rankings and ideal lists as tables, with a row for each position."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, lengths_of, owners
from rankgauge.engines.matrices.pairing import MatrixPairing
from rankgauge.evaluation.partition import Partition
from rankgauge.inputs.keys.grouping import is_among
from rankgauge.inputs.lists import Lists
from rankgauge.scoring.gains import gains, relevant
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.pairing import Pairing
from rankgauge.scoring.plan import Plan
from rankgauge.scoring.ranked import Ranked
from rankgauge.scoring.ranking import Ranking
from rankgauge.scoring.top_items import TopItems

_RUNNING_DCG = (pl.col("gain") * pl.col("discount")).cum_sum().over("index")


class Positions(NamedTuple):
    """Each table starts with the columns ``run`` and ``query``, which is the id as text.

    Attributes:
        queries: The ndcg, dcg, idcg and shared_idcg, and the codes of the ``checks`` that apply.
        ranking: The position, the ``last`` position of its tie, item, grade, gain, discount, note
            and running dcg. The rows of a tie share the mean of its discounts.
        ideal: The position, item, grade, gain, discount and running dcg.
        missed: The item and grade of each relevant item outside the top k, the best first.

    Where the rankings were searched below the cutoff, ``missed`` has each item's ``position`` too,
    and it and ``ranking`` have ``before``, the position in the first run. Both are null for an item
    that the search did not find.
    """

    queries: pl.DataFrame
    ranking: pl.DataFrame
    ideal: pl.DataFrame
    missed: pl.DataFrame


def lay_out(
    runs: Sequence[str], plan: Plan, wanted: pl.Series, search: int, partition: Partition
) -> list[pl.DataFrame]:
    """The ``Positions`` of the wanted queries under a plan of nDCG, DCG and IDCG, then any id."""
    plan = plan.on_scale(partition.highest_grade)
    (job, _), goals = partition.job(plan), partition.goals
    shared = partition.mean_ideals.of(plan, plan.metrics[0])
    if goals and goals.business.reshapes_gain:
        shaped = goals.shaper.shape(job, plan)
        job, plan = job.against(shaped.truth), shaped.plan
    pieces, plan = [], plan.split()[0]
    for run, pairing, cutoffs in zip(runs, job.pairings, job.cutoffs, strict=True):
        picked = is_among(pairing.queries, wanted)
        if not (picked.all() or isinstance(pairing, MatrixPairing)):
            pairing = _with_rows_of(pairing, wanted)
        work = partial(_named_tables, run, pairing, picked, plan, shared, search)
        pieces += pairing.each_span(work, searching(plan, search), cutoffs, 1, picked)
    queries, ranking, ideal, missed, found = (
        pl.concat(each, how="vertical_relaxed") for each in zip(*pieces, strict=True)
    )
    if search:
        first = found.filter(pl.col("run") == runs[0]).select("query", "item", before="position")
        missed = _join(missed, found, ["run", "query"], "left")
        ranking, missed = (_join(rows, first, ["query"], "left") for rows in (ranking, missed))
    example = job.pairings[0].queries[:1].cast(pl.String).to_frame("query")
    return [queries, ranking, ideal, missed, example]


def searching(plan: Plan, depth: int) -> list[Plan]:
    """The plans under which rankings are read at least ``depth`` positions down."""
    return [plan, plan.measuring(replace(plan.metrics[0], cutoff=depth))] if depth else [plan]


def _with_rows_of(pairing: Pairing, wanted: pl.Series) -> Pairing:
    """The pairing with no rows for other queries, which then cost next to nothing to rank."""

    def rows(lists: Judgments | Lists) -> Array:
        return is_among(lists.queries, wanted).repeat(lengths_of(lists.starts))

    truth, run = pairing.truth, pairing.run
    return pairing.but(truth.keep(rows(truth)), run.keep(rows(run)))


def _join(rows: pl.DataFrame, others: pl.DataFrame, on: list[str], how: Any) -> pl.DataFrame:
    """Join by item and ``on``, in the order of ``rows``. The item 7 matches "7"."""
    item = pl.col("item")
    key = item if rows.schema["item"] == others.schema["item"] else item.cast(pl.String)
    left, right = rows.with_columns(key=key), others.with_columns(key=key).drop("item")
    return left.join(right, [*on, "key"], how, maintain_order="left").drop("key")


def _named_tables(
    run: str,
    pairing: Pairing,
    picked: Array,
    plan: Plan,
    shared: float | None,
    search: int,
    span: slice,
    rank: Callable[[Sequence[Plan]], Ranking],
) -> list[pl.DataFrame]:
    """One span's tables, with the run's name and each query's id."""
    ranking, ids = rank(searching(plan, search)), pairing.queries[span].cast(pl.String)
    judged_items = pairing.truth.items[pairing.judged(span)[1]]
    return [
        table.select(
            pl.lit(run).alias("run"), ids.gather(table["index"]).alias("query"), pl.exclude("index")
        )
        for table in _tables(ranking, judged_items, picked[span], plan, shared)
    ]


def _tables(
    ranking: Ranking, judged_items: pl.Series, picked: Array, plan: Plan, shared: float | None
) -> list[pl.DataFrame]:
    """The four tables for one span, by the ``index`` of a query in it, then where items stand."""
    ranked, measured = Ranked(plan, ranking), plan.measure(ranking)
    k, top, index = plan.cutoffs_of(plan.metrics[0], ranking), TopItems(ranked), picked.nonzero()[0]
    ndcg, dcg, idcg = (np.nan_to_num(values[index]) for values in measured.values.values())
    codes = [
        pl.when(pl.lit(pl.Series(mask[index]))).then(pl.lit(c.code))
        for c, mask in measured.flags.items()
    ]
    queries = pl.DataFrame(
        {"index": index, "ndcg": dcg / shared if shared else ndcg, "dcg": dcg, "idcg": idcg}
    ).with_columns(
        shared_idcg=pl.lit(shared, pl.Float64),
        checks=pl.concat_list(pl.lit(None, pl.String), *codes).list.drop_nulls(),
    )
    rows = _ranking_rows(ranked, top, k, picked)
    found = _found_rows(top, picked)
    judged = _judged_rows(ranked, found, judged_items, picked)
    missed = _join(judged.filter("relevant"), rows.select("index", "item"), ["index"], "anti")
    ideal = _ideal_rows(ranked, k, judged, picked)
    return [queries, rows, ideal, missed.select("index", "item", "grade"), found]


def _found_rows(top: TopItems, picked: Array) -> pl.DataFrame:
    """The best position of each item that was read."""
    rows = pl.DataFrame({"index": top.query, "item": top.ids, "position": top.positions.first + 1})
    return rows.filter(picked[top.query] & ~top.repeated)


def _ranking_rows(ranked: Ranked, top: TopItems, k: Array, picked: Array) -> pl.DataFrame:
    first, size, grades = top.positions.first, top.positions.size, top.positions.grade
    unjudged, cutoffs = np.isnan(grades), ranked.cut(k, np.ones)[0]
    columns = {
        "index": top.query,
        "position": first + 1,
        "last": first + size,
        "item": top.ids,
        "grade": pl.Series(grades, nan_to_null=True),
        "gain": np.where(unjudged, 0.0, gains(ranked.options, np.nan_to_num(grades))),
        "discount": top.chance(k, ranked.discounts),
        "note": pl.Series(["", "unjudged", "repeat"]).gather(np.where(top.repeated, 2, unjudged)),
    }
    rows = pl.DataFrame(columns).filter(picked[top.query] & (first < cutoffs[top.query]))
    return rows.sort("index", "position", maintain_order=True).with_columns(dcg=_RUNNING_DCG)


def _judged_rows(
    ranked: Ranked, found: pl.DataFrame, items: pl.Series, picked: Array
) -> pl.DataFrame:
    """The judgments, the best first, and whether the ranking ``found`` each."""
    grades, index = ranked.judged.grades.astype(np.float64), owners(ranked.judged.starts)
    columns = {"index": index, "item": items, "grade": grades}
    columns |= {
        "gain": gains(ranked.options, grades) * 1.0,
        "relevant": relevant(ranked.options, grades),
    }
    judged = pl.DataFrame(columns).filter(picked[index])
    judged = _join(judged, found.select("index", "item", found=True), ["index"], "left")
    return judged.sort("index", -pl.col("gain"), -pl.col("grade"), "item")


def _ideal_rows(ranked: Ranked, k: Array, judged: pl.DataFrame, picked: Array) -> pl.DataFrame:
    """The gains that the metric's own ideal holds, each beside a judged item that earns as much."""
    pieces = []
    for queries, matrix in ranked.ideal_gains(k):
        index = np.arange(len(picked))[queries]
        matrix = np.broadcast_to(matrix, (len(index), matrix.shape[1]))
        row, column = ((matrix > 0) & picked[index, None]).nonzero()
        columns = {
            "index": index[row],
            "position": column + 1,
            "gain": matrix[row, column].astype(np.float64),
        }
        pieces.append(
            pl.DataFrame(columns | {"discount": ranked.discounts(matrix.shape[1])[column]})
        )
    # The nth position with some gain takes the nth item with it, from those found if they suffice.
    keys = {
        "level": pl.col("gain").cast(pl.Float32),
        "nth": pl.int_range(pl.len()).over("index", pl.col("gain").cast(pl.Float32)),
    }
    items = judged.sort("found", nulls_last=True, maintain_order=True).select(
        "index", "item", "grade", **keys
    )
    rows = pl.concat(pieces).with_columns(**keys).join(items, ["index", *keys], "left")
    named = rows.sort("index", -pl.col("gain"), -pl.col("grade"), "item", nulls_last=True)
    rows = rows.sort("index", "position").with_columns(named["item"], named["grade"])
    if rows["item"].has_nulls():
        rows = rows.with_columns(pl.col("item").cast(pl.String).fill_null("(any)"))
    names = "index", "position", "item", "grade", "gain", "discount"
    return rows.select(*names, dcg=_RUNNING_DCG)
