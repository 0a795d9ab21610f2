"""Makes sure that a second look at a result's inputs sees what was measured."""

import numpy as np
import polars as pl

from rankgauge.inputs.changes import changed
from rankgauge.offline.evaluation import Evaluation


def refuse_changed(result: Evaluation) -> None:
    """Measure again whatever is not a file, since only a file shows every change by itself."""
    evaluator, run = result.evaluator, result.run
    if evaluator is None or run is None:
        return
    sources = [evaluator.truth, run]
    for source in sources:
        source.refuse_changed()
    if not (names := [source.name for source in sources if source.can_change_unseen]):
        return
    try:
        ((again,),) = evaluator.tallies([run], [evaluator.plan])
    except (ValueError, LookupError, pl.exceptions.PolarsError) as error:
        raise changed(" or ".join(names)) from error
    # A lazy frame may give its queries in another order each time.
    old, new = (tally.queries.arg_sort().to_numpy() for tally in (result.tally, again))
    if not result.tally.queries.gather(old).equals(again.queries.gather(new)) or not all(
        np.allclose(values[old], again.values[name][new], equal_nan=True)
        for name, values in result.tally.values.items()
    ):
        raise changed(" or ".join(names))
