"""Files of scores that go with a learning-to-rank label file, line by line."""

import re
from dataclasses import replace

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.inputs.files import open_file, read_file
from rankgauge.inputs.files.letor import Labels
from rankgauge.inputs.files.spaced import Spaced
from rankgauge.inputs.files.stored import File, parquet_parts
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.reader import Chunk, Loaded, Reader
from rankgauge.inputs.tables.roles import chosen_columns
from rankgauge.inputs.tables.schemas import RUN

_COMMENTS, _SCORE = r"(\s*#.*\n)*\s*", r"[-+]?(\d[\d.e+-]*|\.\d+|nan|inf(inity)?)[ \t]*(\n|$)"


def with_scores(labels: Labels, path: str, reading: Reading) -> Reader:
    """The run that a file of one score a line makes with ``labels``, or any other run."""
    reading = replace(reading, format=None) if reading.format == "letor" else reading
    if parquet_parts(path):
        return open_file(path, RUN, reading)
    file = File(path, reading.encoding_of("run"))
    text = "" if file.magic[:2] in (b"PA", b"PK") else file.head()
    if re.match(rf"{_COMMENTS}{_SCORE}", text, re.I):
        scores = _whole(Spaced(file, ["score"]))
        ids = _labelled(labels)
        if scores.frame.height != ids.height:
            raise InputError(
                f"{file.name} has {counted(scores.frame.height, 'score')}, but {labels.name} has "
                f"{counted(ids.height, 'label')}. Give one score for each label, in the same order."
            )
        return Loaded(file.name, replace(scores, frame=ids.hstack(scores.frame)))
    indexed = re.match(rf"{_COMMENTS}\S+[ \t]+\d+[ \t]+{_SCORE}", text, re.I)
    if indexed and not chosen_columns(RUN, reading).keys() & {"item", "rank", "distance"}:
        return _ranklib_scores(labels, file) or read_file(file, RUN, reading)
    return read_file(file, RUN, reading)


def _ranklib_scores(labels: Labels, file: File) -> Reader | None:
    """RankLib writes the query, the row's index within that query from 0, and the score."""
    chunk = _whole(Spaced(file, ["query", "index", "score"]))
    rows = chunk.frame.with_columns(pl.col("index").cast(pl.Int64, strict=False))
    index = pl.col("index")
    counts_from_0 = ((index.min() == 0) & (index.max() == index.n_unique() - 1)).over("query")
    if rows["index"].has_nulls() or not rows.select(counts_from_0.all()).item():
        return None
    ids = _labelled(labels).with_columns(index=pl.int_range(pl.len()).over("query"))
    run = rows.join(ids, ["query", "index"], "left", maintain_order="left")
    as_items = rows.select("query", item=index.cast(pl.String))
    if as_items.join(ids, ["query", "item"], "anti").is_empty():  # The labels have these ids.
        if as_items["item"].equals(run["item"]):
            return None
        raise InputError(
            f"{file.name}: the second field could be an item's id, or its index within the query "
            "as RankLib writes it. For ids, use --column run.item=2 --column run.score=3; for "
            "RankLib's scores, keep only the third field."
        )
    if run["item"].has_nulls() or not len(ids) == len(run) == run.n_unique(["query", "index"]):
        raise InputError(
            f"{file.name} has {counted(len(run), 'score')} as RankLib writes them, which do not "
            f"fit the queries and the {counted(len(ids), 'label')} of {labels.name}. Give the "
            "file that was scored."
        )
    return Loaded(file.name, replace(chunk, frame=run.drop("index")))


def _whole(reader: Reader) -> Chunk:
    chunks = list(reader.chunks(reader.columns))
    lines = pl.concat(chunk.row_numbers() for chunk in chunks)
    return Chunk(pl.concat(chunk.frame for chunk in chunks), "line", numbers=lines)


def _labelled(labels: Labels) -> pl.DataFrame:
    """Each label's ids. Comments that repeat within a query are remarks, and rows are numbered."""
    ids = _whole(labels).frame.drop("grade")
    commented = ids["comment"].null_count() < len(ids)
    if commented and not labels.numbered and ids.n_unique(["query", "item"]) < len(ids):
        labels.numbered = True
        return _labelled(labels)
    return ids
