"""A new ranker's DCG, estimated from the old ranker's log by inverse propensity."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, counted, figure, span
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.ragged import Array, owners, owners_of
from rankgauge.base.results import Finding, Result
from rankgauge.base.signatures import takes
from rankgauge.clicks.bias import PositionBias, measure
from rankgauge.clicks.options import Bias, Replay
from rankgauge.clicks.pbm import Curve
from rankgauge.clicks.traffic import Traffic, open_clicks, owner
from rankgauge.clicks.users import GROUPS, Users, degrees_of_freedom, jackknifed
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.logs import Pages
from rankgauge.inputs.options import NOT_FOR_LOGS, Reading
from rankgauge.inputs.sources import Input, open_ranking
from rankgauge.scoring.checks import RANK_CHECK_DEPTH, compare_with_ranks, refuse_distances
from rankgauge.scoring.gains import discounts
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import NotANumber, top_rows
from rankgauge.scoring.pairing import ranking_scores
from rankgauge.statistics.means import Estimate
from rankgauge.statistics.ratios import Term, ratio

Discount = Callable[[Array], Array]

_PAIR = ["query", "item"]
_CONTRASTS = np.array([[1, 0], [0, 1], [1, -1]])  # the new ranker, the logged ones, the difference
_ROWS = {"dcg": "new ranker", "logged": "logged rankings", "difference": "difference"}


@dataclass(frozen=True, repr=False)
class Counterfactual(Result):
    """DCG per request of the new ranker and of the logged rankings, and their difference.

    ``naive_difference`` is what uncorrected clicks would say. ``never_shown`` is the share of
    the new ranker's top k that the log never showed for that query, and so earns nothing.
    """

    dcg: Estimate
    logged: Estimate
    difference: Estimate
    naive_difference: float
    effective_clicks: float
    clipped: float
    never_shown: float
    requests: int
    propensity: list[float]
    bias: PositionBias | None
    method: Mapping[str, Any]
    findings: Sequence[Finding]

    @property
    def verdict(self) -> str:
        low, high = self.difference.interval
        if low > 0:
            return "better"
        # What was never shown or was clipped could only add to the estimate.
        return "worse" if high < 0 and self.never_shown + self.clipped < 0.01 else "inconclusive"

    @property
    def reason(self) -> str:
        """Why the verdict is what it is."""
        low, high = self.difference.interval
        if self.verdict != "inconclusive":
            return f"The whole interval lies {'above' if low > 0 else 'below'} 0."
        if high < 0:
            return (
                f"The interval lies below 0, but the estimate errs low: {self.never_shown:.1%} of "
                f"the new top {self.method['k']} was never shown and earns nothing, and "
                f"{self.clipped:.1%} of clicks were clipped. The new ranker may be no worse."
            )
        return "The interval includes 0." if low <= high else "There is too little data to tell."

    def content(self) -> dict[str, Any]:
        estimates: dict[str, Any] = {
            name: {"mean": getattr(self, name).mean, "interval": getattr(self, name).interval}
            for name in _ROWS
        }
        names = "verdict", "reason", "naive_difference", "effective_clicks", "clipped"
        estimates |= {name: getattr(self, name) for name in (*names, "never_shown", "requests")}
        curve = self.bias.content() if self.bias else {"propensity": self.propensity}
        return curve | {"ips": estimates}

    def own_blocks(self) -> list[Block]:
        estimates = {label: getattr(self, name) for name, label in _ROWS.items()}
        rows = [[label, figure(e.mean), span(e.interval)] for label, e in estimates.items()]
        metric = f"dcg@{self.method['k']}"
        return [
            Grid(["", metric, "95% interval"], rows, f"By inverse propensity: {self.verdict}"),
            self.reason,
            f"Uncorrected clicks give a difference of {self.naive_difference:+.4f}. Effective "
            f"sample size {self.effective_clicks:,.0f} clicks in {self.requests:,} requests; "
            f"{self.clipped:.1%} of clicks clipped; {self.never_shown:.1%} of its top "
            f"{self.method['k']} never shown.",
        ]

    def blocks(self) -> list[Block]:
        return [*(self.bias.blocks() if self.bias else []), *self.own_blocks()]

    def _tables(self) -> dict[str, Any]:
        rows = [{"estimate": name} | self.content()["ips"][name] for name in _ROWS]
        return {"estimates": rows} | (self.bias._tables() if self.bias else {})

    def _chart(self) -> Chart:
        estimates = {label: getattr(self, name) for name, label in _ROWS.items()}
        points = [Point(label, each.mean, each.interval) for label, each in estimates.items()]
        return Chart(f"dcg@{self.method['k']}, with 95% intervals", points)


@takes(Replay, Bias, Reading, skip=NOT_FOR_LOGS)
@fork_safe
def ips_dcg(log: Any, run: Any, **options: Any) -> Counterfactual:
    """Estimate the DCG that ``run`` would have earned on the log's requests.

    A click is divided by its item's mean examination over the query's requests, which also
    allows for items that only some of them showed. Examination comes from ``propensity``, or
    else from the click model.

    Args:
        log: The items shown and what users did: a path, a table, or UBI files.
        run: The new ranker's rankings, in any form that ``evaluate`` takes.

    Returns:
        A ``Counterfactual``: a ``verdict``, and the ``mean`` and ``interval`` of ``dcg``,
        ``logged`` and their ``difference``.

    Raises:
        InputError: An input or option cannot be used, or the log cannot identify the bias.
    """
    refuse_unknown(options, Replay, Bias, Reading)
    settings, model, reading = Replay.pick(options), Bias.pick(options), Reading.pick(options)
    opened = open_clicks(log, reading)
    ranker = open_ranking(run, Input(opened.table), reading)
    lists = ranker.lists()
    key = owner(opened, "user" if model.per == "user" else None)
    if key == "item":
        raise InputError(f"{opened.name} has no query or user column to match the run's queries.")
    traffic, per = Traffic.of(opened, key, model.max_requests), model.per or key
    bias = None
    if settings.propensity:
        curve = Curve.given(settings.propensity)
    else:
        pooled = traffic if per == key else Traffic.of(opened, per, model.max_requests)
        bias = measure(opened, pooled, model)
        curve = bias.curves[bias.model]
    users = traffic.users
    notes = [*(bias.findings if bias else [*opened.findings, *(users.findings() if users else ())])]
    notes += ranker.findings
    notes += ranker.order_findings()

    own = settings.discount == "examination"
    k = min(settings.k, len(curve.propensity)) if own else settings.k
    if k < settings.k:
        notes.append(Finding("short_curve", f"k is {k}, as examination is known only that far."))

    def discount(ranks: Array) -> Array:
        weights = curve.at(ranks) if own else discounts(Options(), k)[ranks.clip(max=k) - 1]
        return np.asarray(weights * (ranks <= k))

    top = _top(lists, settings.order, k, discount)
    counts = traffic.counts.rename({key: "query"})
    texts = pl.col([name for name in _PAIR if counts.schema[name] != top.schema[name]])
    counts, top = (frame.with_columns(texts.cast(pl.String)) for frame in (counts, top))
    asked = traffic.asked.select("requests", query=pl.col(key).cast(top.schema["query"]))
    top = top.join(asked, "query")
    if top.is_empty():
        raise InputError(
            f"{ranker.name} and {opened.name} have no query in common: the log has "
            f"{counts['query'][0]!r}, for example. Use the same ids in both."
        )
    cells = _weigh(counts.join(top, "query", "semi"), top, curve, discount, settings.clip)
    unit = "user" if users else "request"
    queries = top.unique("query")
    requests, slopes = int(queries["requests"].sum()), _gradients(cells, curve, own)
    earned = partial(_request_sums, key=key, cells=cells, queries=queries["query"])
    if users:
        sums = ((earned(pages), groups) for pages, groups in users.parts(opened, [key, "click"]))
        new, logged, difference = _by_user(sums, users, curve, slopes)
    else:
        units = map(earned, opened.parts([key, "click"]))
        new, logged, difference = _by_request(units, slopes @ curve.covariance @ slopes.T)

    clicks = pl.col("clicks")
    naive, effective, clipped = cells.select(
        a=(clicks * (pl.col("discount") - pl.col("logged_discount"))).sum() / requests,
        b=((clicks * pl.col("new")).sum() ** 2 / (clicks * pl.col("new") ** 2).sum()).fill_nan(0),
        c=(clicks.filter("clipped").sum() / clicks.sum()).fill_nan(0),
    ).row(0)
    slots = pl.col("requests") * pl.col("in_top")
    unseen = top.join(cells, _PAIR, "anti").select(slots.sum()).item()
    never = unseen / top.select(slots.sum()).item()
    if left := traffic.requests - requests:
        message = f"Left out, as the run lacks their query: {counted(left, 'request')}."
        notes.append(Finding("missing_queries", message))
    for code, share, what in (
        ("never_shown_items", never, f"of the new top {k} was never shown, and earns nothing"),
        ("clipped", clipped, f"of clicks had their weight clipped to {settings.clip:g}"),
    ):
        if share >= 0.0005:
            notes.append(Finding(code, f"{share:.1%} {what}, so the estimate errs low."))
    method = dict(bias.method if bias else {"model": "given"})
    method |= {"k": k, "discount": settings.discount, "clip": settings.clip, "unit": unit}
    figures = (naive, effective, clipped, never, requests, curve.propensity.tolist())
    return Counterfactual(new, logged, difference, *figures, bias, method, notes)


def _top(run: Lists, order: str | None, k: int, discount: Discount) -> pl.DataFrame:
    """The run's leading items, with their discount and their chance of being in the top k.

    Tied items take the mean over the ranks of their tie; a repeated item counts at its best.
    """
    scores = ranking_scores(run, Options(order=order), slice(0, run.starts[-1]))
    try:
        top = top_rows(scores, run.starts, max(k, RANK_CHECK_DEPTH))
    except NotANumber as error:
        raise run.refuse_nan(error.args[0]) from None
    rows, first, end = run.rows()[top.rows], top.first, top.first + top.size
    if run.ranks is not None and not order:
        votes = compare_with_ranks(top, run.ranks[top.rows], max(k, RANK_CHECK_DEPTH))
        refuse_distances(run.name, *(int(mask.sum()) for mask in votes))
    totals = np.append(0, discount(np.arange(1, end.max() + 1)).cumsum())
    columns = {
        "query": run.queries.gather(owners(top.starts)),
        "item": run.items_at(rows),
        "rank": first + 1,
        "discount": (totals[end] - totals[first]) / top.size,
        "in_top": (np.clip(k, first, end) - first) / top.size,
    }
    return pl.DataFrame(columns).unique(_PAIR, keep="first", maintain_order=True)


def _weigh(
    counts: pl.DataFrame, top: pl.DataFrame, curve: Curve, discount: Discount, clip: float
) -> pl.DataFrame:
    """What one click in each cell is worth to the ``new`` ranker and to the ``logged`` ones."""
    positions = counts["position"].to_numpy()
    chance, examinations = curve.at(positions), pl.col("examinations")
    cells = counts.with_columns(
        examinations=counts["shown"] * chance,
        logged_discount=discount(positions),
        logged=discount(positions) * np.minimum(1 / chance, clip),
    ).join(top, _PAIR, "left", maintain_order="left")
    weight = (pl.col("requests") / examinations.sum().over(_PAIR)).fill_null(0)
    return cells.with_columns(
        pl.col("discount").fill_null(0),
        pl.col("rank").fill_null(1),
        new=(pl.col("discount") * weight.clip(0, clip)).fill_null(0),
        clipped=weight > clip,
    )


def _gradients(cells: pl.DataFrame, curve: Curve, own_discount: bool) -> Array:
    """How the new and the logged total move with the logarithm of each propensity."""
    value, examinations = pl.col("clicks") * pl.col("new"), pl.col("examinations")
    divided = (
        value.sum().over(_PAIR) * examinations / examinations.sum().over(_PAIR) * ~pl.col("clipped")
    )

    def by(column: str, amount: pl.Expr) -> Array:
        amounts = cells.select(amount).to_series().to_numpy()
        return np.bincount(curve.indices(cells[column].to_numpy()), amounts, len(curve.propensity))

    if own_discount:
        return np.array([by("rank", value) - by("position", divided), 0 * curve.errors])
    return -np.array([by("position", divided), by("position", pl.col("clicks") * pl.col("logged"))])


def _request_sums(pages: Pages, key: str, cells: pl.DataFrame, queries: pl.Series) -> Array:
    """A row of (1, new, logged) for each request, or of zeros if the run lacks its query."""
    worth = cells.select(*_PAIR, "position", "new", "logged")
    ids = {"query": pl.col(key), "item": pl.col("item")}
    ids = {name: column.cast(worth.schema[name]) for name, column in ids.items()}
    at = pages.rows["click"].arg_true().to_numpy()
    clicks = pages.rows[at].select("position", **ids)
    clicks = clicks.join(worth, [*_PAIR, "position"], "left", maintain_order="left")
    page, heads = owners_of(pages.starts, at), pages.rows[pages.starts[:-1]]
    asked = heads.select(ids["query"].is_in(queries.implode())).to_series().to_numpy()
    sums = (
        np.bincount(page, clicks[n].fill_null(0).to_numpy(), len(heads)) for n in ("new", "logged")
    )
    return np.column_stack([asked, *sums])


def _by_user(
    requests: Iterable[tuple[Array, Array]], users: Users, curve: Curve, slopes: Array
) -> list[Estimate]:
    """New, logged and their difference per request, from each request's sums and its group.

    A group moves the totals both by its own clicks and through the curve, and the two can cancel.
    """
    sums = np.zeros((3, GROUPS))
    for rows, groups in requests:
        sums += [np.bincount(groups, column, GROUPS) for column in rows.T]
    sizes, totals = sums[0], sums[1:].T
    means = totals.sum(0) / sizes.sum()
    moved = jackknifed(totals - np.outer(sizes, means), sizes)
    doubt = slopes @ curve.covariance @ slopes.T
    if curve.influence is not None:
        through_curve = curve.influence @ slopes.T
        moved, doubt = moved + through_curve, doubt - through_curve.T @ through_curve
    covariance, degrees = (moved.T @ moved + doubt) / sizes.sum() ** 2, degrees_of_freedom(sizes)
    count = len(users.table) - len(users.extreme) + users.anonymous
    errors = [np.sqrt(max(c @ covariance @ c, 0)) if degrees else np.nan for c in _CONTRASTS]
    return [
        Estimate(float(contrast @ means), float(error), count, degrees)
        for contrast, error in zip(_CONTRASTS, errors, strict=True)
    ]


def _by_request(units: Iterable[Array], doubt: Array) -> list[Estimate]:
    """New, logged and their difference per request, by the delta method over requests.

    ``doubt`` is the covariance that the estimated curve adds to the two totals.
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
