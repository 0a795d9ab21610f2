"""Seeded sign flips and bootstrap draws, in memory that grows with values plus draws.

Values are sorted first, so their order does not change the answer.
"""

import numpy as np

from rankgauge.base.ragged import Array, starts_of
from rankgauge.base.threads import in_threads

_BLOCK, _SPAN = 1 << 17, 1 << 13  # values drawn at a time, and drawn from
# Differences this close, as a share of their size, are equal. A difference inherits the rounding
# errors of two values that may be far larger than it: 0.8 - 0.7 is not 0.3 - 0.2.
SAME_DIFFERENCE = 1e-9


def flipped_p_value(terms: Array, draws: int, seed: int) -> float:
    """The share of sign patterns whose sum lies as far from 0 as that of ``terms``.

    It is exact when there are no more patterns than ``draws``.
    """
    terms = np.sort(terms[terms != 0])
    observed = abs(terms.sum()) - SAME_DIFFERENCE * np.abs(terms).sum()
    if len(terms) < draws.bit_length():
        return float(np.mean(np.abs(_signed_sums(terms[None])) >= observed))
    # One random byte picks the signs of eight terms, from a table of their 256 sums.
    octets = np.pad(terms, (0, -len(terms) % 8)).reshape(-1, 8)
    random, sums = np.random.PCG64(seed), np.zeros(draws)
    for start in range(0, len(octets), 256):
        for table in _signed_sums(octets[start : start + 256]):
            picks = random.random_raw(-(-draws // 8)).astype("<u8", copy=False).view(np.uint8)
            sums += table.take(picks[:draws], mode="wrap")
    return (int(np.count_nonzero(np.abs(sums) >= observed)) + 1) / (draws + 1)


def _signed_sums(rows: Array) -> Array:
    """For each row, its sum under every pattern of signs."""
    sums = np.zeros((len(rows), 1))
    for column in rows.T:
        sums = np.hstack([sums + column[:, None], sums - column[:, None]])
    return sums


def resampled_t(
    values: Array, weights: Array | None, draws: int, seed: int, n_jobs: int = -1
) -> Array:
    """How many standard errors from 0 the mean lies, in each of ``draws`` bootstrap samples.

    A value keeps its weight. A sample without spread lies infinitely far out.
    """
    count, plain = len(values), weights is None
    weights = np.ones(count) if weights is None else weights / weights.max()
    order = np.lexsort((weights, values))
    w, wx = weights[order], (weights * values)[order]
    moments = np.stack([wx, wx * wx] if plain else [wx, wx * wx, w, w * w, w * wx])
    spans = np.array_split(moments, -(-count // _SPAN), axis=1)
    sizes = np.array([span.shape[1] for span in spans])
    step = _BLOCK // int(sizes[0])

    def block(start: int) -> Array:
        """Each sample first splits its picks among spans, which then stay in the cache."""
        random, rows = np.random.default_rng([seed, start]), min(step, draws - start)
        sums, counts = (
            np.zeros((len(moments), rows)),
            random.multinomial(count, sizes / count, rows),
        )
        for span, span_counts in zip(spans, counts.T, strict=True):
            starts = starts_of(span_counts)
            picks = random.integers(span.shape[1], size=starts[-1])
            for moment, own in zip(span, sums, strict=True):
                own += np.add.reduceat(moment.take(picks, mode="wrap"), starts[:-1])
        return sums

    total, wwxx, *rest = np.hstack(in_threads(block, range(0, draws, step), n_jobs))
    weight, ww, wwx = (count, count, total) if plain else rest
    mean = total / weight
    spread = wwxx - 2 * mean * wwx + mean * mean * ww
    squares = np.full(draws, np.inf)
    np.divide(total**2 * (1 - ww / weight**2), spread, out=squares, where=spread > 1e-12 * wwxx)
    return np.asarray(np.sqrt(np.abs(squares)))
