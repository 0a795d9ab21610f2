"""A new ranker's DCG, estimated from the old ranker's log by inverse propensity."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.ragged import Array, owners_of
from rankgauge.base.results import Finding
from rankgauge.base.signatures import takes
from rankgauge.clicks.bias import measure
from rankgauge.clicks.counterfactual_result import Counterfactual
from rankgauge.clicks.intervals import by_request, by_user, shortfalls
from rankgauge.clicks.logged import PROPENSITY_SCORE, from_logged_propensities
from rankgauge.clicks.new_ranker import PAIR, Discount, leading_items
from rankgauge.clicks.options import Bias, Replay
from rankgauge.clicks.pbm import Curve
from rankgauge.clicks.traffic import Traffic, open_clicks, owner
from rankgauge.inputs.logs import Pages
from rankgauge.inputs.options import NOT_FOR_LOGS, Reading
from rankgauge.inputs.sources import Input, open_ranking
from rankgauge.live.runs import is_engine, search_method, searches_in
from rankgauge.scoring.gains import discounts
from rankgauge.scoring.options import Options


@takes(Replay, Bias, Reading, skip=NOT_FOR_LOGS)
@fork_safe
def ips_dcg(log: Any, run: Any, **options: Any) -> Counterfactual:
    """Estimate the DCG that ``run`` would have earned on the log's requests.

    A click is divided by its item's mean examination over the query's requests, which also
    allows for items that only some of them showed. Examination comes from ``propensity``, or
    else from the click model. If the log has a ``propensity_score``, the chance that its policy
    showed each item at its position, that weighs the clicks and no curve is needed.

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
    opened = open_clicks(log, reading, PROPENSITY_SCORE)
    if is_engine(run):
        from rankgauge.live.as_run import searched

        served = opened.table.collect(["query"])["query"]
        run = searched({"run": run}, None, settings.k, reading, judged=served)["run"]
    ranker, searches = open_ranking(run, Input(opened.table), reading), searches_in({"run": run})
    per = owner(opened, model.per)
    key = owner(opened, "user" if model.per == "user" else None)
    if key == "item":
        key = "request" if "request" in opened.columns else ""
    wants_curve = settings.propensity or model.model or settings.discount != "examination"
    if PROPENSITY_SCORE.name in opened.columns and not wants_curve:
        return from_logged_propensities(opened, key, ranker, settings, model.max_requests)
    if not key:
        way_out = " With neither model, propensity nor discount, its propensity_score serves."
        raise InputError(
            f"{opened.name} has no query, user or request column to match the run's queries."
            + way_out * (PROPENSITY_SCORE.name in opened.columns)
        )
    lists = ranker.lists()
    traffic = Traffic.of(opened, key, model.max_requests)
    bias = None
    if settings.propensity:
        curve = Curve.given(settings.propensity)
    else:
        pooled = traffic if per == key else Traffic.of(opened, per, model.max_requests)
        bias = measure(opened, pooled, model)
        curve = bias.curves[bias.model]
    users = traffic.users
    notes = [*(bias.findings if bias else [*opened.findings, *(users.findings() if users else ())])]
    notes += [*ranker.findings, *(note for each in searches.values() for note in each.findings)]
    notes += ranker.order_findings()

    own = settings.discount == "examination"
    k = min(settings.k, len(curve.propensity)) if own else settings.k
    if k < settings.k:
        notes.append(Finding("short_curve", f"k is {k}, as examination is known only that far."))

    def discount(ranks: Array) -> Array:
        weights = curve.at(ranks) if own else discounts(Options(), k)[ranks.clip(max=k) - 1]
        return np.asarray(weights * (ranks <= k))

    top = leading_items(lists, settings.order, k, discount)
    counts = traffic.counts.rename({key: "query"})
    texts = pl.col([name for name in PAIR if counts.schema[name] != top.schema[name]])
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
    doubt = slopes @ curve.covariance @ slopes.T
    if users:
        through_curve = None if curve.influence is None else curve.influence @ slopes.T
        sums = ((earned(pages), groups) for pages, groups in users.parts(opened, [key, "click"]))
        new, logged, difference = by_user(sums, users, doubt, through_curve)
    else:
        units = map(earned, opened.parts([key, "click"]))
        new, logged, difference = by_request(units, doubt)

    clicks = pl.col("clicks")
    naive, effective, clipped = cells.select(
        a=(clicks * (pl.col("discount") - pl.col("logged_discount"))).sum() / requests,
        b=((clicks * pl.col("new")).sum() ** 2 / (clicks * pl.col("new") ** 2).sum()).fill_nan(0),
        c=(clicks.filter("clipped").sum() / clicks.sum()).fill_nan(0),
    ).row(0)
    slots = pl.col("requests") * pl.col("in_top")
    unseen = top.join(cells, PAIR, "anti").select(slots.sum()).item()
    never = unseen / top.select(slots.sum()).item()
    if left := traffic.requests - requests:
        message = f"Left out, as the run lacks their query: {counted(left, 'request')}."
        notes.append(Finding("missing_queries", message))
    notes += shortfalls(never, clipped, k, settings.clip)
    method = dict(bias.method if bias else {"model": "given"})
    method |= {"k": k, "discount": settings.discount, "clip": settings.clip, "unit": unit}
    figures = (naive, effective, clipped, never, requests, curve.propensity.tolist())
    method |= search_method(searches)
    return Counterfactual(new, logged, difference, *figures, bias, method, notes)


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
    ).join(top, PAIR, "left", maintain_order="left")
    weight = (pl.col("requests") / examinations.sum().over(PAIR)).fill_null(0)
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
        value.sum().over(PAIR) * examinations / examinations.sum().over(PAIR) * ~pl.col("clipped")
    )

    def by(column: str, amount: pl.Expr) -> Array:
        amounts = cells.select(amount).to_series().to_numpy()
        return np.bincount(curve.indices(cells[column].to_numpy()), amounts, len(curve.propensity))

    if own_discount:
        return np.array([by("rank", value) - by("position", divided), 0 * curve.errors])
    return -np.array([by("position", divided), by("position", pl.col("clicks") * pl.col("logged"))])


def _request_sums(pages: Pages, key: str, cells: pl.DataFrame, queries: pl.Series) -> Array:
    """A row of (1, new, logged) for each request, or of zeros if the run lacks its query."""
    worth = cells.select(*PAIR, "position", "new", "logged")
    ids = {"query": pl.col(key), "item": pl.col("item")}
    ids = {name: column.cast(worth.schema[name]) for name, column in ids.items()}
    at = pages.rows["click"].arg_true().to_numpy()
    clicks = pages.rows[at].select("position", **ids)
    clicks = clicks.join(worth, [*PAIR, "position"], "left", maintain_order="left")
    page, heads = owners_of(pages.starts, at), pages.rows[pages.starts[:-1]]
    asked = heads.select(ids["query"].is_in(queries.implode())).to_series().to_numpy()
    sums = (
        np.bincount(page, clicks[n].fill_null(0).to_numpy(), len(heads)) for n in ("new", "logged")
    )
    return np.column_stack([asked, *sums])
