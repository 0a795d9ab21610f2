"""A new ranker's clicks, from a log that records the chance of each item at its position.

A click counts where the new ranker has the same item at the same position, divided by that
chance. This assumes only that an item's clicks do not depend on the items around it.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.base.results import Finding
from rankgauge.clicks.counterfactual_result import Counterfactual
from rankgauge.clicks.intervals import by_request, by_user, shortfalls
from rankgauge.clicks.new_ranker import PAIR, leading_items
from rankgauge.clicks.options import Replay
from rankgauge.clicks.sums import Sums
from rankgauge.clicks.users import count_people
from rankgauge.inputs.keys.spilling import by_key
from rankgauge.inputs.logs import Log, Pages
from rankgauge.inputs.sources import Input
from rankgauge.inputs.tables.schemas import Role, words

PROPENSITY_SCORE = Role(
    "propensity_score",
    "number",
    words("pscore action_prob action_probability logging_propensity logging_probability"),
    nullable=True,
)
# The right weights average 1. These many standard errors below show that the policy never shows
# some of the new ranking, and these many above that the column means something else.
_BELOW, _ABOVE = 2, 6
_NOT_CHANCES = (
    "If it is the chance that a position is examined, or anything else, set it aside with "
    "--column propensity_score=none; a known curve is given as propensity."
)


def from_logged_propensities(
    log: Log, key: str, ranker: Input, settings: Replay, max_requests: int | None
) -> Counterfactual:
    """``key`` is the log's column of the run's queries; it is empty if the log has none."""
    lists, k = ranker.lists(), settings.k
    top = leading_items(lists, settings.order, k, lambda ranks: ranks <= k)
    queries = top["query"].n_unique()
    if not key and queries > 1:
        raise InputError(
            f"{log.name} has no query, user or request column, and {ranker.name} has {queries:,} "
            "queries. Give one ranking for all traffic, or name it with --column query=NAME."
        )
    # In a log that names no query, a single ranking serves every request.
    matching = _Matching(log, key, top, settings, key != "query" and queries == 1)
    columns = [*filter(None, [key]), "click", PROPENSITY_SCORE.name]
    found, users = count_people(log, columns, matching.totals, max_requests)
    totals, requests, left, error = found
    if not requests:
        raise InputError(
            f"{ranker.name} and {log.name} have no query in common: the run has "
            f"{top['query'][0]!r}, for example. Use the same ids in both."
        )
    if any(finding.code == "repeats" for finding in log.findings):
        _refuse_several_positions(log, columns)
    total: dict[str, float] = totals.sum().row(0, named=True)
    slots = max(total["filled"], 1)
    if total["weights"] - slots > max(_ABOVE * error, slots / 10):
        raise InputError(
            f"{log.name}: {log.table.stored([PROPENSITY_SCORE.name])[0]!r} cannot be the chance "
            f"that each item was shown at its position, as the weights that follow average "
            f"{total['weights'] / slots:.2f} and not 1. {_NOT_CHANCES}"
        )
    short = slots - total["weights"]
    never = short / slots if short > _BELOW * error else 0.0
    clipped = total["clipped"] / (total["matched_clicks"] or 1)

    # Heavy rows are few and seldom clicked, so their spread usually looks too small. It is taken
    # as no less than it would be at the logged click rate of each position.
    expected = (totals["squares"] * totals["clicks"] / totals["shown"]).sum()
    doubt = np.diag([max(float(expected) - total["click_squares"], 0), 0])
    if users:
        sums = ((matching.by_request(p), groups) for p, groups in users.parts(log, columns))
        new, logged, difference = by_user(sums, users, doubt)
    else:
        new, logged, difference = by_request(map(matching.by_request, log.parts(columns)), doubt)

    notes = [*log.findings, *(users.findings() if users else ()), *ranker.findings]
    notes += ranker.order_findings()
    if left:
        message = f"Left out, as the run lacks their query: {counted(left, 'request')}."
        notes.append(Finding("missing_queries", message))
    message = (
        f"Clicks are weighed by {log.table.stored([PROPENSITY_SCORE.name])[0]!r}, read as the "
        "chance that the item was shown at its position."
    )
    message += " The run's one ranking serves every request." * matching.for_everyone
    notes += [
        Finding("logged_propensities", message),
        *shortfalls(never, clipped, k, settings.clip),
    ]
    naive = total["matched_clicks"] / (total["matches"] or 1) * slots / requests - logged.mean
    effective = (new.mean * requests) ** 2 / (total["click_squares"] or 1)
    method: dict[str, Any] = {"model": "logged", "k": k, "discount": settings.discount}
    method |= {"clip": settings.clip, "unit": "user" if users else "request"}
    figures = (naive, effective, clipped, never, requests)
    return Counterfactual(new, logged, difference, *figures, [], None, method, notes)


def _refuse_several_positions(log: Log, columns: list[str]) -> None:
    """A request's rows for one item are united, which would move a click to another position."""
    if "position" not in log.table.columns:
        return
    for (rows,) in by_key([log.rows(columns, Counter())], "request"):
        shown = rows.select("request", "item", "position").drop_nulls().unique()
        if len(twice := shown.filter(pl.struct("request", "item").is_duplicated())):
            request, item, _ = twice.sort(pl.all()).row(0)
            raise InputError(
                f"{log.name}, request {request}: item {item} is at several positions, each with "
                "its own click and propensity. Remove the request column, so that each row "
                "counts alone, or remove such requests if they are faults of the log."
            )


@dataclass(frozen=True)
class _Matching:
    """Matches logged rows with ``top``, the new ranker's leading items."""

    log: Log
    key: str
    top: pl.DataFrame
    settings: Replay
    for_everyone: bool

    def rows(self, pages: Pages) -> pl.DataFrame:
        """Each row with ``match``, the new ranker's chance of that item at that position."""
        position, chance = pl.col("position"), pl.col(PROPENSITY_SCORE.name)
        query = pl.lit(self.top["query"][0]) if self.for_everyone else pl.col(self.key)
        rows = pages.rows.with_columns(query=query)
        texts = pl.col([name for name in PAIR if rows.schema[name] != self.top.schema[name]])
        rows, top = (frame.with_columns(texts.cast(pl.String)) for frame in (rows, self.top))
        lengths = top.group_by("query").agg(length=pl.max("last_rank"))
        rows = rows.join(lengths, "query", "left", maintain_order="left")
        rows = rows.join(
            top.select(*PAIR, "rank", "last_rank"), PAIR, "left", maintain_order="left"
        )
        asked = pl.col("length").is_not_null()
        counts = asked & (position <= self.settings.k) & pl.col("item").is_not_null()
        self._check(rows.filter(counts & ~chance.is_between(0, 1, "right").fill_null(False)))
        tied = pl.col("last_rank") - pl.col("rank") + 1
        match = pl.when(counts & position.is_between("rank", "last_rank")).then(1 / tied)
        return rows.select(
            "position",
            asked=asked,
            shown=counts,
            click=pl.col("click") & counts,
            filled=(counts & (position <= pl.col("length"))).fill_null(False),
            match=match.fill_null(0),
            weight=(match / chance).fill_null(0),
        )

    def _check(self, bad: pl.DataFrame) -> None:
        if len(bad):
            row, unit = (
                bad.row(0, named=True),
                "request" if "request" in self.log.columns else "row",
            )
            value = row[PROPENSITY_SCORE.name]
            raise InputError(
                f"{self.log.name}, {unit} {row['request']} (item {row['item']}): the "
                f"propensity_score is {'missing' if value is None else f'{value:g}'}. Give the "
                "chance that the item was shown at its position, above 0 and at most 1. "
                + _NOT_CHANCES
            )

    def totals(self, parts: Iterable[Pages]) -> tuple[pl.DataFrame, int, int, float]:
        """Sums by position, the requests that the run has and lacks, and the weights' error."""
        sums, requests, left, variance = Sums(["position"]), 0, 0, 0.0
        click, match, weight = pl.col("click"), pl.col("match"), pl.col("weight")
        squares = weight.clip(0, self.settings.clip) ** 2
        for pages in parts:
            rows = self.rows(pages)
            asked = rows["asked"].gather(pages.starts[:-1]).to_numpy()
            requests, left = requests + int(asked.sum()), left + int((~asked).sum())
            excess = (rows["weight"] - rows["filled"].cast(pl.Float64)).to_numpy()
            variance += float((np.add.reduceat(excess, pages.starts[:-1]) ** 2).sum())
            sums.add(
                rows.filter("shown"),
                shown=pl.len(),
                clicks=click.sum(),
                filled=pl.sum("filled"),
                matches=match.sum(),
                matched_clicks=(match * click).sum(),
                weights=weight.sum(),
                squares=squares.sum(),
                click_squares=(squares * click).sum(),
                clipped=(match * (click & (weight > self.settings.clip))).sum(),
            )
        return sums.total(), requests, left, variance**0.5

    def by_request(self, pages: Pages) -> Array:
        """A row of (1, new, logged) for each request, or of zeros if the run lacks its query."""
        rows, heads = self.rows(pages), pages.starts[:-1]
        clicks = rows["click"].to_numpy().astype(np.float64)
        new = clicks * rows["weight"].to_numpy().clip(max=self.settings.clip)
        sums = (np.add.reduceat(values, heads) for values in (new, clicks))
        return np.column_stack([rows["asked"].to_numpy()[heads], *sums])
