"""A prediction-powered mean: people's values on a random sample, and a model's on everything.

It is the regression estimator of survey sampling. People's mean moves by a slope times the gap
between the model's mean on everything and on the sample, so it holds however wrong the model is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.statistics.means import Estimate, estimate, pool, t_quantile
from rankgauge.statistics.paired import ROUNDING

FEWEST = 10  # A smaller sample gives no interval.
_FEWEST_EFFECTIVE = 5  # Nor does one that unequal weights leave worth less than this.
_UNSEEN = 3  # large errors that a sample of ties may have missed, as in the rule of three


@dataclass(frozen=True)
class Corrected(Estimate):
    """The estimate, beside each side's own and the model's ``bias``.

    ``worth`` is how many more values from people would have narrowed it as much as the model did.
    ``model_on_sample`` is the model's mean on people's rows.
    """

    people: Estimate
    model: Estimate
    bias: Estimate
    worth: float
    model_on_sample: float

    @property
    def too_few(self) -> bool:
        """Whether the sample is too small for an interval."""
        return not self.degrees and self.people.count < self.count


def corrected(
    people: Array,
    model: Array,
    sampled: Array,
    weights: Array | None = None,
    trusted: bool = False,
    limits: tuple[float, float] = (-math.inf, math.inf),
) -> Corrected:
    """The mean that people would give on all rows, within ``limits``. They saw the ``sampled``.

    A side's value is NaN where the row does not count for it. If every value is 0, so is the
    error only where the model is ``trusted`` to have seen any other. The error is that of a mean
    over all rows like these, and so is ample for these rows alone.
    """
    weights = np.ones(len(model)) if weights is None else weights
    used = (sampled | ~np.isnan(model)) & (weights > 0)
    x, w, sampled = model[used], weights[used], sampled[used]
    y = people[used][sampled]
    own, other = estimate(y, w[sampled]), estimate(x, w)
    count = own.count + int(np.count_nonzero(~sampled))
    seen = estimate(x[sampled], w[sampled]).mean
    if len(y) == len(x):
        bias = replace(estimate(x - y, w), mean=other.mean - own.mean)
        return Corrected(own.mean, own.error, count, own.degrees, own, other, bias, 0.0, seen)
    u, v = _influence(x, w, other.mean), _influence(y, w[sampled], own.mean)
    # Heavy rows that the sample missed count against it too.
    effective = min(own.degrees + 1, own.count * (other.degrees + 1) / (other.count or 1))
    if len(y) < FEWEST or effective < _FEWEST_EFFECTIVE:
        mean = _within(own.mean - u[sampled].mean(), limits, x, y) if own.count else math.nan
        bias = Estimate(other.mean - mean, math.nan, own.count, 0)
        return Corrected(mean, math.nan, count, 0, own, other, bias, math.nan, seen)
    slope, left_out = _regress(v, u[sampled], float(u.var()))
    mean, n = _within(own.mean - slope * u[sampled].mean(), limits, x, y), len(y)
    # A sample can agree by luck and show no sign of a rare, large error, above all if values tie.
    typical, largest = np.maximum(known := _steps(x), _steps(y)).tolist()
    if not any(known) and (not trusted or largest or own.mean or other.mean):
        largest = max(largest, 1.0, abs(own.mean))  # The model tells nothing of an error's size.
    least = typical**2 / (effective * own.count)
    unseen = _UNSEEN * (largest * _tied_share(y, x[sampled])) ** 2 / (effective * own.count)
    uneven = (own.degrees + 1) / effective * ((1 - 1 / own.count) / (1 - 1 / effective)) ** 2

    def guarded(variance: float) -> float:
        return float(max(variance * uneven + unseen, least))

    residual = (1 - n / len(x)) * guarded(float(left_out.var()) * (n - 1))
    noise = (v - slope * u[sampled]).var(ddof=2) / len(x)
    variance = residual + noise + (slope * other.error) ** 2
    # The error rests on squared weights, of which fewer still count (Satterthwaite).
    squares = estimate(y, np.square(w[sampled] / w.max())).degrees + 1
    degrees = max(min(effective, squares), _FEWEST_EFFECTIVE) - 2
    bias_error = math.sqrt(residual + noise + ((1 - slope) * other.error) ** 2)
    bias = Estimate(other.mean - mean, bias_error, own.count, degrees)
    gain = guarded(own.error**2) / variance if variance else 1.0
    worth = min(max(own.count * (gain - 1), 0.0), count - own.count)
    return Corrected(mean, math.sqrt(variance), count, degrees, own, other, bias, worth, seen)


def pool_corrected(parts: Sequence[Corrected], shares: Sequence[float]) -> Corrected:
    """The mean of independent estimates under fixed shares."""
    whole = pool(parts, shares)
    people = pool([part.people for part in parts], shares)
    model = pool([part.model for part in parts], shares)
    bias = replace(pool([part.bias for part in parts], shares), mean=model.mean - whole.mean)
    worth = sum(part.worth for part, share in zip(parts, shares, strict=True) if share)
    seen = pool([replace(part.people, mean=part.model_on_sample) for part in parts], shares).mean
    own = whole.mean, whole.error, whole.count, whole.degrees
    return Corrected(*own, people, model, bias, worth, seen)


def stands_out(values: Array, sampled: Array, level: float) -> bool:
    """Whether the sample's values differ from the rest's as only ``level`` of random ones do.

    The larger of the two spreads counts, so that one rare value in the sample proves nothing.
    """
    inside, outside = estimate(values[sampled]), estimate(values[~sampled])
    if min(inside.count, outside.count) < 2:
        return False
    spread = max(side.error * math.sqrt(side.count) for side in (inside, outside))
    error = spread * math.sqrt(1 / inside.count + 1 / outside.count)
    limit = t_quantile(1 - level / 2, inside.degrees + outside.degrees)
    return abs(inside.mean - outside.mean) > limit * error + ROUNDING


def _influence(values: Array, weights: Array, mean: float) -> Array:
    """Each row's pull on a weighted mean. One that does not count has none, and is still a row."""
    own = np.where(np.isnan(values), 0.0, weights / weights.max(initial=1e-300))
    return np.asarray(np.nan_to_num(own * (values - mean)) * (len(own) / (own.sum() or 1)))


def _regress(v: Array, u: Array, spread: float) -> tuple[float, Array]:
    """The slope of ``v`` on ``u``, and the fit at ``u = 0`` with each row left out in turn.

    One imagined row, with ``u``'s ``spread`` over all rows, keeps the slope from resting on a
    sample in which ``u`` barely varies. A slope below 0 is taken for noise.
    """
    spread = spread if spread > ROUNDING**2 else math.inf

    def slope(products: Array, squares: Array) -> Array:
        return np.asarray(products.clip(0) / (squares + spread))

    n, du, dv = len(v), u - u.mean(), v - v.mean()
    products, squares = (du * dv).sum(), (du * du).sum()
    slopes = slope(products - du * dv * n / (n - 1), squares - du * du * n / (n - 1))
    return float(slope(products, squares)), -dv / (n - 1) - slopes * (u.mean() - du / (n - 1))


def _steps(values: Array) -> tuple[float, float]:
    """The distance from the median that makes up most of the spread, and the largest."""
    if not len(known := values[~np.isnan(values)]):
        return 0.0, 0.0
    squares = np.square(known - np.quantile(known, 0.5, method="lower"))
    if squares.max() <= ROUNDING**2:
        return 0.0, 0.0
    return math.sqrt(np.square(squares).sum() / squares.sum()), math.sqrt(squares.max())


def _tied_share(people: Array, model: Array) -> float:
    """The share of the sample that has people's commonest value, or their commonest error."""
    known = ~np.isnan(people)
    commonest = max(
        np.unique(values[known].round(9), return_counts=True, equal_nan=False)[1].max()
        for values in (people, people - model)
    )
    return (int(commonest) - 1) / (int(known.sum()) - 1)


def _within(mean: float, limits: tuple[float, float], *sides: Array) -> float:
    """A mean cannot lie beyond every value."""
    values = np.concatenate(sides)
    return float(np.clip(np.clip(mean, np.nanmin(values), np.nanmax(values)), *limits))
