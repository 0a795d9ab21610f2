"""Learning-to-rank label files (LETOR, SVMlight, LightGBM) and their files of scores."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.inputs.files import open_file, read_file
from rankgauge.inputs.files.spaced import Spaced, significant_lines
from rankgauge.inputs.files.stored import File, parquet_parts
from rankgauge.inputs.layouts import is_number
from rankgauge.inputs.options import Reading
from rankgauge.inputs.reader import Chunk, Loaded, Reader
from rankgauge.inputs.roles import ORDER
from rankgauge.inputs.schemas import RUN, TRUTH, Schema


class Labels(Reader):
    """A grade at the start of each line. The item is a comment's docid, or the row's number."""

    def __init__(self, file: File, sizes: str | None) -> None:
        super().__init__(file.name, ["query", "item", "grade"])
        self.file, self._sizes = file, sizes
        self._ends = None if sizes is None else np.cumsum(_group_sizes(sizes))

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        line, done = 1, 0
        for block in self.file.blocks():
            chunk = significant_lines(self.file, block, line)
            text = chunk.frame.to_series()
            rows = np.arange(done, done + len(text))
            line, done = line + block.count(b"\n"), done + len(text)
            if self._ends is None:
                queries = text.str.extract(r"^\S+\s+qid:([^\s#]+)")
            else:
                queries = pl.Series(np.searchsorted(self._ends, rows, "right") + 1).cast(pl.String)
            items = pl.Series(rows + 1).cast(pl.String)
            if b"docid" in block:
                items = text.str.extract(r"#\s*docid\s*=\s*(\S+)").fill_null(items)
            fields = {"query": queries, "item": items, "grade": text.str.extract(r"^([^\s,#]+)")}
            yield replace(chunk, frame=pl.DataFrame(fields))
        if self._ends is not None and self._ends[-1] != done:
            raise InputError(
                f"The group sizes in {self._sizes} add up to {self._ends[-1]:,}, but {self.name} "
                f"has {counted(done, 'row')}."
            )


def open_labels(file: File, first: str, schema: Schema, reading: Reading) -> Labels | None:
    """The file as labels, if its ``first`` line or a file of group sizes says that it is."""
    grade = re.split(r"[\s,]", first)[0]
    alone = grade == first and is_number(grade)
    sparse = re.match(r"\S+\s+(qid|\d+):\S+(\s+\d+:|\s*#|\s*$)", first) and is_number(grade)
    if schema != TRUTH:
        if schema == RUN and (sparse or alone):
            raise InputError(
                f"{file.name} has no query and item on each line, so it is not a run. "
                f"A file of scores goes with a LETOR or LightGBM label file. {ORDER}"
            )
        return None
    if sparse and " qid:" in first.replace("\t", " "):
        return Labels(file, None)
    stem = os.path.expanduser(re.sub(r"(?i)\.gz$", "", file.name))
    siblings = filter(os.path.isfile, [f"{stem}.query", f"{stem}.group"])
    if is_number(grade) and (sizes := reading.group_sizes or next(siblings, None)):
        return Labels(file, sizes)
    if sparse or alone or reading.format == "letor":
        raise InputError(
            f"{file.name} does not say which query each line belongs to. If it holds labels, give "
            f"the group sizes in {stem}.query or with --group-sizes FILE. {ORDER}"
        )
    return None


def with_scores(labels: Labels, path: str, reading: Reading) -> Reader:
    """The run that a file of one score a line makes with ``labels``, or any other run."""
    reading = replace(reading, format=None) if reading.format == "letor" else reading
    if parquet_parts(path):
        return open_file(path, RUN, reading)
    file = File(path, reading.encoding_of("run"))
    if file.magic[:2] in (b"PA", b"PK") or not re.match(
        r"(\s*#.*\n)*\s*[-+]?(\d[\d.e+-]*|\.\d+|nan|inf) *(\n|$)", file.head(), re.I
    ):
        return read_file(file, RUN, reading)
    chunks = list(Spaced(file, ["score"]).chunks(["score"]))
    scores = pl.concat(chunk.frame for chunk in chunks)
    ids = pl.concat(chunk.frame.drop("grade") for chunk in labels.chunks(labels.columns))
    if scores.height != ids.height:
        raise InputError(
            f"{file.name} has {counted(scores.height, 'score')}, but {labels.name} has "
            f"{counted(ids.height, 'label')}. Give one score for each label, in the same order."
        )
    lines = pl.concat(chunk.row_numbers() for chunk in chunks)
    return Loaded(file.name, Chunk(ids.hstack(scores), "line", numbers=lines))


def _group_sizes(path: str) -> list[int]:
    file = File(path)
    sizes = file.decode(file.content(text=True)).split()
    for size in sizes or [""]:
        if not re.fullmatch(r"[0-9]{1,12}", size):
            raise InputError(f"{path}: {size[:40]!r} is not a group size. Give whole numbers.")
    return [int(size) for size in sizes]
