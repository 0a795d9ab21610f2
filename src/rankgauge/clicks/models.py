"""Each click model's examination curve, and its likelihood on requests that it has not seen."""

import numpy as np
import polars as pl

from rankgauge.clicks import pbm
from rankgauge.clicks.pbm import DEEPEST, Curve, Unidentified
from rankgauge.clicks.traffic import EXPERIMENTS, Traffic

_PRIOR = 2  # examinations at the mean rate that each pair starts from, in every model alike


def examination(model: str, traffic: Traffic, depth: int | None) -> Curve:
    if model == "sdbn":
        return _cascade(traffic.counts, min(depth or DEEPEST, DEEPEST))
    if model not in traffic.tables:
        column = EXPERIMENTS[model][0]
        raise Unidentified(
            f"it has no {column} column, which the {model} model needs "
            f"(--column {column}=NAME names it)"
        )
    counts, pair = traffic.tables[model]
    if model == "random" and counts.is_empty():
        raise Unidentified("no request is flagged as shown in random order")
    return pbm.fit(counts, pair, depth)


def log_likelihood(model: str, traffic: Traffic, depth: int | None) -> float:
    """Per impression of ``traffic.sample``, from a fit to counts that leave the sample out."""
    click, last = pl.col("click"), pl.col("last")
    curve, counts, rows = examination(model, traffic, depth), traffic.counts, traffic.sample
    pairs = pbm.pair_numbers(counts, traffic.pair)
    tested = pairs[rows["cell"].to_numpy()]

    def rate(hits: str, chances: str) -> pl.Series:
        """The smoothed ratio of two counts, for the pair of each row."""
        mean = (float(counts[hits].sum()) + 1) / (float(counts[chances].sum()) + 2)
        own_hits, own_chances = (
            np.bincount(pairs, counts[n].to_numpy())[tested] for n in (hits, chances)
        )
        return pl.Series((own_hits + _PRIOR * mean) / (own_chances + _PRIOR))

    def outcome(happened: pl.Expr, chance: pl.Expr) -> pl.Expr:
        chance = chance.clip(1e-6, 1 - 1e-3)
        return pl.when(happened).then(chance).otherwise(1 - chance).log()

    if model != "sdbn":
        counts = counts.with_columns(
            examinations=counts["shown"] * curve.at(counts["position"].to_numpy())
        )
        chance = pl.lit(rate("clicks", "examinations") * curve.at(rows["position"].to_numpy()))
        return float(rows.select(outcome(click, chance).mean()).item())
    rows = rows.with_columns(
        attractiveness=rate("clicks", "examined"), satisfaction=rate("last", "clicks")
    )
    clicking, satisfaction, examined = (
        outcome(click, pl.col("attractiveness")),
        pl.col("satisfaction"),
        pl.col("examined"),
    )
    # After the last click the user either stopped, or read on and clicked nothing.
    stop = satisfaction.filter(last).sum()
    ending = (stop + (1 - stop) * clicking.filter(~examined).sum().exp()).log()
    reading = clicking.filter(examined).sum() + (1 - satisfaction).log().filter(click & ~last).sum()
    return float(rows.group_by("request_hash").agg(page=reading + ending)["page"].sum()) / len(rows)


def _cascade(counts: pl.DataFrame, depth: int) -> Curve:
    """SDBN assumes that users read down to their last click, so examination is observed."""
    counts = counts.filter(pl.col("position") <= depth)
    indices = counts["position"].to_numpy() - 1
    shown, clicks, examined = (
        np.bincount(indices, counts[name].to_numpy(), 1) for name in ("shown", "clicks", "examined")
    )
    if not shown[0] or not 0 < clicks.sum() < shown.sum():
        raise Unidentified("it needs position 1, and both clicked and unclicked impressions")
    share = np.divide(examined, shown, out=np.full(len(shown), np.nan), where=examined > 0)
    variance = np.nan_to_num((1 - share + 1 / np.maximum(shown, 1)) / np.maximum(examined, 1))
    variance[0] = 0
    # Whoever examined a position also examined those above it, so their errors are correlated.
    return Curve(share, np.minimum.outer(variance, variance))
