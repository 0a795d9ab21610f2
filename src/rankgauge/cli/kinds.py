"""Tells a command's own earlier output, which it may replace, from a file of another kind."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.files import open_file
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.no_results import NO_RESULTS
from rankgauge.inputs.tables.reader import Reader
from rankgauge.inputs.tables.schemas import PAIR, QUERY, Schema
from rankgauge.live.template import is_tuned
from rankgauge.scoring.metrics import DEFINITIONS

RUN, VALUES = "a run", "a table of each query's values"
# By the option that names the file, or else by the command. Any other writes a run.
WRITES = {
    "per_query": VALUES,
    "export_unjudged": "a list of unjudged items",
    "pool": "a blank sheet",
    "label": "a model's grades",
    "agreement": "merged grades",
    "judge": "grades from behaviour",
}
_OF_RUNS = {"rank", "score", "engine_score", "title", NO_RESULTS}
_GRADE_LIKE = r"^\d(\.0*)?$"


def refuse_another(path: str, option: str, command: str, metrics: Sequence[str]) -> None:
    """Raise unless the file at ``path`` is of the kind that would be written there."""
    if Path(path).suffix.lower() == ".toml":
        kind, own = "an engine's file that tune wrote", is_tuned(path)
    else:
        kind = WRITES.get(option) or WRITES.get(command, RUN)
        try:
            reader = open_file(path, Schema("output", (QUERY,)), Reading())
            own = kind in _kinds(reader, metrics)
        except InputError:
            own = False
    if not own:
        raise InputError(
            f"{path} is not {kind}: it holds grades or other work, which would be lost. Choose "
            "another name, or delete it first."
        )


def _kinds(reader: Reader, metrics: Sequence[str]) -> Iterator[str]:
    """What a table could be. One with grades that people gave is none of these."""
    columns = {*reader.columns}

    def all_match(column: str, pattern: str) -> bool:
        cells = (chunk.frame[column].cast(pl.String) for chunk in reader.chunks([column]))
        return all(each.fill_null("").str.contains(pattern).all() for each in cells)

    if "query" in columns and not {"item", "grade"} <= columns:
        # A metric over all queries has no column of its own.
        over_all = metrics and all(_is_metric(name, over_all=True) for name in metrics)
        if over_all or columns & {"difference", "rbo", "held_out"} or any(map(_is_metric, columns)):
            yield VALUES
    if not {*PAIR} < columns:
        return
    if (rest := columns - {*PAIR}) <= _OF_RUNS:
        if rest != {"score"} or not all_match("score", _GRADE_LIKE):
            yield RUN
    elif rest == {"grade", "source"} and all_match("source", "^model:"):
        yield WRITES["label"]
    elif rest == {"grade", "raters", "source"}:
        yield WRITES["agreement"]
    elif {"grade", "impressions", "source"} <= rest:
        yield WRITES["judge"]
    elif "grade" in rest and rest & {"rank", "priority"} and all_match("grade", "^$"):
        yield WRITES["pool" if "priority" in rest else "export_unjudged"]


def _is_metric(name: str, over_all: bool = False) -> bool:
    definition = DEFINITIONS.get(re.split(r"\W", name)[0])
    return definition is not None and bool(definition.over_all) == over_all
