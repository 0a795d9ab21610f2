"""Several files as one table."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.tables.reader import Chunk, Reader


class Joined(Reader):
    """The rows of each part in turn. A column that a part lacks is blank there."""

    def __init__(self, name: str, parts: Sequence[Reader]) -> None:
        super().__init__(name, [*{column: None for part in parts for column in part.columns}])
        self._parts = parts
        self.nested = [*{column: None for part in parts for column in part.nested}]
        self.decimal_comma = all(part.decimal_comma for part in parts)
        self.parses_numbers = any(part.parses_numbers for part in parts)

    def refuse_unlike(self) -> None:
        """Refuse parts whose columns differ, as the blanks would pass for data."""
        for part in self._parts:
            if absent := [column for column in self.columns if column not in part.columns]:
                raise InputError(
                    f"{part.name} has no column {absent[0]!r}, which another file has. Files "
                    "that are given together need the same columns."
                )

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        for part in self._parts:
            own = [column for column in columns if column in part.columns]
            blanks = {c: pl.lit(None, pl.String) for c in columns if c not in own}
            for chunk in part.chunks(own or part.columns[:1], {*numbers} & {*own}):
                unit = f"file {part.name}, {chunk.unit}"
                yield replace(chunk, frame=chunk.frame.with_columns(**blanks), unit=unit)
            self.findings |= {f"{part.name} {code}": f for code, f in part.findings.items()}

    def has_changed(self) -> bool:
        return any(part.has_changed() for part in self._parts)
