"""Picks the evaluator, and loads the correction only where it is asked for."""

from collections.abc import Iterable, Mapping
from typing import Any

from rankgauge.engines.interface import Backend
from rankgauge.evaluation.evaluator import Evaluator
from rankgauge.evaluation.model_labelled import MODEL_TRUTH


def evaluator_for(
    truth: Any,
    runs: Mapping[str, Any],
    metrics: str | Iterable[str] | None,
    options: Mapping[str, Any],
    backend: Backend,
) -> Evaluator:
    if options.get(MODEL_TRUTH) is None:
        return Evaluator(truth, runs, metrics, options, backend)
    from rankgauge.evaluation.correcting.evaluator import CorrectedEvaluator

    return CorrectedEvaluator(truth, runs, metrics, options, backend)
