"""Refuses earlier values that overlap the test, by their times or else by their content."""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import chain, combinations, product
from operator import add
from statistics import NormalDist

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.experiments.design import Design
from rankgauge.experiments.earlier import Earlier, time_span
from rankgauge.experiments.metrics import BUILT_IN, REQUESTS
from rankgauge.experiments.summary import Summary
from rankgauge.inputs.keys.spilling import joined
from rankgauge.inputs.logs import Log
from rankgauge.inputs.logs.scanning import SAMPLED_REQUESTS
from rankgauge.inputs.tables.table import Table
from rankgauge.statistics.cuped import LEAST_UNITS
from rankgauge.statistics.sample_ratio import ALARM

_SAME = 1 - 1e-6  # the correlation past which two columns are the same but for rounding
_SHOWN = ["user", "request", "item"]
_MOST_SHARED = 0.1  # the share of a test's rows past which reused ids are no likely cause
# So few of a test's requests, or this share of them, may be in the earlier log with little effect.
_FEW_COPIES, _MOST_COPIED = 10, 0.005
_NEARLY_ALL = 0.9  # of the requests whose ids are in both logs


def check_dates(earlier: Earlier, log: Log, summary: Summary, design: Design) -> Iterator[Finding]:
    """Refuse earlier values that the test may have moved: CUPED would subtract its effect."""
    start = time_span(log.scan, log.table)[0] if earlier.end else None
    if start and (since := log.window.since) and not design.variants:  # No test has begun.
        start = max(start, since)
    if earlier.end and start and earlier.end >= start:
        if (since := log.window.since) and start < since:
            raise InputError(
                f"{log.name} has variants from {start:%Y-%m-%d %H:%M:%S}, before since. Either "
                f"the test ran then, so {earlier.name} overlaps it and CUPED would remove part of "
                "the effect; or they were filled in backwards. Set since to the test's start, "
                "and leave the variant blank before it."
            )
        raise InputError(
            f"{earlier.name} overlaps the test: it runs until {earlier.end:%Y-%m-%d %H:%M:%S}, "
            f"and {log.name} starts at {start:%Y-%m-%d %H:%M:%S}. CUPED would remove part of "
            "the effect itself. Give only what happened before the test started."
        )
    # A table's time may be about something else, such as the day on which a user signed up.
    if not (start and earlier.log):
        refuse_own_values(earlier.name, summary, design)
    if start:
        return
    undated = log.name if earlier.end else earlier.name
    if earlier.log and _shares_requests(earlier.log, log, summary.requests()):
        raise InputError(
            f"{earlier.name} has many of the requests of {log.name}, with the same users and "
            "items. Either it overlaps the test, and CUPED would remove the effect itself, or "
            "request ids are used again. Give only what happened before the test started, and "
            f"give {undated} a time column that shows it."
        )
    refuse_imbalance(earlier.name, undated, summary, design)
    yield Finding(
        "before_undated",
        f"{undated} has no times, so it was not checked that the earlier values end before the "
        "test starts. If they do not, the effect is understated.",
    )


def refuse_own_values(name: str, summary: Summary, design: Design) -> None:
    """Refuse earlier values, called ``name``, that were measured in the test itself."""
    if summary.users and _repeats_test(summary, design):
        raise InputError(
            f"{name} holds the test's own values, so it overlaps the test. Give only "
            "what happened before the test started."
        )


def refuse_imbalance(name: str, undated: str, summary: Summary, design: Design) -> None:
    """Refuse earlier values that depend on the variant. ``undated`` is the input without times."""
    if summary.users and _differs_by_variant(summary, design):
        raise InputError(
            f"The values of {name} differ between the variants by more than chance "
            f"(p < {ALARM:g}). Either they overlap the test, and CUPED would remove the effect "
            "itself, or the variants' users differed before it. Give only what happened before "
            f"the test started, and give {undated} a time column that shows it."
        )


def _repeats_test(summary: Summary, design: Design) -> bool:
    """Whether an earlier value is a user's total or mean in the test itself."""
    everyone = reduce(add, summary.variants.values())
    totals = [total for total in design.totals if total != REQUESTS]
    own = [*(t.name for t in totals if t in BUILT_IN), *(t.mean for t in totals), *design.copies]
    return any(everyone.correlation(*pair) > _SAME for pair in product(own, design.earlier[1:]))


def _differs_by_variant(summary: Summary, design: Design) -> bool:
    """Whether the earlier values depend on the variant, which random assignment rules out."""
    groups = [group for group in summary.variants.values() if group.units >= LEAST_UNITS]
    covariates = {pair for metric in design.metrics for pair in design.covariates(metric)}
    tests = [*product(covariates, combinations(groups, 2))]
    for covariate, (first, second) in tests:
        one, other, both = (own.ratio({covariate: 1.0}) for own in (first, second, first + second))
        # With heavy tails, either estimate of the variance can be far too small.
        pooled = both.variance * both.units * (1 / one.units + 1 / other.units)
        variance = np.maximum(pooled, one.variance + other.variance)
        limit = NormalDist().inv_cdf(ALARM / 2 / len(tests))
        if variance > 0 and (one.mean - other.mean) ** 2 > limit**2 * variance:
            return True
    return False


def _shares_requests(earlier: Log, log: Log, requests: int) -> bool:
    """Whether the earlier log has some of the test's own requests.

    Ids that are merely used again meet in few rows, and seldom with all the same items and actions.
    """
    common = {*earlier.table.columns} & {*log.table.columns}
    if not common >= {*_SHOWN}:
        return False
    actions = sorted(common & {"event", *(action.source for action in log.layout.actions)})
    sample = partial(_sampled_rows, actions, max(1, requests // SAMPLED_REQUESTS))
    old, new = (
        joined(chain(*own.scan(own.table, [*_SHOWN, *actions], sample))).unique()
        for own in (earlier, log)
    )
    if new["row"].is_in(old["row"].implode()).sum() > _MOST_SHARED * len(new):
        return True
    old, new = (own.group_by("request").agg(pl.sum("content")) for own in (old, new))
    both = new.join(old, "request")
    copies = (both["content"] == both["content_right"]).sum()
    return copies > max(_FEW_COPIES, _MOST_COPIED * len(new), _NEARLY_ALL * len(both))


def _sampled_rows(actions: list[str], one_in: int, table: Table) -> list[pl.DataFrame]:
    """Hashes of a sample of requests: of each row's request, of its ids, and of all of it."""
    user, request, item = (pl.col(name).cast(pl.String) for name in _SHOWN)
    done = [pl.col(n) if n == "event" else pl.col(n).cast(float).fill_null(0) for n in actions]
    hashes = {
        "request": pl.struct(user, request).hash(),
        "row": pl.struct(user, request, item).hash(),
        "content": pl.struct(user, request, item, *done).hash() // 2**24,  # with room to add up
    }
    return [
        rows.filter(_hashes(rows["request"]) % one_in == 0).select(**hashes)
        for rows in table.batches([*_SHOWN, *actions])
    ]


def _hashes(requests: pl.Series) -> pl.Series:
    """The same hash for a number as for its text, without the cost of writing numbers out."""
    if not requests.dtype.is_integer():
        requests = requests.cast(pl.String)
    numbers = requests.cast(pl.Int64, strict=False)
    hashes = numbers.hash()
    if numbers.has_nulls():
        hashes = hashes.zip_with(numbers.is_not_null(), requests.cast(pl.String).hash())
    return hashes
