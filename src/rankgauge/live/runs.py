"""Tells engines and their results from other runs. It is light, as every evaluation loads it."""

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rankgauge.inputs.tables.table import Table
    from rankgauge.live.result import SearchRun

USUAL_DEPTH = 100
SHALLOWEST = 10  # Reports and the judged share read this far, whatever the metrics.
TITLES = "the engine's titles"
_MOST_LINES = 4  # engines that a method describes


def _is_a(source: Any, module: str, name: str) -> bool:
    """A class that is not loaded yet has no instances."""
    return isinstance(source, getattr(sys.modules.get(f"rankgauge.live.{module}"), name, ()))


def is_template(source: Any) -> bool:
    """Whether this describes a server, as opposed to holding a run."""
    if isinstance(source, str | os.PathLike):
        return str(source).lower().endswith(".toml")
    if isinstance(source, Mapping):
        return isinstance(source.get("url"), str)
    return _is_a(source, "template", "Template")


def is_engine(source: Any) -> bool:
    return is_template(source) or (callable(source) and not hasattr(source, "columns"))


def is_search(source: Any) -> bool:
    return _is_a(source, "result", "SearchRun")


def texts_as_queries(source: Any) -> Any:
    """A list of texts, which are their own ids, as a table; anything else as it is."""
    if isinstance(source, list | tuple) and all(isinstance(text, str | int) for text in source):
        return {name: [*map(str, source)] for name in ("query", "text")} if source else {}
    return source


def searches_in(runs: Mapping[str, Any]) -> dict[str, "SearchRun"]:
    return {name: run for name, run in runs.items() if is_search(run)}


def titles_of(searches: Mapping[str, "SearchRun"]) -> "Table | None":
    """The titles that were fetched, as a table of items, which is no catalogue."""
    if not (titled := [run for run in searches.values() if "title" in run.table]):
        return None
    from rankgauge.live.result import titles

    return titles(titled, TITLES)


def search_method(searches: Mapping[str, "SearchRun"]) -> dict[str, Any]:
    """What a result's method says of the engines that were queried."""
    lines = [
        f"{name}: " * (len(searches) > 1)
        + f"queried {run.method.get('url') or run.method['function']} to depth {run.method['k']}"
        + " (latency p50 {p50:,.1f} ms, p95 {p95:,.1f} ms)".format(**run.latency_ms)
        for name, run in searches.items()
    ]
    lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES:,} more"] * (len(lines) > _MOST_LINES)
    return {"search": "; ".join(lines)} if lines else {}
