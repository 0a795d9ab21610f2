"""Parquet: one file, or the parts of a folder or pattern."""

from pathlib import Path
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.frames import Lazy, reading_errors


class Parquet(Lazy):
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
                frame = pl.concat(
                    [pl.scan_parquet(p, **how) for p in parts], how="diagonal_relaxed"
                )
        super().__init__(name, frame)
        self._rows = 0

    def share_read(self, rows: int) -> float:
        self._rows = self._rows or self._frame.select(pl.len()).collect().item()
        return rows / self._rows


def _differ(parts: list[str]) -> bool:
    """Whether the parts' columns or types differ, as when pandas wrote them one by one."""
    schemas = (
        pl.scan_parquet(p, glob=False, hive_partitioning=False).collect_schema() for p in parts
    )
    first = next(schemas)
    return any(schema != first for schema in schemas)
