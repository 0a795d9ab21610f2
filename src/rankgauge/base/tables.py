"""Turns a result's rows into flat Polars and pandas frames."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe

if TYPE_CHECKING:
    import pandas as pd


@fork_safe
def as_polars(rows: Any) -> pl.DataFrame:
    """``rows`` is a list of mappings, or a Polars or Spark frame."""
    if isinstance(rows, list):
        return pl.DataFrame([*map(_flat, rows)], infer_schema_length=None)
    return rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(collect_spark(rows))


@fork_safe
def as_pandas(rows: Any) -> "pd.DataFrame":
    try:
        import pandas as pd
    except ModuleNotFoundError:
        raise InputError("to_pandas needs pandas. Install it, or use to_polars.") from None
    # Polars' own conversion needs PyArrow.
    columns = as_polars(rows).get_columns()
    return pd.DataFrame(
        {c.name: c.to_list() if c.dtype.is_temporal() else c.to_numpy() for c in columns}
    )


def _flat(row: Mapping[str, Any]) -> dict[str, Any]:
    """A pair becomes two columns: ``low`` and ``high`` for the interval, or ``NAME_low``..."""
    flat: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, tuple | list):
            prefix = "" if name == "interval" else f"{name}_"
            flat[f"{prefix}low"], flat[f"{prefix}high"] = value
        else:
            flat[name] = value
    return flat


def collect_spark(frame: Any) -> Any:
    """A Spark DataFrame's rows as an Arrow table."""
    if hasattr(type(frame), "toArrow"):
        return frame.toArrow()
    import pyarrow as pa
    from pyspark.sql.pandas.types import to_arrow_schema

    batches = frame._collect_as_arrow()  # Spark 3.5 has only this, which toArrow later made public.
    return pa.Table.from_batches(batches, None if batches else to_arrow_schema(frame.schema))
