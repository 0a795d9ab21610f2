"""Makes sure that a second look at a result's inputs sees what was measured."""

import numpy as np
import polars as pl

from rankgauge.evaluation.result import Evaluation
from rankgauge.evaluation.tally import Tally
from rankgauge.inputs.tables.changes import changed


def refuse_changed(*results: Evaluation) -> None:
    """Measure again whatever is not a file, since only a file shows every change by itself.

    The ``results`` are of runs that were evaluated together.
    """
    runs = [result.run for result in results if result.run]
    if (evaluator := results[0].evaluator) is None:
        return
    sources = [evaluator.truth, *runs]
    for source in sources:
        source.refuse_changed()
    if not (names := [source.name for source in sources if source.can_change_unseen]):
        return
    try:
        (tallies,) = evaluator.tallies(runs, [evaluator.plan])
    except (ValueError, LookupError, pl.exceptions.PolarsError) as error:
        raise changed(" or ".join(names)) from error
    if not all(map(_same, (result.tally for result in results), tallies)):
        raise changed(" or ".join(names))


def _same(before: Tally, after: Tally) -> bool:
    """Whether each query has the same values. A lazy frame may give them in another order."""
    old, new = (tally.queries.arg_sort().to_numpy() for tally in (before, after))
    return before.queries.gather(old).equals(after.queries.gather(new)) and all(
        np.allclose(values[old], after.values[name][new], equal_nan=True)
        for name, values in before.values.items()
    )
