"""Which subtopics each relevant item covers: as judged, or by its categories."""

import numpy as np
import polars as pl

from rankgauge.base.ragged import owners
from rankgauge.inputs.grouping import alike
from rankgauge.relevance.business.catalogue import Catalogue
from rankgauge.scoring.diversity import Coverage
from rankgauge.scoring.gains import relevant
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.options import Options


def by_subtopic(truth: Judgments, options: Options) -> Coverage:
    source = truth.source
    merged, listed = alike(truth.items, source.grouped_items())
    judgments = pl.DataFrame({"query": owners(truth.starts), "item": merged}).with_row_index("row")
    rows = pl.DataFrame(
        {"query": owners(source.starts), "item": listed, "topic": source.column("subtopic")}
    )
    if source.values is not None:
        rows = rows.filter(relevant(options, source.values))
    rows = rows.join(judgments, on=["query", "item"]).sort("topic")
    return Coverage.of(rows["row"].to_numpy().astype(np.int64), rows["topic"], len(truth.grades))


def by_category(truth: Judgments, options: Options, catalogue: Catalogue, column: str) -> Coverage:
    earning = np.flatnonzero(relevant(options, truth.grades))
    items = truth.items.gather(earning)
    owner, labels = catalogue.labels(column).of(catalogue.places(items))
    catalogue.require(column, items, np.bincount(owner, minlength=len(items)) == 0)
    return Coverage.of(earning[owner], pl.Series(labels), len(truth.grades))
