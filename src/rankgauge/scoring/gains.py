"""What a grade is worth, and what a position is worth."""

import numpy as np

from rankgauge.base.display import brief
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.scoring.options import Options

_ABOVE_ZERO = np.nextafter(0, 1)
LARGEST_EXPONENT = 300


def relevant(options: Options, grades: Array) -> Array:
    """Which grades count as relevant for binary metrics."""
    return grades >= lowest_relevant(options)


def lowest_relevant(options: Options) -> np.float64:
    return _ABOVE_ZERO if options.min_grade is None else np.float64(options.min_grade)


def gains(options: Options, grades: Array) -> Array:
    """The gain of each grade, never below 0."""
    grades = np.asarray(grades, np.float64)
    if options.gain == "linear":
        return np.maximum(grades, 0)
    if options.gain == "binary":
        return relevant(options, grades).astype(np.float64)
    if isinstance(options.gain, str):
        if (highest := grades.max(initial=0)) > LARGEST_EXPONENT:
            raise InputError(
                f"A grade of {highest:g} is too large for exponential gain, which takes up to "
                f'{LARGEST_EXPONENT}. Use gain="linear", or rescale the grades.'
            )
        return np.asarray(np.exp2(np.maximum(grades, 0)) - 1)
    known, worth = np.array([*options.gain, np.inf]), np.array([*options.gain.values(), 0])
    indices = np.searchsorted(known, grades)
    mapped = known[indices] == grades
    if len(unmapped := grades[~mapped & (grades > 0)]):
        raise InputError(
            f"The gain map {brief(options.gain)} has no entry for grade {brief(unmapped[0])}. "
            "Give every grade above 0 a gain."
        )
    return np.where(mapped, worth[indices], 0.0)


def discounts(options: Options, count: int) -> Array:
    """The weights of the first ``count`` positions. Own weights are 0 past their end."""
    if not isinstance(options.discount, str):
        return np.pad(options.discount[:count], (0, max(0, count - len(options.discount))))
    ranks = np.arange(1.0, count + 1)
    if options.discount == "reciprocal":
        return 1 / ranks
    if options.discount == "jarvelin":
        return np.asarray(1 / np.maximum(1, np.log2(ranks) / np.log2(options.log_base)))
    return np.asarray(np.log2(options.log_base) / np.log2(ranks + 1))
