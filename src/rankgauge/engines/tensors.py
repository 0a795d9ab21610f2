"""Sends arrays and torch tensors to the code that suits them, without importing torch."""

from typing import Any

from rankgauge.engines.gpu.host import is_dense_tensor, to_host
from rankgauge.inputs.arrays.matrices import Matrices, read_matrices
from rankgauge.scoring.arrays import measure_arrays
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.plan import Plan


def measure_scores(
    y_true: Any, y_score: Any, group: Any, exclude: Any, plan: Plan, n_jobs: int = -1
) -> Measured:
    """Measure where the scores are: on their device, or here."""
    if stays_on_device(y_score, plan):
        from rankgauge.engines.gpu.reduction import measure_on_device

        return measure_on_device(y_true, y_score, group, exclude, plan)
    return measure_arrays(read_on_host(y_true, y_score, group, exclude), plan, n_jobs)


def read_on_host(y_true: Any, y_score: Any, group: Any, exclude: Any) -> Matrices:
    return read_matrices(*map(to_host, (y_true, y_score, group, exclude)))


def stays_on_device(y_score: Any, plan: Plan) -> bool:
    return is_dense_tensor(y_score) and on_device(y_score) and Needs.ITEMS not in plan.needs


def on_device(tensor: Any) -> bool:
    return bool(tensor.device.type != "cpu")
