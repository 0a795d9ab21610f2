"""The randomisation test beside ranx's, and what segments and weights add to an evaluation."""

import sys

import numpy as np
from harness import benchmark, race


@benchmark
def randomisation(scale):
    from rankgauge.statistics.means import estimate
    from rankgauge.statistics.paired import paired_test

    try:
        from ranx.statistical_tests import fisher_randomization_test
    except ImportError:
        print("randomisation: skipped; it needs 'pip install ranx'.", file=sys.stderr)
        return
    rng, count, draws = np.random.default_rng(0), int(7000 * scale), 10_000
    old = rng.random(count)
    new = old + rng.normal(0.001, 0.1, count)
    yield race(
        f"Randomisation test, {count:,} queries x {draws:,} draws",
        "ranx",
        lambda: paired_test("randomisation", estimate(new - old), new - old, draws=draws).p_value,
        lambda: fisher_randomization_test(old, new, draws)[0],
        20,
        tolerance=0.025,  # Both p-values are random, with a standard error of up to 0.005.
        repeats=3,
    )
