"""Makes a truth table from a behaviour log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import Block, Grid, brief, counted, figure
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding, Result
from rankgauge.clicks import pbm
from rankgauge.clicks.bias import ADVICE
from rankgauge.clicks.sums import Sums
from rankgauge.clicks.traffic import owner
from rankgauge.inputs.logs import Log, open_log
from rankgauge.inputs.logs.schema import usual_name
from rankgauge.inputs.options import Reading
from rankgauge.inputs.values import parse_time
from rankgauge.relevance.judge_labels import blend, read_labels
from rankgauge.relevance.judge_options import DEFAULT_GRADES, Judging
from rankgauge.relevance.judge_prior import shrink

EVERYONE = "all"  # the one query of a log that names no query, user or request
FEW_REPEATS = 0.05  # the share of rows that must show a pair again before rates are learnt
_PREVIEW = 10


@dataclass(frozen=True, repr=False)
class Grades(Result):
    """A truth table, which ``evaluate`` and ``compare`` take as it is.

    ``table`` has ``query``, ``item``, ``grade``, ``impressions`` and ``source``.
    """

    table: pl.DataFrame
    method: Mapping[str, Any]
    findings: Sequence[Finding]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, column: str) -> pl.Series:
        return self.table[column]

    def content(self) -> dict[str, Any]:
        return {"queries": self.table["query"].n_unique(), "judgments": self.table.to_dicts()}

    def summary(self) -> str:
        queries = counted(self.table["query"].n_unique(), "query")
        positive = (self.table["grade"] > 0).sum()
        return f"{counted(len(self), 'judgment')} for {queries}; {positive:,} above grade 0"

    def blocks(self) -> list[Block]:
        rows = [
            [str(query), str(item), figure(grade), f"{shown:,}", source]
            for query, item, grade, shown, source in self.table.head(_PREVIEW).iter_rows()
        ]
        more = f". The first {_PREVIEW}:" if len(self) > _PREVIEW else ":"
        return [Grid(self.table.columns, rows, self.summary() + more)]


@fork_safe
def judge(
    log: Any, grades: Mapping[str, float] | None = None, *, labels: Any = None, **options: Any
) -> Grades:
    """Grade each query's items by what users did with them.

    Within a request the strongest action counts. A grade is the sum of those over the sum of
    the chances that the item was examined, shrunk towards the mean of items at about its position
    and capped at the top grade. ``labels`` is a truth table whose grades win, or act as a prior
    with ``label_weight``.
    """
    refuse_unknown(options, Judging, Reading)
    settings, reading = Judging.pick(options | {"grades": grades}), Reading.pick(options)
    worth = dict(settings.grades or DEFAULT_GRADES)
    worth |= {f"dwell>={brief(least)}": grade for least, grade in (settings.dwell or {}).items()}
    floor = max([worth.pop(n) for n in list(worth) if usual_name(n) == "impression"], default=0.0)
    if labels is None and settings.label_weight:
        raise InputError("label_weight needs labels. Give them with --labels FILE.")
    known, notes = (None, []) if labels is None else read_labels(labels, reading, settings.combine)
    opened = open_log(log, reading, actions=worth)
    lifts = {name: max(worth.get(name, 0) - floor, 0) for name in opened.actions}

    per = _unit(opened, settings, notes)
    cells, window = _count(opened, per, lifts, settings, notes)
    pairs, how = _pool(opened, cells, per, max(lifts.values()), settings, notes)
    enough = pairs.filter(pl.col("impressions") >= settings.min_impressions)
    if rare := len(pairs) - len(enough):
        message = f"Left out for fewer than {settings.min_impressions:,} impressions: "
        if enough.is_empty():
            raise InputError(f"{opened.name}: {message}every item. Lower min_impressions.")
        notes.append(Finding("few_impressions", f"{message}{counted(rare, 'judgment')}."))
    table = enough.with_columns(pl.col("grade") + floor, source=pl.lit("behaviour"))
    if known is not None:
        table = blend(table, known, settings, notes)

    used = {name: worth[name] for name in opened.actions if name in worth}
    method = {"grades": used | ({"impression": floor} if floor else {}), "per": per, **how}
    method |= {"min_impressions": settings.min_impressions, "half_life": settings.half_life}
    if known is not None:
        method |= {"labels": "prior" if settings.label_weight else "win"}
        method |= {"label_weight": settings.label_weight, "rescale": settings.rescale}
    grade = pl.col("grade").round_sig_figs(12)  # The last digits vary with the order of summing.
    table = table.select("query", "item", grade, "impressions", "source")
    table = table.sort("query", pl.col("grade").neg(), "item")
    return Grades(table, method | window, [*opened.findings, *notes])


def _unit(log: Log, settings: Judging, notes: list[Finding]) -> str:
    """The column whose values become the truth's queries."""
    per = owner(log, settings.per)
    if per == "item":
        per = "request" if "request" in log.columns else EVERYONE
    if settings.per is None and per != "query":
        unit = f"each {per} is one" if per != EVERYONE else f"all traffic is the query {per!r}"
        notes.append(Finding("no_query_column", f"The log has no query column, so {unit}."))
    return per


def _count(
    log: Log, per: str, lifts: Mapping[str, float], settings: Judging, notes: list[Finding]
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Sums by query, item and position, and the dates that bound them."""
    since, until = _moment(settings.since, "since"), _moment(settings.until, "until")
    timed = bool(since or until or settings.half_life)
    if timed and "time" not in log.columns:
        raise InputError(
            f"{log.name} has no time column, which since, until and half_life need. "
            "Name it with --column time=NAME."
        )
    time, weight, now = pl.col("time"), pl.lit(1.0, pl.Float64), until
    if settings.half_life:
        now = until or log.latest()
        weight = 0.5 ** ((now - time).dt.total_microseconds() / (86_400e6 * settings.half_life))
    inside = [*([time >= since] if since else []), *([time <= until] if until else [])]
    lift = pl.max_horizontal(pl.col(name).cast(pl.Float64) * grade for name, grade in lifts.items())

    placed = "position" in log.columns and settings.debias and per != "request"
    sums, outside = Sums(["query", "item", *["position"] * placed]), 0
    acted, gain = pl.any_horizontal(*lifts), lift * weight
    wanted = {
        "shown": pl.len(),
        "clicks": acted.sum(),
        "gain": gain.sum(),
        "squares": (gain * gain).sum(),
        "largest": gain.max(),
        "requests": (weight * pl.col("#opens")).sum(),
    }
    if settings.half_life:
        wanted |= {"weight": weight.sum(), "acted": (weight * acted).sum()}
    for pages in log.parts([*[per] * (per != EVERYONE), *lifts, *["time"] * timed]):
        opens = np.zeros(len(pages.rows), np.bool_)
        opens[pages.starts[:-1]] = True
        query = pl.lit(EVERYONE) if per == EVERYONE else pl.col(per)
        rows = pages.rows.with_columns(pl.Series("#opens", opens), query=query)
        rows = rows.filter(*inside) if inside else rows
        outside += len(pages.rows) - len(rows)
        sums.add(rows, **wanted)
    cells = sums.total()
    if not settings.half_life:
        cells = cells.with_columns(weight="shown", acted="clicks")
    if not cells["item"].count():
        raise InputError(f"{log.name} has no traffic between since and until. Widen the window.")
    if outside:
        message = f"Left out as outside the date window: {counted(outside, 'row')}."
        notes.append(Finding("outside_window", message))
    return cells, {"since": since, "until": now}


def _moment(value: Any, name: str) -> datetime | None:
    """A bound of the window. As ``until``, a date alone takes in its whole day."""
    if value is None:
        return None
    try:
        moment = parse_time(value)
    except ValueError:
        raise InputError(f"{name} cannot be {value!r}: give a date such as 2025-03-31.") from None
    day = type(value) is date or (isinstance(value, str) and ":" not in value)
    whole = name == "until" and day and moment.time() == datetime.min.time()
    return moment + timedelta(days=1, microseconds=-1) if whole else moment


def _pool(
    log: Log, cells: pl.DataFrame, per: str, top: float, settings: Judging, notes: list[Finding]
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Each pair's grade, impressions and examinations, and how they were pooled."""
    cells = cells.with_columns(pl.sum("requests").over("query")).drop_nulls("item")
    pair = pbm.pair_numbers(cells, ["query", "item"])
    # A log of actions alone does not say how often an item was shown.
    actions_only = cells["clicks"].sum() == cells["shown"].sum()
    events = log.layout.events.values()
    unshown = actions_only or (bool(events) and "impression" not in events)
    strongest = per == "request" or (unshown and per == "user")
    repeats = 1 - (pair[-1] + 1) / float(cells["shown"].sum())
    once = repeats < FEW_REPEATS and settings.smoothing is None and not settings.propensity
    if not cells["clicks"].sum():
        notes.append(Finding("no_actions", "No row has a graded action, so all grades are equal."))
    if once and per != "request":
        message = "Items are seldom or never shown twice, so grades are as mapped, not rates."
        notes.append(Finding("no_repeats", message))
    elif unshown and per == "user":
        message = "Impressions are unknown, so an item's grade is its strongest action."
        notes.append(Finding("actions_only", message))
    elif actions_only and per != "request":
        message = "Impressions are unknown, so an item's grade is its mean over a query's requests."
        notes.append(Finding("actions_only", message))

    rated = not (strongest or once)
    curve = _curve(cells, per, rated, settings, notes) if settings.debias else None
    # Without a curve, a prior by position would only repeat the bias.
    depth = np.ones(len(cells), int) if curve is None else cells["position"].to_numpy()
    chance = 1.0 if curve is None else curve.at(depth)
    shown, looks = pl.col("shown"), pl.col("weight") * chance
    pairs = (
        cells.with_columns(looks=looks, depth=shown * depth, pair=pair)
        .group_by("pair", maintain_order=True)
        .agg(
            pl.first("query", "item"),
            pl.sum("gain", "squares", "acted"),
            pl.max("largest"),
            looks=pl.first("requests") if actions_only and rated else pl.sum("looks"),
            depth=pl.sum("depth") / shown.sum(),
            impressions=shown.sum().cast(pl.Int64),
        )
    )
    if rated:
        grade = pl.Series(shrink(pairs, settings.smoothing)).clip(0, top)
    else:
        grade = pairs["largest"] if strongest else pairs["gain"] / pairs["impressions"]
    smoothing = "learnt" if settings.smoothing is None else settings.smoothing
    how = {
        "pooling": "strongest" if strongest else "mean",
        "smoothing": smoothing if rated else None,
        "position_bias": "none" if curve is None else "given" if settings.propensity else "pbm",
        "propensity": None if curve is None else curve.propensity.round(4).tolist(),
    }
    return pairs.with_columns(grade=grade), how


def _curve(
    cells: pl.DataFrame, per: str, rated: bool, settings: Judging, notes: list[Finding]
) -> pbm.Curve | None:
    """The examination curve to correct with; without one, a finding says why."""
    advice = ""
    if per == "request":
        reason = "each request is judged alone"
    elif "position" not in cells.columns:
        reason = "the log has no position column"
    elif cells["clicks"].sum() == cells["shown"].sum():
        reason = "the log has no impressions without an action"
    elif not rated:
        reason = "they are not rates"
    elif settings.propensity:
        return pbm.Curve.given(settings.propensity)
    else:
        advice = f" {ADVICE}"
        try:
            curve = pbm.fit(cells, ["query", "item"])
            if curve.is_precise(cells):
                return curve
            reason = "too few clicked items move to estimate the bias"
        except pbm.Unidentified as error:
            reason = str(error).partition(" (--")[0]
    message = f"Grades are not corrected for position: {reason}."
    notes.append(Finding("not_debiased", message + advice))
    return None
