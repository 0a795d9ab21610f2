"""Reads ``exclude`` and ``train``, which hold pairs of a user and an item."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.engines.interface import Backend
from rankgauge.evaluation.partition import Shortened
from rankgauge.evaluation.recommending.matrices import Axes
from rankgauge.evaluation.summary import Summary
from rankgauge.inputs.keys.grouping import overlap
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import Input, open_truth
from rankgauge.scoring.arrays import EXCLUDED_RELEVANT
from rankgauge.scoring.checks import unjudged_queries
from rankgauge.scoring.items import Popularity
from rankgauge.scoring.options import Options
from rankgauge.scoring.pairing import EXCLUDED, HAS_EXCLUSIONS
from rankgauge.scoring.plan import Plan


def open_pairs(
    source: Any, name: str, axes: Axes, backend: Backend, reading: Reading
) -> Input | None:
    """Every row counts, whatever its rating. ``None`` if there is no pair."""
    if source is None or _is_empty(source := axes.table(source, name)):
        return None
    pairs = open_truth(backend.source(source, name, reading), reading, name, graded=False)
    return axes.checked(pairs).without("grade").without("subtopic")


def _is_empty(source: Any) -> bool:
    if isinstance(source, Mapping | list):
        entries: Iterable[Any] = source.values() if isinstance(source, Mapping) else source
        return all(hasattr(entry, "__len__") and not len(entry) for entry in entries)
    return getattr(source, "shape", (1,))[:1] == (0,)


def count_popularity(train: Input, backend: Backend) -> Popularity:
    if train.table is None:
        return Popularity.join([Popularity.of(train.lists())])
    by_user = backend.by_query([train], [], Plan.of(None, Options()), lambda: 0)
    ((counts, _),) = by_user.summarise(lambda lists: [Popularity.of(lists[0])], lambda own: own)
    return counts


def refuse_unknown_items(items: pl.Series, name: str, train: Popularity) -> None:
    """Items that ``train`` lacks count as the least popular, which must not be all of them."""
    if len(items) and not overlap(items, train.items):
        raise InputError(
            f"train and {name} have no item in common, so none would have any popularity: the "
            f"first has ids such as {str(train.items.min())!r}, the second such as "
            f"{str(items.min())!r}. Spell their ids the same way."
        )


def refuse_emptied_truth(summary: Summary, truth: str) -> None:
    unjudged = summary.flagged.get(unjudged_queries)
    if EXCLUDED_RELEVANT in summary.flagged and unjudged and unjudged.queries == summary.size:
        raise InputError(
            f"exclude holds every pair of {truth}, so nothing is left to find. Give it only the "
            "interactions from before the split, not those that were held out."
        )


def describe_seen(share: float, k: object) -> list[Finding]:
    message = (
        f"{100 * share:.3g}% of the top {k} are items that the same user has in train, and they "
        "stay in the rankings. Unless users should get those again, give train as exclude too."
    )
    return [Finding("seen_items_ranked", message)] if share > 0 else []


def describe_exclusion(summary: Summary, run: str, whole_catalogue: bool) -> Iterator[Finding]:
    """Raises if ``exclude`` can only have had no effect because its ids are spelled otherwise."""
    for check, queries in summary.flagged.items():
        if isinstance(check, Shortened):
            yield Finding(
                "shortened_lists",
                f"exclude cut lists short of the cutoff {check.depth}, and the empty positions "
                f"earn nothing: {queries}. Export longer lists.",
            )
    if EXCLUDED in summary.flagged:
        return
    if whole_catalogue or HAS_EXCLUSIONS not in summary.flagged:
        kind = "item" if HAS_EXCLUSIONS in summary.flagged else "query"
        raise InputError(
            f"exclude and {run} have no {kind} in common, so nothing would be excluded. Spell "
            "their ids the same way, or leave exclude out."
        )
    yield Finding(
        "nothing_excluded",
        f"No ranking of {run} holds an item of its query's exclude. Either they were removed "
        "before, or the two spell their item ids differently.",
    )
