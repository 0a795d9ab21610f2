"""Tells an event that was delivered again from a second sale, by the ids that a log has."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from rankgauge.inputs.tables.roles import bare
from rankgauge.inputs.tables.schemas import Role
from rankgauge.inputs.tables.values import convert

# Columns about an event's way into the log, in which its deliveries differ.
DELIVERY = (
    r".*(receiv|ingest|loaded|loadts|upload|inserted|processed|collect|synced|kafka|retry).*|"
    r"(sent|deliver|arriv|etl|batch|attempt|partition|unnamed).*|index|row(id|number)?|"
)
# Only these show a second delivery. A row number, or a parcel's delivery, also differs by line.
_ARRIVAL = (
    r".*(received|receivet|ingest|loaded|loadts|upload|inserted|processed|collector|synced).*|"
    r"(kafka|retry|etl|attempt).*|sent(at|t.*)"
)
_MARKS = {
    "#event": r"(event|message|insert)(id|uuid)",
    "#order": r"(order|transaction|purchase|invoice)(id|no|number)",
    "#line": r"(order)?line(item)?(id|no|number)?|orderitemid",
    "#arrival": _ARRIVAL,
    "#time": "time",
}


def marks_in(columns: Sequence[str]) -> dict[str, list[str]]:
    """The columns behind each mark that is of use in a log with these."""
    found = {m: [c for c in columns if re.fullmatch(own, bare(c))] for m, own in _MARKS.items()}
    if found["#event"] or not found["#time"]:
        found["#arrival"] = found["#time"] = []
    return {m: own for m, own in found.items() if own and (found["#event"] or found["#order"])}


def marked(batch: pl.DataFrame, marks: Mapping[str, list[str]]) -> pl.DataFrame:
    """The batch with a hash for each mark, which is blank where all its columns are."""

    def hashes(names: list[str]) -> pl.Series:
        if names == ["time"] and batch["time"].dtype.is_temporal():
            return batch["time"].to_physical().cast(pl.Int64)
        text = Role(names[0], "text", nullable=True)
        own = pl.DataFrame(
            [
                c if c.dtype.is_temporal() else convert(c, text).replace("", None)
                for c in batch[names]
            ]
        )
        given = pl.any_horizontal(pl.all().is_not_null())
        return own.select(pl.when(given).then(own.hash_rows().reinterpret(signed=True))).to_series()

    return batch.with_columns(**{mark: hashes(names) for mark, names in marks.items()})


def once(frame: pl.DataFrame, name: str, counts: Counter[Any]) -> pl.DataFrame:
    """Whole marked requests, with the amount ``name`` on each event's first delivery alone.

    ``counts`` gains what was delivered again, and what repeats an order's line for no known reason.
    """
    amount, event, order, arrival = map(pl.col, (name, "#event", "#order", "#arrival"))
    rows = frame.with_row_index("#row").filter(amount.cast(pl.Float64).fill_nan(0) != 0)
    rows = rows.with_columns(pl.lit(None, pl.Int64).alias(m) for m in _MARKS if m not in rows)
    line = [c for c in ("request", "user", "item", "event", "#order", "#line", name) if c in rows]
    again = event.is_not_null() & ~pl.struct(*line, event).is_first_distinct()
    again |= order.is_not_null() & arrival.ne_missing(arrival.min().over(*line, "#time"))
    rows = rows.with_columns(again.alias("#again"))
    # A page that is loaded again reports its order under a new event id.
    apart = pl.when(order.is_null()).then(pl.coalesce(event, "#time"))
    repeated = ~pl.struct(*line, apart).is_first_distinct()
    dropped, doubtful = rows.filter("#again"), rows.filter(~pl.col("#again")).filter(repeated)
    for kind, own in (("redelivered", dropped), ("repeated", doubtful)):
        counts[kind, name] += own.select(amount.cast(pl.Float64).abs().sum()).item()
    return frame.with_columns(frame[name].cast(pl.Float64).scatter(dropped["#row"], 0.0))
