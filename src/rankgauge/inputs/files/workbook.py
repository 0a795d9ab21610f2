"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import fastexcel
import polars as pl

from rankgauge.base.errors import InputError, unknown
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables import layouts
from rankgauge.inputs.tables.reader import Chunk, Loaded, Reader
from rankgauge.inputs.tables.schemas import Schema
from rankgauge.inputs.tables.values import tidy

UNPACKED_LIMIT = 1 << 30
CELL_LIMIT = 50_000_000


class _Sheet(Loaded):
    """Cells are read as text, which rounds numbers, so columns of numbers are read once more."""

    def __init__(self, name: str, chunk: Chunk, book: Any, sheet: str, places: list[int]) -> None:
        super().__init__(name, chunk)
        self._book, self._sheet = book, sheet
        self._places = dict(zip(self.columns, places, strict=True))

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        frame = self._chunk.frame
        if numbers:
            cells = _load(self._book, self._sheet, "float")[self._chunk.row_numbers() - 1]
            for name in numbers:
                exact = cells.to_series(self._places[name]).alias(name)
                if exact.null_count() > frame[name].null_count():
                    rounded = (exact != frame[name].cast(pl.Float64, strict=False)).fill_null(False)
                    exact = exact.cast(pl.String).zip_with(rounded, frame[name])
                frame = frame.with_columns(exact)
        yield replace(self._chunk, frame=frame)


def open_workbook(file: File, schema: Schema, reading: Reading) -> Reader:
    """The chosen sheet, or the one whose header fits ``schema`` best."""
    book, sheets = _sheets(file, reading.sheet)
    tops = {name: _top_rows(chunk) for name, chunk in sheets.items()}
    fits = {name: [layouts.header_fit(r, schema, reading) for r in tops[name]] for name in tops}
    best = {name: max(fit)[:3] for name, fit in fits.items()}
    name = max(best, key=best.__getitem__)
    rivals = [other for other in best if best[other] == best[name]]
    if len(rivals) > 1:
        raise InputError(
            f"{file.name}: the sheets {' and '.join(map(repr, rivals))} could each be the "
            f"{schema.name}. Say which with --sheet."
        )
    chunk, rows = sheets[name], tops[name]
    header = fits[name].index(max(fits[name]))
    fields = [] if best[name][0] else layouts.name_fields(rows, file.name, schema, reading)
    start = 0 if fields else header + 1
    frame = chunk.frame.slice(start)
    places = [int(column) for column in frame.columns]
    frame.columns = fields or layouts.unique_names(rows[header])
    numbers = chunk.row_numbers().slice(start)
    chunk = Chunk(frame, f"sheet {name!r}, row", numbers=numbers)
    reader = _Sheet(file.name, chunk, book, name, places)
    if fields:
        layouts.note_fields(reader)
        reader.inferred_order = layouts.inferred_order(fields, rows, reading)
    else:
        layouts.note_titles(reader, (" ".join(row).strip() for row in rows[:header]))
    return reader


def _sheets(file: File, wanted: str | None) -> tuple[Any, dict[str, Chunk]]:
    """The workbook, and its sheets that hold anything, as text without blank rows or columns."""
    content = file.content()
    try:
        if content.startswith(b"PK"):
            _check_size(file, zipfile.ZipFile(io.BytesIO(content)))
        book = fastexcel.read_excel(content)
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"{file.name}: {unknown('sheet', wanted, book.sheet_names)}")
        names = [wanted] if wanted else book.sheet_names
        frames = {name: _load(book, name, "string") for name in names}
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot read {file.name} as a workbook: {reason}. Save it as xlsx or CSV."
        ) from None
    sheets = {}
    for name, frame in frames.items():
        used = [column.alias(str(i)) for i, column in enumerate(tidy(frame)) if column.count()]
        if used:
            sheets[name] = Chunk(pl.DataFrame(used), first=1).without_blank_rows()
    if not sheets:
        raise InputError(f"{file.name} is empty.")
    return book, sheets


def _load(book: Any, sheet: str, kind: str) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind))


def _check_size(file: File, archive: zipfile.ZipFile) -> None:
    """A sheet takes memory for every cell up to its last row and column, however few are used."""
    if sum(part.file_size for part in archive.infolist()) > UNPACKED_LIMIT:
        raise InputError(f"{file.name} unpacks to over 1 GiB, the limit. Save it as CSV.")
    for part in filter(re.compile(r".*/worksheets/[^/]*$").match, archive.namelist()):
        xml = archive.read(part)
        far = re.findall(rb'r="([A-Z]{2,3})\d+"[^/>]*>', xml)
        letters = max(far, key=lambda name: (len(name), name), default=b"Z")
        width = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
        last = re.search(rb'r="[A-Z]+(\d{1,9})"', xml[max(xml.rfind(b"row r="), 0) :])
        if last and int(last[1]) * width > CELL_LIMIT:
            raise InputError(
                f"{file.name} has a sheet that spans over {CELL_LIMIT:,} cells, the limit. "
                "Delete the stray cells far from the table, or save it as CSV."
            )


def _top_rows(chunk: Chunk) -> list[layouts.Row]:
    return list(chunk.frame.head(layouts.HEADER_ROWS).fill_null("").rows())
