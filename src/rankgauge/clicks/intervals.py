"""Intervals for a new ranker's and the logged rankings' means, from each request's sums."""

from collections.abc import Iterable, Iterator

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.base.results import Finding
from rankgauge.clicks.users import GROUPS, Users, degrees_of_freedom, jackknifed
from rankgauge.statistics.means import Estimate
from rankgauge.statistics.ratios import Term, ratio

_CONTRASTS = np.array([[1, 0], [0, 1], [1, -1]])  # the new ranker, the logged ones, the difference


def by_user(
    requests: Iterable[tuple[Array, Array]],
    users: Users,
    doubt: Array,
    through_curve: Array | None = None,
) -> list[Estimate]:
    """New, logged and their difference per request, from each request's sums and its group.

    ``doubt`` is as in ``by_request``. A group moves the totals both by its own clicks and
    ``through_curve``, and the two can cancel.
    """
    sums = np.zeros((3, GROUPS))
    for rows, groups in requests:
        sums += [np.bincount(groups, column, GROUPS) for column in rows.T]
    sizes, totals = sums[0], sums[1:].T
    means = totals.sum(0) / sizes.sum()
    moved = jackknifed(totals - np.outer(sizes, means), sizes)
    if through_curve is not None:
        moved, doubt = moved + through_curve, doubt - through_curve.T @ through_curve
    covariance, degrees = (moved.T @ moved + doubt) / sizes.sum() ** 2, degrees_of_freedom(sizes)
    count = len(users.table) - len(users.extreme) + users.anonymous
    errors = [np.sqrt(max(c @ covariance @ c, 0)) if degrees else np.nan for c in _CONTRASTS]
    return [
        Estimate(float(contrast @ means), float(error), count, degrees)
        for contrast, error in zip(_CONTRASTS, errors, strict=True)
    ]


def by_request(units: Iterable[Array], doubt: Array) -> list[Estimate]:
    """New, logged and their difference per request, by the delta method over requests.

    ``doubt`` is the covariance of the two totals that their sums do not show, as from the curve.
    """
    moments = np.zeros((4, 4))
    for sums in units:
        rows = np.column_stack([sums[:, 0], sums])
        moments += rows.T @ rows
    count, requests, estimates = int(moments[0, 0]), moments[0, 1], []
    for contrast in _CONTRASTS:
        found = ratio(moments, [Term(2, 1, contrast[0]), Term(3, 1, contrast[1])])
        error = np.sqrt(np.maximum(found.variance + contrast @ doubt @ contrast / requests**2, 0))
        estimates.append(Estimate(float(found.mean), float(error), count, count - 1))
    return estimates


def shortfalls(never_shown: float, clipped: float, k: int, clip: float) -> Iterator[Finding]:
    """Findings for the two causes of an estimate that is too low."""
    for code, share, what in (
        (
            "never_shown_items",
            never_shown,
            f"of the new top {k} was never shown, and earns nothing",
        ),
        ("clipped", clipped, f"of clicks had their weight clipped to {clip:g}"),
    ):
        if share >= 0.0005:
            yield Finding(code, f"{share:.1%} {what}, so the estimate errs low.")
