"""Tells robots and shared ids from busy people, by their numbers of requests alone."""

import math
from collections import Counter
from statistics import NormalDist

import numpy as np

LEAST_LIMIT = 50  # So many requests are never extreme.
LEAST_MULTIPLE = 10  # Nor is this multiple of a busy user's requests.
FEW_IDS = 10  # So many ids, or 1% of all, can be extreme without moving the limit.
# So many ids above a level are extreme, where a lognormal tail expects only so many people there.
# Each is a chance of about 1 in 10,000 or, for one id alone, 1 in 1,000.
_UNLIKELY = {5: 0.4, 4: 0.2, 3: 0.08, 2: 0.014, 1: 0.001}


def busy_and_limit(ids: Counter[int]) -> tuple[int, int]:
    """A busy id's requests, and the most that anyone would make, from the ids with each count.

    A lognormal tail is extended from the busy id, at the 99th percentile. Its slope is the
    steeper of those from the median and from the 90th percentile, plus a margin for few ids.
    """
    counts, size = sorted(ids, reverse=True), ids.total()
    ranks = np.cumsum([ids[count] for count in counts])

    def point(busier: int) -> tuple[int, float]:
        """The requests and normal score of the id that so many are ahead of."""
        requests = counts[np.searchsorted(ranks, busier, side="right")]
        return requests, -NormalDist().inv_cdf((busier + 0.5) / size)

    ahead = max(size // 100, min(FEW_IDS, size // 4))
    busy, score = point(ahead)
    lower = [point(busier) for busier in (size // 2, size // 10) if busier > 2 * ahead]
    slope = max((math.log(busy / requests) / (score - own) for requests, own in lower), default=1)
    slope *= 1 + 4 / math.sqrt(size)
    for unlikely, expected in _UNLIKELY.items():
        level = busy * math.exp(slope * (-NormalDist().inv_cdf(expected / size) - score))
        limit = max(LEAST_LIMIT, LEAST_MULTIPLE * busy, math.ceil(level))
        if sum(ids[count] for count in counts if count > limit) >= unlikely:
            break
    return busy, limit
