"""Writes a table to CSV, TSV, Parquet or Excel, whole or not at all."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.saving import replacing, table_format

# How a cell starts if a spreadsheet would run it. Plain numbers such as -3 are harmless.
FORMULA = r"'*(?:\s*[-+=@]|[\t\r])"
SHEET_ROWS, CELL_CHARACTERS = 1_048_575, 32_767  # Excel's limits, below a header
_NUMBER = r"^[-+]?\d+(\.\d+)?$"
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_table(
    frame: pl.DataFrame,
    path: str | os.PathLike[str],
    *,
    bom: bool = False,
    choices: Mapping[str, Sequence[Any]] | None = None,
) -> None:
    """Write in the format that the extension names.

    In CSV and TSV, text that could run as a formula gets an apostrophe before it, which
    rankgauge removes when it reads the file, and ``bom`` tells Excel that the file is UTF-8.
    In a workbook, ``choices`` has the values that may be typed into some of the columns.
    """
    extension = table_format(path)
    with replacing(path) as draft:
        if extension == ".xlsx":
            _refuse_oversized(frame, path)
            _write_workbook(frame, draft, choices or {})
            return
        with draft.open("wb") as file:
            if extension == ".parquet":
                frame.write_parquet(file)
            else:
                inert(frame).write_csv(file, separator=_SEPARATORS[extension], include_bom=bom)


def inert(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with an apostrophe before each name and text that could run as a formula."""
    names = _inert(pl.Series(frame.columns))
    return pl.DataFrame([_inert(c).alias(name) for c, name in zip(frame, names, strict=True)])


def _inert(column: pl.Series) -> pl.Series:
    if not isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return column
    text = column.cast(pl.String)
    number = text.str.contains(_NUMBER).fill_null(False)
    return text.zip_with(number, text.str.replace(f"^{FORMULA}", "'$0"))


def _refuse_oversized(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    texts = (column for column in frame if column.dtype == pl.String)
    if len(frame) > SHEET_ROWS or any((c.str.len_chars() > CELL_CHARACTERS).any() for c in texts):
        raise InputError(
            f"Cannot write {path}: a sheet holds {SHEET_ROWS:,} rows, and a cell "
            f"{CELL_CHARACTERS:,} characters. Write .csv or .parquet."
        )


def _write_workbook(frame: pl.DataFrame, path: Path, choices: Mapping[str, Sequence[Any]]) -> None:
    """Each cell is written by its type, as Polars' own writer would run text such as {=1}."""
    import xlsxwriter  # type: ignore[import-untyped]

    try:
        with xlsxwriter.Workbook(path) as book:
            sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
            wrapped = book.add_format({"text_wrap": True, "valign": "top"})
            sheet.freeze_panes(1, 0)
            for at, column in enumerate(frame):
                cells = _cells(column)
                longest = max(len(str(cell)) for cell in [column.name, *cells[:1000]])
                sheet.set_column(at, at, min(longest + 3, 80), wrapped)
                sheet.write_string(0, at, column.name, bold)
                for row, cell in enumerate(cells, 1):
                    if isinstance(cell, float | int):
                        sheet.write(row, at, cell)
                    elif cell and cell.startswith("<r>"):  # Whole, it could pass for markup.
                        sheet.write_rich_string(row, at, cell[0], cell[1], cell[2:])
                    elif cell:
                        sheet.write_string(row, at, cell)
                allowed = [*map(str, choices.get(column.name, ()))]
                # Excel keeps a list as one short text with commas.
                if 0 < len(",".join(allowed)) <= 255 and "," not in "".join(allowed):
                    rule = {"validate": "list", "source": allowed}
                    sheet.data_validation(1, at, len(frame), at, rule)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _cells(column: pl.Series) -> list[Any]:
    """Numbers that a sheet holds exactly, and text for everything else."""
    if column.dtype == pl.Boolean:
        return column.to_list()
    if column.dtype.is_numeric():
        numbers = column.cast(pl.Float64).fill_nan(None)
        if not (numbers.abs() >= 1e15).any():
            return numbers.to_list()
    return column.cast(pl.String).to_list()
