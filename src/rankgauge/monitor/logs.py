"""Turns a log into samples, so that a monitor can catch up with a test that has begun."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import owners
from rankgauge.engines.choice import backend_for
from rankgauge.experiments.opening import open_test
from rankgauge.experiments.options import Analysis
from rankgauge.experiments.teams import Teams
from rankgauge.inputs.options import Reading
from rankgauge.monitor.experiment import Setup


def samples(
    source: Any, setup: Setup, by: Any, columns: Mapping[str, str] | None
) -> Iterator[dict[str, Any]]:
    """A sample for each request of the log."""
    analysis = Analysis.pick({"by": by, "business": setup.tracking.business})
    backend, reading = backend_for([source], {}), Reading.pick({"columns": columns})
    source = backend.source(source, "log", reading)
    log, design = open_test(source, backend, reading, setup.experiment, analysis)
    if not design.users:
        raise InputError(f"{log.name} has no user column. Name it with columns={{'user': NAME}}.")
    amounts = [name for m in design.chosen for name in m.numerator.columns]
    item, side = pl.col("item"), "team" if isinstance(design, Teams) else "variant"
    own = [name for name in ("request", "user", "time") if name in log.columns]
    fields = {name: pl.first(name) for name in own} | {"ranking": item.drop_nulls()}
    fields |= {"variant": pl.first(side)} if design.variants else {}
    fields |= {} if design.variants else {"teams": pl.col(side).filter(item.is_not_null())}
    nested = {
        "actions": {name: item.filter(pl.col(name)) for name in log.actions},
        "business": {name: pl.sum(name) for name in amounts},
        "segments": {name: pl.first(name) for name in design.by},
    }
    flat = {f"{field}.{name}": e for field, each in nested.items() for name, e in each.items()}
    structs = {
        field: pl.struct(pl.col(f"{field}.{name}").alias(name) for name in each)
        for field, each in nested.items()
        if each
    }
    read = [*own, side, *log.actions, *amounts, *design.by]
    # Some faults show only at the log's end, so the requests wait until then.
    parts = [
        pages.rows.with_columns(pl.Series("#page", owners(pages.starts)))
        .group_by("#page", maintain_order=True)
        .agg(**fields, **flat)
        .select(*fields, **structs)
        for pages in log.parts(read)
    ]
    requests = pl.concat(parts, how="vertical_relaxed")
    yield from (requests.sort("time") if "time" in own else requests).iter_rows(named=True)
