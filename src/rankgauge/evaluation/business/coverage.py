"""Which subtopics each relevant item covers: as judged, or by its categories."""

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, lengths_of, owners, sorted_distinct, starts_of
from rankgauge.evaluation.business.catalogue import Catalogue
from rankgauge.inputs.keys.grouping import alike, encode
from rankgauge.scoring.gains import relevant
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import text_order
from rankgauge.scoring.subtopics import Subtopics


def by_subtopic(truth: Judgments, options: Options) -> Subtopics:
    source = truth.source
    merged, listed = alike(truth.items, source.grouped_items())
    judgments = pl.DataFrame({"query": owners(truth.starts), "item": merged}).with_row_index("row")
    rows = pl.DataFrame(
        {"query": owners(source.starts), "item": listed, "topic": source.column("subtopic")}
    )
    if source.values is not None:
        rows = rows.filter(relevant(options, source.values))
    rows = rows.join(judgments, on=["query", "item"]).sort("topic")
    return _subtopics(truth, rows["row"].to_numpy().astype(np.int64), rows["topic"])


def by_category(truth: Judgments, options: Options, catalogue: Catalogue, column: str) -> Subtopics:
    earning = np.flatnonzero(relevant(options, truth.grades))
    items = truth.items.gather(earning)
    owner, labels = catalogue.labels(column).of(catalogue.rows_of(items))
    catalogue.require(column, items, np.bincount(owner, minlength=len(items)) == 0)
    return _subtopics(truth, earning[owner], pl.Series(labels))


def _subtopics(truth: Judgments, judgments: Array, names: pl.Series) -> Subtopics:
    """From pairs of a judgment's row and a subtopic, in any order and perhaps repeated."""
    pairs = sorted_distinct(judgments << 32 | encode(names)[0])
    starts = starts_of(np.bincount(pairs >> 32, minlength=len(truth.grades)))
    return Subtopics(starts, pairs & 0xFFFFFFFF, text_order(truth.items, lengths_of(starts) > 0))
