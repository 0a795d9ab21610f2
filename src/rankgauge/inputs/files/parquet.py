"""Parquet: one file, or the parts of a folder or pattern."""

import io
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from rankgauge.base.errors import InputError, import_extra
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.tables.frames import Lazy, is_uuid, reading_errors, uuid_texts
from rankgauge.inputs.tables.large_scores import EXACT_BELOW


class Parquet(Lazy):
    can_change_unseen, keeps_order = False, True

    def __init__(self, name: str, parts: list[str] | bytes) -> None:
        partitions = {}
        if isinstance(parts, list):
            for part in parts:
                if File(part).magic != b"PAR1":
                    raise InputError(
                        f"{part} is not Parquet. A folder or pattern must hold Parquet parts only."
                    )
            # Folders named column=value give a column, as text so that 007 stays 007.
            folders = [] if parts == [name] else Path(parts[0]).parent.parts
            partitions = {step.partition("=")[0]: pl.String for step in folders if "=" in step}
        how: Any = {
            "glob": False,
            "hive_partitioning": bool(partitions),
            "hive_schema": partitions or None,
        }
        with reading_errors(name):
            frame = pl.scan_parquet(parts, **how)
            if isinstance(parts, list) and _differ(parts):
                frame = _joined([pl.scan_parquet(part, **how) for part in parts])
            if pl.Binary in frame.collect_schema().dtypes():
                frame = frame.with_columns(uuid_texts(pl.col(c)) for c in _uuid_columns(parts))
        super().__init__(name, frame)
        if isinstance(parts, list):
            self.watch(parts)
        self._rows = 0

    def share_read(self, rows: int) -> float:
        self._rows = self._rows or self._frame.select(pl.len()).collect().item()
        return rows / self._rows


def _uuid_columns(parts: list[str] | bytes) -> list[str]:
    """The columns that the file declares as UUIDs, which Polars takes for any bytes."""
    read_metadata = import_extra("pyarrow.parquet", "arrow").read_metadata
    stored = read_metadata(parts[0] if isinstance(parts, list) else io.BytesIO(parts)).schema
    # Older PyArrow versions know only the UUIDs that Arrow wrote, and not Parquet's own type.
    declared = {column.path for column in stored if column.logical_type.type == "UUID"}
    return [f.name for f in stored.to_arrow_schema() if f.name in declared or is_uuid(f.type)]


def _joined(parts: list[pl.LazyFrame]) -> pl.LazyFrame:
    """Parts whose types differ. A column becomes text where floats would round its integers."""
    floats = pl.concat(parts, how="diagonal_relaxed").select(cs.float()).collect_schema().names()
    whole = cs.by_name(floats, require_all=False) & cs.by_dtype(pl.Int64, pl.UInt64)
    large = (whole.cast(pl.Float64).abs() >= EXACT_BELOW).any()
    found = pl.collect_all(part.select(large) for part in parts)
    rounded = cs.by_name({c.name for part in found for c in part if c.any()}, require_all=False)
    as_text = rounded.cast(pl.String).str.strip_suffix(".0")
    return pl.concat([part.with_columns(as_text) for part in parts], how="diagonal_relaxed")


def _differ(parts: list[str]) -> bool:
    """Whether the parts' columns or types differ, as when pandas wrote them one by one."""
    schemas = (
        pl.scan_parquet(p, glob=False, hive_partitioning=False).collect_schema() for p in parts
    )
    first = next(schemas)
    return any(schema != first for schema in schemas)
