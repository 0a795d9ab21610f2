"""Chooses the examination curve that corrects grades for position."""

from typing import NamedTuple

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.results import Finding
from rankgauge.clicks import pbm
from rankgauge.clicks.bias import ADVICE, differ
from rankgauge.clicks.shuffled import SHUFFLED_LENGTH
from rankgauge.labels.behaviour.counting import Counts
from rankgauge.labels.behaviour.options import Judging

LEAST_LINKED_CLICKS = 0.6  # A curve that covers a smaller share of the clicks leaves out too much.


class Correction(NamedTuple):
    """The curve, the model that it comes from, and the cells that it applies to."""

    model: str
    curve: pbm.Curve | None
    cells: pl.DataFrame


def correction(
    counts: Counts,
    cells: pl.DataFrame,
    no_impressions: bool,
    settings: Judging,
    notes: list[Finding],
) -> Correction:
    """Where there is no curve, a finding says why."""
    advice, alone = "", counts.selection.per == "request"
    if not settings.debias:
        message = "Position is taken to play no part in clicks, as debias is off."
        notes.append(Finding("debias_off", message))
        return Correction("none", None, cells)
    if alone and not settings.propensity and counts.shuffled.is_empty():
        reason = "each request is judged alone"
    elif "position" not in cells.columns:
        reason = "the log has no position column"
    elif no_impressions:
        reason = "the log has no impressions without an action"
    elif settings.propensity:
        return Correction("given", pbm.Curve.given(settings.propensity), cells)
    else:
        try:
            found = _fitted(counts, cells)
        except pbm.Unidentified as error:
            reason, advice = error.reason, f" {ADVICE}"
        else:
            notes += _left_out(cells, found.cells)
            return found
    message = f"Grades are not corrected for position: {reason}."
    notes.append(Finding("not_debiased", message + advice))
    return Correction("none", None, cells)


def _fitted(counts: Counts, cells: pl.DataFrame) -> Correction:
    """The curve of the shuffled lists, which assumes less; or else that of items that moved."""
    rough = None
    if len(counts.shuffled):
        try:
            rough = pbm.fit(counts.shuffled, [SHUFFLED_LENGTH], most_unlinked=1)
            kept = _usable_cells(rough, cells, "the shuffled lists have too few clicks")
            return Correction("random", counts.allow_for_users(rough, True), kept)
        except pbm.Unidentified:
            if counts.selection.per == "request":
                raise
    curve = pbm.fit(cells, ["query", "item"], most_unlinked=1)
    kept = _usable_cells(curve, cells, "too few clicked items move")
    curve = counts.allow_for_users(curve, False)
    if rough and differ(curve, rough):
        raise pbm.Unidentified(
            "the shuffled lists contradict the curve of the items that moved, and are too few to "
            "replace it"
        )
    return Correction("pbm", curve, kept)


def _usable_cells(curve: pbm.Curve, cells: pl.DataFrame, shortage: str) -> pl.DataFrame:
    """The cells that the curve can correct.

    A few rows at positions with no estimate borrow the nearest one above. Many would skew the
    rates, so they are left out, which keeps the rest right on average.
    """
    positions, shown, clicks = (cells[name].to_numpy() for name in ("position", "shown", "clicks"))
    known = curve.knows(positions)
    if shown[~known].sum() > pbm.MOST_UNLINKED * shown.sum():
        if clicks[known].sum() < LEAST_LINKED_CLICKS * clicks.sum():
            gap = positions[~known].min()
            raise pbm.Unidentified(f"no clicked items link position {gap} to those above it")
        cells = cells.filter(known)
    if not curve.is_precise(cells):
        raise pbm.Unidentified(f"{shortage} to estimate the bias")
    return cells


def _left_out(cells: pl.DataFrame, kept: pl.DataFrame) -> list[Finding]:
    if len(kept) == len(cells):
        return []
    rows = counted(int(cells["shown"].sum()) - int(kept["shown"].sum()), "row")
    lost = cells.n_unique(["query", "item"]) - kept.n_unique(["query", "item"])
    gaps = np.setdiff1d(cells["position"].to_numpy(), kept["position"].to_numpy())
    named = ", ".join(map(str, gaps[:5])) + ", ..." * (len(gaps) > 5)
    message = (
        f"No clicks link {counted(len(gaps), 'position')} ({named}) to the top, so the bias there "
        f"is unknown. Left out: {rows}, and with them {counted(lost, 'judgment')}. To keep them, "
        "give the whole curve as propensity."
    )
    return [Finding("unlinked_positions", message)]
