"""Excel workbooks."""

import io
import zipfile

import fastexcel
import polars as pl

from rankgauge.base.errors import InputError, unknown
from rankgauge.inputs import layouts
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.options import Reading
from rankgauge.inputs.schemas import Schema
from rankgauge.inputs.source import Chunk, Loaded, Source
from rankgauge.inputs.values import tidy

UNPACKED_LIMIT = 1 << 30


def open_workbook(file: File, schema: Schema, reading: Reading) -> Source:
    """The chosen sheet, or the one whose header fits ``schema`` best."""
    sheets = _sheets(file, reading.sheet)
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
    frame.columns = fields or layouts.unique_names(rows[header])
    numbers = chunk.row_numbers().slice(start)
    source = Loaded(file.name, Chunk(frame, f"sheet {name!r}, row", numbers=numbers))
    if fields:
        layouts.note_fields(source)
    else:
        layouts.note_titles(source, (" ".join(row).strip() for row in rows[:header]))
    return source


def _sheets(file: File, wanted: str | None) -> dict[str, Chunk]:
    """The sheets that hold anything, as text without blank rows."""
    content = file.content()
    try:
        if content.startswith(b"PK"):
            parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
            if sum(part.file_size for part in parts) > UNPACKED_LIMIT:
                raise InputError(f"{file.name} unpacks to over 1 GiB, the limit. Save it as CSV.")
        book = fastexcel.read_excel(content)
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"{file.name}: {unknown('sheet', wanted, book.sheet_names)}")
        frames = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([wanted] if wanted else book.sheet_names)
        }
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {file.name} as a workbook: {reason}.") from None
    sheets = {}
    for name, frame in frames.items():
        used = [column for column in tidy(frame) if column.count()]
        if used:
            sheets[name] = Chunk(pl.DataFrame(used), first=1).without_blank_rows()
    if not sheets:
        raise InputError(f"{file.name} is empty.")
    return sheets


def _top_rows(chunk: Chunk) -> list[layouts.Row]:
    return list(chunk.frame.head(layouts.HEADER_ROWS).fill_null("").rows())
