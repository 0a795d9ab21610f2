from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from rankgauge.base.ragged import starts_of
from rankgauge.inputs.keys import matching, numbering


@pytest.mark.parametrize("low, step", [(0, 1), (-50, 1), (2**63 - 5001, 1), (-(2**62), 2**49)])
def test_keys_are_numbered_in_order_of_appearance(low, step):
    keys = low + step * np.random.default_rng(0).integers(5000, size=9000)
    seen = {}
    expected = [seen.setdefault(key, len(seen)) for key in keys]
    numbers, firsts = numbering.number(keys)
    assert numbers.tolist() == expected
    assert firsts.tolist() == np.unique(expected, return_index=True)[1].tolist()


@pytest.mark.parametrize("longest", [6, 48, 300])
@pytest.mark.parametrize("kind", [pl.Int64, pl.String])
def test_repeats_are_found_within_each_list_alone(longest, kind):
    draw = np.random.default_rng(longest)
    starts = starts_of(draw.integers(0, longest + 1, 60_000 // longest))
    items = draw.integers(longest * 20, size=starts[-1])
    expected = []
    for low, high in pairwise(starts):
        seen = {}
        firsts = [(row, seen.setdefault(items[row], row)) for row in range(low, high)]
        expected += [[row, first] for row, first in firsts if row != first]
    assert expected
    assert matching.repeats_within(pl.Series(items).cast(kind), starts).tolist() == expected


def test_different_items_with_one_hash_are_not_matched(monkeypatch):
    real = matching.keys
    monkeypatch.setattr(matching, "keys", lambda ids, seed: real(ids, seed) * (seed > 0))
    items, judged = pl.Series([*"abca"]), pl.Series([*"cx"])
    found = matching.match(items, np.array([0, 4]), judged, np.array([0, 2]))
    assert [each.tolist() for each in found] == [[2], [0], [[3, 0]]]


@pytest.mark.parametrize("shortest, longest, judgments", [(10, 10, 10), (0, 12, 6), (0, 3, 0)])
@pytest.mark.parametrize("step", [1, 1 << 16])  # The second gives every item the same tag.
def test_many_short_lists_are_matched_as_a_dict_would(shortest, longest, judgments, step):
    draw = np.random.default_rng(longest)
    lists = [draw.integers(40, size=n) * step for n in draw.integers(shortest, longest + 1, 1500)]
    sizes = draw.integers(min(shortest, judgments), judgments + 1, len(lists))
    truths = [draw.permutation(40)[:n] * step for n in sizes]
    starts, judged_starts = (starts_of(np.array([*map(len, each)])) for each in (lists, truths))
    hits, repeats = [], []
    for items, truth, low, judged_low in zip(lists, truths, starts, judged_starts, strict=False):
        seen, known = {}, {item: at for at, item in enumerate(truth, judged_low)}
        for row, item in enumerate(items, low):
            if seen.setdefault(item, row) != row:
                repeats.append([row, seen[item]])
            elif item in known:
                hits.append((row, known[item]))
    assert matching._worth_sifting(starts, judged_starts)
    ranked, judged = (pl.Series(np.concatenate(each)) for each in (lists, truths))
    rows, found, copies = matching.match(ranked, starts, judged, judged_starts)
    assert (list(zip(rows, found, strict=True)), copies.tolist()) == (hits, repeats)
