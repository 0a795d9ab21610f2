"""``rg.pool``: the unjudged pairs of some runs, in the order in which to grade them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import brief, counted
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.ragged import lengths_of
from rankgauge.base.results import Finding
from rankgauge.base.signatures import takes
from rankgauge.evaluation.comparing.compare import name_runs
from rankgauge.evaluation.evaluator import Evaluator
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.options import TruthReading
from rankgauge.inputs.tables.no_results import NO_RESULTS, STANDS_IN, stand_ins, with_stand_ins
from rankgauge.inputs.tables.schemas import ITEMS
from rankgauge.inputs.tables.table import Table, open_table
from rankgauge.inputs.texts import TEXTS, texts_of, with_text
from rankgauge.labels.grade_scale import USUAL_SCALE, as_written
from rankgauge.labels.pool.options import MOST_CHOICES, Pooling
from rankgauge.labels.pool.priority import prioritised, shuffled, stakes
from rankgauge.labels.pool.result import Pool
from rankgauge.live.runs import is_engine, is_template, search_method
from rankgauge.live.template import Template
from rankgauge.runs.grids import sampled
from rankgauge.runs.leading import leading, open_runs
from rankgauge.runs.tuned import label

NO_TRUTH = "If nothing is judged yet, give none (in Python, None) as the truth."
_FEW = 100  # Fewer judgments may not reach the top of their scale.
_SETTLED = ("unjudged_no_results", "first_setting")  # findings that the pool itself answers
_FOR_RUNS = ("queries", "items", "exclude", "order", "combine", *TruthReading.names())


@takes(Pooling, TruthReading)
@fork_safe
def pool(truth: Any, runs: Any, k: int = 10, budget: int | None = None, **options: Any) -> Pool:
    """List each unjudged pair in the runs' top k once, first those that could most change a
    comparison.

    The runs take turns: the one with the most DCG at stake in unjudged items names the item that
    could add most to its lead. So wherever grading stops, no run is much better covered than
    another. Items tied at the cutoff are all listed, and a grade of 0 counts as judged. A query
    for which no run finds anything gets the item ``no_results``, so that it counts as 0. An engine
    with several settings is pooled under each.

    Args:
        truth: The judgments so far, a list of several truths, or ``None``.
        runs: A map from name to run, a list of runs, or one run that is a path, a table, a matrix
            or an engine. Give a run that is itself a dict or a list as ``[run]``.

    Returns:
        A ``Pool``. Its ``table`` has ``query``, ``item``, ``priority``, any text, and an empty
        ``grade``. ``save`` writes it as a sheet, and ``write_report`` as a page for grading.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.

    >>> runs = {"old": {"q": ["a", "b", "c"]}, "new": {"q": ["a", "d", "c"]}}
    >>> pool({"q": {"b": 0}}, runs).table["item"].to_list()
    ['d', 'a', 'c']
    """
    refuse_unknown(options, Pooling, TruthReading)
    how, given = Pooling.pick(options | {"k": k, "budget": budget}), _named(runs)
    named = {n: each for name, run in given.items() for n, each in _settings(name, run, how)}
    passed = {name: options.get(name) for name in _FOR_RUNS}
    evaluator = open_runs(named, passed | {"depth": how.k}, truth)
    if evaluator.truth.table:  # A run in the truth's place would hide its own items.
        evaluator.truth.table.refuse_run(NO_TRUTH)
    judged = None if truth is None else evaluator.truth.lists()
    for name in (name for name, search in evaluator.searches.items() if not len(search)):
        if name not in given:  # A setting may find nothing at all.
            del evaluator.runs[name], named[name]
    found = leading(evaluator, how.k)
    tables = [*found.tables.values()]
    notes = [*evaluator.truth.findings, *found.findings]
    notes = [note for note in notes if note.code not in _SETTLED]
    notes += _doubts(found.tables, judged, how.k)
    if (models := evaluator.labellers).models:
        message = (
            f"The truth has {counted(models.grades, 'model-labelled grade')} ({models.names}), "
            "whose pairs count as judged. For people to grade those too, leave them out."
        )
        notes.append(Finding("model_labelled", message))

    queries = pl.concat(found.queries.values()).unique().to_frame("query")
    notes += _unlisted(queries["query"], evaluator.queries)
    empty = stand_ins(found.queries.values(), tables).with_columns(priority=pl.lit(0.0))
    if judged is not None:
        known = judged.queries.filter(lengths_of(judged.starts) > 0).cast(pl.String)
        empty = empty.filter(~pl.col("query").cast(pl.String).is_in(known.implode()))
    rows = stakes(tables, how.k, _weighted(queries, evaluator))
    counts = rows.group_by("query").agg(pairs=pl.col("item").n_unique())
    unjudged, drawn_ids = int(counts["pairs"].sum()), None
    if how.sample:
        drawn = _draw(queries.join(counts, "query", "left").fill_null(0), how, notes)
        table = prioritised(rows.join(drawn, "query", "semi"), len(tables), how.seed, None)
        table = with_stand_ins(table, empty.join(drawn, "query", "semi"))
        table, drawn_ids = shuffled(table, how.seed), drawn["query"].to_list()
        notes += _outside(judged, drawn["query"])
    else:
        table = prioritised(rows, len(tables), how.seed, how.budget)
        if how.budget and how.budget < unjudged:
            notes += _left_open(table[how.budget :], unjudged, [*named], how.budget, how.k)
            table = table.head(how.budget)
        table = with_stand_ins(table, shuffled(empty, how.seed))  # They cost no work.
    table = table.drop("behind")
    if count := len(table.filter(STANDS_IN)):
        message = (
            f"No run found anything for {counted(count, 'query')} here. Each has a row with the "
            f"item {NO_RESULTS}, which needs no grade. Keep it, so that the query counts as 0."
        )
        notes.append(Finding("unanswered_queries", message))

    items = evaluator.items or _titles(evaluator)
    for role, texts in {"query": evaluator.queries, "item": items}.items():
        if with_text(texts) or role == "item":
            table = _with_text(table, role, texts_of(texts, table[role].unique()), notes)
    labels = TruthReading.pick(options).grades
    choices = _choices(how, labels, judged, notes)
    method = {"runs": [*given], "k": how.k, "budget": how.budget, "sample": how.sample}
    method |= {"settings": len(named), "trials": how.trials} if len(named) > len(given) else {}
    method |= {"seed": how.seed, "scale": choices, "order": how.order}
    method |= {"weight": evaluator.grouping.weight, **evaluator.recommending.method()}
    method |= search_method(evaluator.searches)
    table = table.with_columns(grade=pl.lit(None, pl.Float64))
    return Pool(table, unjudged, drawn_ids, choices, method, [*dict.fromkeys(notes)])


def _named(runs: Any) -> dict[str, Any]:
    if is_engine(runs) or not isinstance(runs, Mapping | list | tuple):
        runs = [runs]
    entries = [*(runs.values() if isinstance(runs, Mapping) else runs)]
    if not entries or any(run is None for run in entries):
        raise InputError('Give one run or more after the truth: pool(None, {"new": run}).')
    if any(map(_is_one_ranking, entries)):
        raise InputError(
            "runs could be one run by query, or several runs. Give one run as [run], and several "
            'as {"old": run_a, "new": run_b}.'
        )
    if len(entries) > 1:
        return name_runs(runs)
    if isinstance(runs, Mapping):
        return {str(name): run for name, run in runs.items()}
    (run,) = entries
    return {os.path.basename(run) if isinstance(run, str | os.PathLike) else "run": run}


def _settings(name: str, run: Any, how: Pooling) -> list[tuple[str, Any]]:
    """The run by name, or each setting of an engine that ``tune`` would try."""
    if not is_template(run):
        return [(name, run)]
    template = Template.read(run, name)
    _, *others = sampled(template.sweep(), how.trials, how.seed)
    further = [(f"{label(each)} in {name}", template.with_setting(each)) for each in others]
    return [(name, template), *further]


def _titles(evaluator: Evaluator) -> Table | None:
    """The titles that saved searches hold."""
    tables = [run.table for run in evaluator.runs.values() if run.table]
    rows = [t.collect(["item", "title"]).cast(pl.String) for t in tables if "title" in t.columns]
    return open_table(pl.concat(rows), ITEMS) if rows else None


def _unlisted(listed: pl.Series, queries: Table | None) -> Iterator[Finding]:
    ids = queries.collect(["query"])["query"] if queries else listed[:0]
    if len(absent := ids.filter(~ids.cast(pl.String).is_in(listed.cast(pl.String).implode()))):
        yield Finding(
            "unlisted_queries",
            f"No run lists {absent.n_unique():,} of the queries, such as {absent[0]!r}, so they "
            "are not pooled. If nothing was found for them, the means will be too high: give each "
            "an empty list, or save the run with search.",
        )


def _is_one_ranking(run: Any) -> bool:
    """Whether a supposed run is one query's list of items, or its dict of scores."""
    if isinstance(run, Mapping):
        return bool(run) and all(isinstance(value, Real) for value in run.values())
    return isinstance(run, list | tuple) and bool(run) and isinstance(run[0], str | Real)


def _weighted(queries: pl.DataFrame, evaluator: Evaluator) -> pl.DataFrame:
    """Each query with its weight. One that the queries table lacks gets the mean."""
    given = evaluator.attributes.table
    if given is None or "weight" not in given.columns:
        return queries.with_columns(weight=pl.lit(1.0))
    weights = given["weight"].cast(pl.Float64)
    if (weights < 0).any():
        raise InputError(f"queries has the weight {weights.min()!s}. Give weights from 0 up.")
    ids = given["query"].cast(pl.String)
    weight = pl.col("query").cast(pl.String).replace_strict(ids, weights, default=None)
    return queries.with_columns(weight=weight.fill_null(weights.mean()))


def _draw(queries: pl.DataFrame, how: Pooling, notes: list[Finding]) -> pl.DataFrame:
    """The first queries of one random order, as many as were asked for and the budget covers."""
    assert how.sample
    drawn = shuffled(queries, how.seed).head(how.sample)
    if len(drawn) < how.sample:
        message = f"The runs have only {counted(len(drawn), 'query')}, so all were drawn."
        notes.append(Finding("whole_sample", message))
    if not how.budget or (needed := drawn["pairs"].sum()) <= how.budget:
        return drawn
    covered = drawn.filter(pl.col("pairs").cum_sum() <= how.budget)
    if covered.is_empty():
        raise InputError(
            f"The first query drawn has {drawn['pairs'][0]:,} unjudged pairs, and a sample takes "
            f"whole queries. Raise the budget from {how.budget:,}, or lower k."
        )
    message = (
        f"The budget covers {len(covered):,} of the {counted(len(drawn), 'query')} asked for, as "
        f"none is cut short. All would take {counted(int(needed), 'pair')}."
    )
    notes.append(Finding("smaller_sample", message))
    return covered


def _outside(judged: Lists | None, drawn: pl.Series) -> Iterator[Finding]:
    known = pl.Series(dtype=pl.String) if judged is None else judged.queries.cast(pl.String)
    if others := int((~known.is_in(drawn.cast(pl.String).implode())).sum()):
        yield Finding(
            "truth_outside_sample",
            f"The truth also has {counted(others, 'query')} outside the sample, so together they "
            "are no random sample. For model_truth, pool again with no truth, or keep only the "
            "sampled queries.",
        )


def _left_open(
    rest: pl.DataFrame, unjudged: int, runs: Sequence[str], budget: int, k: int
) -> Iterator[Finding]:
    """What the pairs past the budget could still do. ``rest`` has the first of them."""
    if (behind := rest["behind"][0]) is not None:
        yield Finding(
            "uneven_cover",
            f"After this budget, {runs[behind]} is still less judged than another run, so compare "
            "could wrongly call it worse. A budget of "
            f"{budget + rest['behind'].count():,} would even that out.",
        )
    effect = (
        f"They could still move a run's lead by up to {100 * stake:.3g}% of a perfect DCG@{k}."
        if (stake := rest["priority"][0])
        else "The runs rank those alike, so they move a difference only through the ideal."
    )
    left = counted(unjudged - budget, "pair")
    yield Finding("over_budget", f"The budget leaves {left} unjudged. {effect}")


def _doubts(tables: Mapping[str, pl.DataFrame], judged: Lists | None, k: int) -> Iterator[Finding]:
    if judged is not None and not any(table["grade"].count() for table in tables.values()):
        message = f"{judged.name} judges no pair in the top {k:,}. Check that the ids match."
        yield Finding("nothing_judged", message)
    for name, table in tables.items():
        if (extra := len(table) - table["query"].value_counts()["count"].clip(0, k).sum()) >= k:
            message = f"{name} has ties at rank {k:,}, which bring in {extra:,} more items."
            yield Finding("ties_at_cutoff", message)


def _with_text(
    table: pl.DataFrame, role: str, texts: Mapping[str, str], notes: list[Finding]
) -> pl.DataFrame:
    ids = table[role].cast(pl.String)
    text = pl.Series(TEXTS[role], [*map(texts.get, ids)], pl.String)
    if role == "item":
        text = text.set(ids == NO_RESULTS, "Nothing was found, so there is nothing to grade.")
    if len(lacking := ids.filter(text.is_null()).unique(maintain_order=True)):
        message = f"There is no text for {counted(len(lacking), role)}, such as {lacking[0]!r}."
        message += " Graders will see bare ids. Give --items, or an engine's title." * (
            role == "item" and not texts
        )
        notes.append(Finding(f"no_{role}_text", message))
    return table.with_columns(text) if texts else table


def _choices(
    how: Pooling, labels: Mapping[str, float] | None, judged: Lists | None, notes: list[Finding]
) -> Sequence[float | str]:
    """The scale to grade on: the one given, or else the truth's."""
    if labels:
        if how.scale:
            raise InputError("scale and grades each name the grades to choose from. Give one.")
        return sorted(labels, key=labels.__getitem__)
    scale = how.scale or USUAL_SCALE
    if judged is not None:
        grades = np.ones(1) if judged.values is None else judged.values
        seen = np.unique(np.append(grades[grades > 0], [0.0]))
        if seen[-1] < MOST_CHOICES and not (seen % 1).any():
            seen = np.arange(seen[-1] + 1)
        shown = judged.starts[-1] >= _FEW or seen[-1] > scale[-1]
        if not how.scale and shown and 2 <= len(seen) <= MOST_CHOICES:
            scale = tuple(seen.tolist())
        if not how.scale and seen[-1] != scale[-1]:
            message = (
                f"People are offered the grades {brief(scale)}, but the truth's highest is "
                f"{seen[-1]:g}. If it has another scale, name that with --scale."
            )
            notes.append(Finding("other_scale", message))
    return as_written(scale)
