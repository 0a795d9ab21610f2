"""Lets an engine stand wherever a run does, by searching it first."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.options import Reading
from rankgauge.live.answers import Unfinished
from rankgauge.live.options import DEEPEST
from rankgauge.live.queries import looks_like_ids, open_queries
from rankgauge.live.result import SearchRun
from rankgauge.live.runs import USUAL_DEPTH, is_engine
from rankgauge.live.search import Search


def searched(
    runs: Mapping[str, Any],
    queries: Any,
    k: int | None,
    reading: Reading,
    *,
    judged: pl.Series | None = None,
    every_judged: bool = False,
    only: Any = None,
    unlimited: bool = False,
) -> dict[str, Any]:
    """``runs``, with each engine replaced by its results. All are checked before any is asked.

    Args:
        k: The least depth. An engine's own ``k`` may be greater.
        judged: The truth's queries, which are searched for if there are no ``queries``.
        every_judged: Whether ``queries`` must hold them all, as a missing one would score 0.
        only: The one query to ask.
        unlimited: Whether the caller would read past any depth.
    """
    jobs = {name: Search(run, {}, name) for name, run in runs.items() if is_engine(run)}
    ids = [] if judged is None else judged.cast(pl.String).unique(maintain_order=True).to_list()
    needs_text = any("query" in job.engine.needs for job in jobs.values())
    if queries is None and ids and not (needs_text and looks_like_ids(ids)):
        queries = ids
    table = open_queries(queries, reading)
    values = {name: job.values(table) for name, job in jobs.items()}
    if only is not None:
        ids, every_judged = [str(only)], True
        values = {n: {q: own[q] for q in own if str(q) in ids} for n, own in values.items()}
    known = {*map(str, next(iter(values.values())))}
    if every_judged and (lacking := [query for query in ids if query not in known]):
        raise InputError(
            f"{table.name} lacks {len(lacking):,} of the queries to measure, such as "
            f"{lacking[0]!r}, so the engine cannot be asked. Add them"
            + (", or leave them out with --missing skip." if only is None else ".")
        )
    # One engine's answers are kept until the last has finished.
    kept = {path: Unfinished(path) for path in {job.settings.resume for job in jobs.values()}}
    found = {
        name: _run(job, values[name], k, unlimited, kept[job.settings.resume])
        for name, job in jobs.items()
    }
    for each in kept.values():
        each.discard()
    return {**runs, **found}


def _run(
    job: Search, values: Mapping[Any, Any], k: int | None, unlimited: bool, kept: Unfinished
) -> SearchRun:
    own = job.settings.k or (USUAL_DEPTH if unlimited or k is None else 0)
    if (depth := max(k or 0, own)) > DEEPEST:
        raise InputError(f"An engine is read to a depth of {DEEPEST:,} at most. Lower the cutoff.")
    run, name = job.run(values, depth, kept), job.engine.name
    if not len(run) and not job.swept:
        raise InputError(f"{name} found nothing for query {next(iter(values))!r}.")
    # A function may be a baseline that ignores the text, but a server that does so is misasked.
    sends_text = "url" in run.method and "query" in job.engine.needs
    if sends_text and not job.swept and any(note.code == "same_results" for note in run.findings):
        raise InputError(
            f"{name} gave every query the same results, so it seems not to read their text. Check "
            "its request and item. If that is meant, save its run with search, and give that."
        )
    if unlimited and (run.per_query["results"] == depth).any():
        message = f"only the top {depth:,} were fetched, though these settings would read further."
        note = Finding("search_depth", f"{name}: {message} Set k in the engine's keys for more.")
        return SearchRun(run.table, run.per_query, run.method, [*run.findings, note])
    return run
