"""Reads ``exclude`` and ``train``, which hold pairs of a user and an item."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.engines.interface import Backend
from rankgauge.evaluation.recommending.matrices import Axes
from rankgauge.evaluation.summary import Summary
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import Input, open_truth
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


def describe_exclusion(summary: Summary, run: str, whole_catalogue: bool) -> Iterator[Finding]:
    """Raises if ``exclude`` can only have had no effect because its ids are spelled otherwise."""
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
