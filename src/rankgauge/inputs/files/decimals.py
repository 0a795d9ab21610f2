"""Checks that a text file's decimal marks leave no number in doubt, over all its rows."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.tables.reader import Chunk

_NUMBER = r"(?i)^([-+\u2212]?[\d.,' ]+(e[-+]?\d+)?|na|n/a|nan|null|none)[ %€$£]*$"


@dataclass
class _Marks:
    """What one column shows of one mark."""

    decimal: str | None = None  # a value in which it can only be the decimal mark
    doubtful: tuple[str, str] | None = None  # a value such as 1.234, and its place

    def add(self, chunk: Chunk, column: pl.Series, mark: str) -> None:
        other = "." if mark == "," else ","
        doubtful = column.str.contains(rf"^[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
        if not self.doubtful and doubtful.any():
            row = doubtful.arg_true()[0]
            self.doubtful = column[row], chunk.place(row)
        if not self.decimal:
            decimal = column.str.contains(rf"^[-+\u2212]?[\d{other}' ]*[{mark}]\d+([eE %€$£].*)?$")
            self.decimal = next(iter(column.filter(decimal & ~doubtful).head(1)), None)


def numbers_with_commas(frame: pl.DataFrame, ids: Collection[str]) -> bool:
    """Whether some column, other than the ``ids``, has a comma in a number."""
    return any(
        column.filter(column.str.contains(",", literal=True)).head(100).str.contains(_NUMBER).any()
        for column in frame
        if column.dtype == pl.String and column.name not in ids
    )


def check_marks(
    name: str, chunks: Iterable[Chunk], numbers: Collection[str], ids: Collection[str], comma: bool
) -> None:
    """Refuse 1.234 or 1,234 among ``numbers`` if the file's other numbers put it in doubt.

    ``chunks`` hold text. With ``comma``, 1,234 is taken for a decimal unless others contradict it,
    and 1.234 is in doubt unless another number has a decimal point.
    """
    marks: dict[str, dict[str, _Marks]] = {}
    words = set(ids)
    for chunk in chunks:
        for column in chunk.frame:
            if column.name in words:
                continue
            text = column.str.strip_chars().replace("", None)
            if column.name not in numbers and not text.str.contains(_NUMBER).all():
                words.add(column.name)
                continue
            for mark, seen in marks.setdefault(column.name, {m: _Marks() for m in ".,"}).items():
                seen.add(chunk, text, mark)
    columns = {column: seen for column, seen in marks.items() if column not in words}
    for field in filter(columns.__contains__, numbers):
        own = columns[field]
        for mark, other in ((".", ","), (",", ".")):
            if not (doubtful := own[mark].doubtful):
                continue
            rivals = [seen[other].decimal for seen in columns.values()]
            if comma and other == ",":
                rivals += [seen[","].doubtful[0] for seen in columns.values() if seen[","].doubtful]
            if own[mark].decimal:  # The column has spoken, and only it can contradict itself.
                rivals = [own[other].decimal]
            elif mark == "," and own["."].decimal:  # Beside 0.5, 1,234 was read as thousands.
                rivals = []
            reason = None
            if rival := next(filter(None, rivals), None):
                reason = f"the file also has {rival!r}"
            elif comma and mark == "." and not any(seen["."].decimal for seen in columns.values()):
                reason = "a file with semicolons often groups thousands with points"
            if reason:
                raise InputError(
                    f"{name}, {doubtful[1]}: {doubtful[0]!r} in {field!r} could be two numbers, "
                    f"as {reason}. Say which mark is the decimal one with "
                    "--decimal point or --decimal comma (decimal= in Python)."
                )
