"""Learning-to-rank label files (LETOR, SVMlight, LightGBM)."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.inputs.files.spaced import significant_lines
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.layouts import is_number
from rankgauge.inputs.tables.reader import Chunk, Reader
from rankgauge.inputs.tables.roles import ORDER
from rankgauge.inputs.tables.schemas import RUN, TRUTH, Schema

# A line's comment names its item: "docid = 7" in LETOR, and just "7 kettle" in Quepid's export.
_DOCID = r"(?i)#.*?\bdoc_?id\s*[=:]\s*(\S+)"
_BARE_ID = r"#(?:\t([^\t]+)|\s*(\S+))\s*(.*)"


class Labels(Reader):
    """A grade at the start of each line. The item is the id in its comment, or its ``row``."""

    numbered = False  # Whether the comments turned out to be no ids.

    def __init__(self, file: File, sizes: str | None) -> None:
        super().__init__(file.name, ["query", "item", "grade", "row", "comment"])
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
            items = row = pl.Series(rows + 1).cast(pl.String)
            comments = row.clear(len(row))
            if b"#" in block:
                bare = text.str.extract_groups(_BARE_ID).struct.unnest()
                first = row if self.numbered else bare["1"].fill_null(bare["2"]).fill_null(row)
                items, comments = text.str.extract(_DOCID).fill_null(first), bare["3"]
            fields = {"query": queries, "item": items, "grade": text.str.extract(r"^([^\s,#]+)")}
            fields |= {"row": row, "comment": comments}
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


def _group_sizes(path: str) -> list[int]:
    file = File(path)
    sizes = file.decode(file.content(text=True)).split()
    for size in sizes or [""]:
        if not re.fullmatch(r"[0-9]{1,12}", size):
            raise InputError(f"{path}: {size[:40]!r} is not a group size. Give whole numbers.")
    return [int(size) for size in sizes]
