"""nDCG and DCG of one list, quick enough to call in a loop."""

from collections.abc import Sequence
from functools import lru_cache
from operator import mul
from typing import Any

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown, whole
from rankgauge.base.signatures import takes
from rankgauge.inputs.objects.one_list import checked_list
from rankgauge.scoring.definitions import LARGEST_CUTOFF
from rankgauge.scoring.gains import discounts, gains
from rankgauge.scoring.options import LARGEST_GRADE, Options

_DEFAULTS = Options()
_SHORT = 1000  # the longest list that skips the batch machinery
_LOG_DISCOUNTS = discounts(_DEFAULTS, _SHORT).tolist()


@takes(Options)
def ndcg(truth: Any, ranking: Any, k: int | None = None, **options: Any) -> float:
    """nDCG of one ranking.

    Args:
        truth: A dict from item to grade, or a set or list of relevant items.
        ranking: A list of items, best first, or a dict from item to score.
        k: The cutoff. Without it, the whole ranking counts.

    Returns:
        The ranking's DCG over the ideal's; 0.0 when the truth or the ranking is empty.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.

    >>> round(ndcg({"a": 3, "b": 2, "c": 1}, ["b", "c", "a"], k=3), 4)
    0.8675
    """
    truth, ranking = checked_list(truth, "truth", False), checked_list(ranking, "ranking", True)
    if (plain := _plain_gains(truth, ranking, k, options)) is None:
        return _as_batch("ndcg", truth, ranking, k, options)
    earned, ideal, weights = plain
    best: float = sum(map(mul, ideal, weights), 0.0)
    return min(sum(map(mul, earned, weights), 0.0) / best, 1.0) if best else 0.0


@takes(Options)
def dcg(truth: Any, ranking: Any, k: int | None = None, **options: Any) -> float:
    """DCG of one ranking.

    Args:
        truth: A dict from item to grade, or a set or list of relevant items.
        ranking: A list of items, best first, or a dict from item to score.
        k: The cutoff. Without it, the whole ranking counts.

    Returns:
        The sum of each item's gain times its position's discount.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.
    """
    truth, ranking = checked_list(truth, "truth", False), checked_list(ranking, "ranking", True)
    if (plain := _plain_gains(truth, ranking, k, options)) is None:
        return _as_batch("dcg", truth, ranking, k, options)
    return float(sum(map(mul, plain[0], plain[2])))


def checked_cutoff(k: Any) -> int | None:
    try:
        return None if k is None else min(int(whole(0)(k)), LARGEST_CUTOFF)
    except ValueError as error:
        raise InputError(f"k cannot be {k!r}: {error}, or None for no cutoff.") from None


def _plain_gains(
    truth: Any, ranking: Any, k: int | None, options: dict[str, Any]
) -> tuple[Sequence[float], Sequence[float], Sequence[float]] | None:
    """The gains of the ranking and of the ideal, and the discounts.

    ``None`` leaves the input to the batch path: ties, mixed or bad values, and most options.
    """
    if type(k) is not int or k < 0:
        k = checked_cutoff(k)
    kinds = {*map(type, truth), *map(type, ranking)}
    if not (kinds == {str} or kinds == {int}) or "" in truth or "" in ranking:
        return None
    left = truth.copy() if type(truth) is dict else dict.fromkeys(truth, 1)
    try:
        if type(ranking) is dict:
            if len(set(ranking.values())) < len(ranking) or not abs(sum(ranking.values())) >= 0:
                return None
            ranking = sorted(ranking, key=ranking.__getitem__, reverse=True)
        if not isinstance(total := sum(left.values()), int | float):
            left = {item: float(grade) for item, grade in left.items()}
        if not abs(float(total)) < LARGEST_GRADE:
            return None
    except (TypeError, ValueError, OverflowError):
        return None
    weights = _LOG_DISCOUNTS
    if options:
        if options.keys() - {"gain", "discount", "log_base"}:
            return None
        try:
            chosen, weights = _simple_options(**options)
        except TypeError:  # A map or a list cannot be a cache key.
            return None
        left = dict(zip(left, gains(chosen, np.array([*left.values()])).tolist(), strict=True))
    ideal = sorted(left.values(), reverse=True)
    if ideal and ideal[-1] < 0:
        left = {item: grade for item, grade in left.items() if grade > 0}
        ideal = ideal[: len(left)]
    # Popping an item leaves nothing for a second copy to earn.
    earned, ideal = [left.pop(item, 0) for item in ranking[:k]], ideal[:k]
    return (earned, ideal, weights) if len(earned) <= _SHORT >= len(ideal) else None


@lru_cache(maxsize=32)
def _simple_options(**options: Any) -> tuple[Options, list[float]]:
    chosen = Options.pick(options)
    return chosen, discounts(chosen, _SHORT).tolist()


@fork_safe
def _as_batch(name: str, truth: Any, ranking: Any, k: Any, options: dict[str, Any]) -> float:
    from rankgauge.inputs.sources import read_one
    from rankgauge.scoring.judgments import Judgments
    from rankgauge.scoring.pairing import Pairing
    from rankgauge.scoring.plan import Plan

    refuse_unknown(options, Options)
    chosen, k = Options.pick(options), checked_cutoff(k)
    judgments = Judgments.prepare(read_one(truth, "truth", ranked=False), chosen.combine)
    plan = Plan.of(f"{name}@{k}" if k else name, chosen).on_scale(judgments.highest)
    pairing = Pairing(judgments, read_one(ranking, "ranking", ranked=True), chosen)
    (values,) = pairing.measure([plan])[0].values.values()
    return 0.0 if k == 0 else float(np.nan_to_num(values[0]))
