import numpy as np
import pytest

from rankgauge.inputs.numbering import number


@pytest.mark.parametrize("low, step", [(0, 1), (-50, 1), (2**63 - 101, 1), (-(2**62), 2**56)])
@pytest.mark.parametrize("room", [4, 1024])
def test_values_are_numbered_in_order_of_appearance(low, step, room):
    values = low + step * np.random.default_rng(0).integers(100, size=300)
    seen = {}
    expected = [seen.setdefault(value, len(seen)) for value in values]
    codes, firsts = number(values, room)
    assert codes.tolist() == expected
    assert firsts.tolist() == [expected.index(code) for code in range(len(seen))]
