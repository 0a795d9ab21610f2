"""Gives a grade to new items that rank high and have no judgment yet."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import CHUNK_ROWS, Array, chunks, owners, rows_between, starts_of
from rankgauge.base.threads import in_threads
from rankgauge.evaluation.business.catalogue import Catalogue
from rankgauge.evaluation.business.options import Business
from rankgauge.inputs.keys.grouping import alike, encode, locate, overlap
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_keyed
from rankgauge.inputs.tables.schemas import ITEMS
from rankgauge.inputs.tables.values import holds_numbers, parse_time
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.ordering import EVERYTHING, top_rows
from rankgauge.scoring.pairing import Job
from rankgauge.scoring.plan import Plan


class ColdStart:
    def __init__(self, business: Business, catalogue: Catalogue, reading: Reading) -> None:
        self._business, self._catalogue = business, catalogue
        if business.new_since is None:
            new = catalogue.frame["new"]
        else:
            new = catalogue.frame["published"] >= parse_time(business.new_since)
        self._new = np.append(new.fill_null(False).to_numpy(), False)
        if business.vectors is not None:
            self._embedded, self._vectors = read_vectors(business.vectors, reading)
            if not overlap(self._embedded, catalogue.frame["item"]):
                raise InputError(
                    f"The vectors' ids, such as {self._embedded[0]!r}, match no item of "
                    f"{catalogue.name}. Spell them the same way."
                )

    def impute(self, job: Job, plan: Plan) -> tuple[Judgments, Array]:
        """The truth with grades for the new items in any run's top k; and which rows those are."""
        truth, pairings = job.truth, job.pairings
        found = [p.unjudged(plan, own) for p, own in zip(pairings, job.cutoffs, strict=True)]
        queries = np.concatenate(
            [p.in_truth[f["index"]] for p, f in zip(pairings, found, strict=True)]
        )
        items = pl.concat(alike(*(f["item"] for f in found)))
        item_rows = self._catalogue.rows_of(items)
        wanted = np.flatnonzero(self._new[item_rows])
        wanted = wanted[
            np.unique((queries * len(self._new) + item_rows)[wanted], return_index=True)[1]
        ]
        queries, items, item_rows = queries[wanted], items.gather(wanted), item_rows[wanted]
        rule = self._business.cold_start
        if rule == "similar":
            grades = self._from_neighbours(job, queries, items)
        elif isinstance(rule, str):
            grades = self._catalogue.numbers(rule, item_rows)
        else:
            grades = np.full(len(item_rows), rule)
        given = ~np.isnan(grades)
        return truth.adding(queries[given], items.filter(given), grades[given])

    def _from_neighbours(self, job: Job, queries: Array, items: pl.Series) -> Array:
        """The mean grade of the query's most similar judged items, weighted by cosine.

        The weights are not scaled up to 1, so a faint likeness earns a faint grade.
        """
        truth = job.truth
        new, judged = locate(items, self._embedded), locate(truth.items, self._embedded)
        known = truth.keep(judged >= 0)
        # Sorted by vector, so that equal likeness does not fall to row order.
        order = top_rows(-1.0 * judged[judged >= 0], known.starts, EVERYTHING).rows
        judged, grades = judged[judged >= 0][order], known.grades.clip(min=0)[order]
        lows, highs = known.starts[queries], known.starts[queries + 1]
        pairs, imputed = starts_of(highs - lows), np.empty(len(queries))

        def impute(span: slice) -> None:
            starts = pairs[span.start : span.stop + 1] - pairs[span.start]
            rows, owner = rows_between(lows[span], highs[span]), owners(starts)
            ends = (self._vectors.take(at, axis=0) for at in (new[span][owner], judged[rows]))
            likeness = np.einsum("ij,ij->i", *ends).clip(min=0)
            top = top_rows(likeness, starts, self._business.neighbours).untied()
            near = top.rows[top.first < self._business.neighbours]
            weights, count = likeness[near], len(starts) - 1
            earned = np.bincount(owner[near], weights * grades[rows[near]], count)
            imputed[span] = earned / np.bincount(owner[near], weights, count).clip(min=1)

        in_threads(impute, chunks(pairs, CHUNK_ROWS // self._vectors.shape[1] + 1), job.n_jobs)
        return np.where(new < 0, np.nan, imputed)


def read_vectors(source: Any, reading: Reading) -> tuple[pl.Series, Array]:
    """Item ids and their unit vectors, from one column of lists or a column a dimension."""
    if isinstance(source, Mapping) and "item" not in source:
        source = {"item": list(source), "vector": [np.ravel(v).tolist() for v in source.values()]}
    table = open_keyed(source, ITEMS, reading, "vectors")
    frame = table.collect()
    items, rest = frame["item"], frame.drop("item").get_columns()
    try:
        if lists := [column for column in rest if column.dtype.is_nested()]:
            vectors = lists[0].cast(pl.Array(pl.Float64, len(lists[0][0]))).to_numpy()
        else:
            numeric = [column.cast(pl.Float64) for column in rest if holds_numbers(column)]
            vectors = np.column_stack(numeric)
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        raise InputError(
            f"{table.name} needs a vector for each item: one column of equally long lists, "
            "or a column of numbers for each dimension."
        ) from None
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise InputError(f"{table.place(int(finite.argmin()))}: the vector has a missing value.")
    if len(encode(items)[1]) < len(items):
        twice = items.filter(items.is_duplicated())[0]
        raise InputError(f"{table.name} has item {twice!r} twice. Keep one vector.")
    return items, vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-300)
