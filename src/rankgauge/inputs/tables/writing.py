"""Writes a table to CSV, TSV or Parquet, whole or not at all."""

import os

import polars as pl

from rankgauge.base.saving import replacing, table_format

# How a cell starts if a spreadsheet would run it. Plain numbers such as -3 are harmless.
FORMULA = r"'*(?:\s*[-+=@]|[\t\r])"
_NUMBER = r"^[-+]?\d+(\.\d+)?$"
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write in the format that the extension names.

    In CSV and TSV, text that could run as a formula gets an apostrophe before it, which
    rankgauge removes when it reads the file.
    """
    extension = table_format(path)
    with replacing(path) as draft, draft.open("wb") as file:
        if extension == ".parquet":
            frame.write_parquet(file)
        else:
            names = _inert(pl.Series(frame.columns))
            safe = [_inert(column).alias(name) for column, name in zip(frame, names, strict=True)]
            pl.DataFrame(safe).write_csv(file, separator=_SEPARATORS[extension])


def _inert(column: pl.Series) -> pl.Series:
    if not isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return column
    text = column.cast(pl.String)
    number = text.str.contains(_NUMBER).fill_null(False)
    return text.zip_with(number, text.str.replace(f"^{FORMULA}", "'$0"))
