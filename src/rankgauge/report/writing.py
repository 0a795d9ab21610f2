"""Writes a result's page to a file."""

import os
from collections.abc import Callable
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.results import Result
from rankgauge.base.saving import replacing
from rankgauge.clicks.bias import PositionBias
from rankgauge.clicks.counterfactual_result import Counterfactual
from rankgauge.evaluation.comparing.comparison import Comparison
from rankgauge.evaluation.result import Evaluation
from rankgauge.experiments.outcome import ABTest
from rankgauge.experiments.preference import Preference
from rankgauge.labels.pool.result import Pool
from rankgauge.report import abtest, bias, comparison, diff, evaluation, grading, tuning
from rankgauge.runs.diff import Diff
from rankgauge.runs.tuned import Tuned

_PAGES: dict[type[Result], Callable[[Any, str | None], str]] = {
    ABTest: abtest.page,
    Preference: abtest.page,
    Counterfactual: bias.page,
    PositionBias: bias.page,
    Comparison: comparison.page,
    Evaluation: evaluation.page,
    Pool: grading.page,
    Diff: diff.page,
    Tuned: tuning.page,
}


def write_report(result: Result, path: str | os.PathLike[str], command: str | None = None) -> None:
    """Write ``result`` as one HTML page that needs no network.

    Args:
        result: What ``evaluate``, ``compare``, ``diff``, ``tune``, ``abtest``, ``position_bias``
            or ``ips_dcg`` gave.
        path: The file to write. It is replaced whole or not at all.
        command: Shown on the page as the way to reproduce it.

    Raises:
        InputError: The result has no report, its input files have changed since it was made, or
            the path cannot be written.
    """
    if (page := _PAGES.get(type(result))) is None:
        kinds = ", ".join(kind.__name__ for kind in _PAGES)
        raise InputError(f"There is no report for a {type(result).__name__}. Give one of: {kinds}.")
    with replacing(path) as draft:
        draft.write_bytes(page(result, command).encode(errors="backslashreplace"))
