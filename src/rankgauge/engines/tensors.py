"""Sends arrays and torch tensors to the code that suits them, without importing torch."""

import sys
from typing import Any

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


def is_dense_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and isinstance(value, torch.Tensor) and value.layout == torch.strided)


def to_host(value: Any) -> Any:
    """Tensors as NumPy arrays or SciPy sparse arrays, also within a list or a dict."""
    if (torch := sys.modules.get("torch")) is None:
        return value
    if isinstance(value, dict):
        return {key: to_host(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple) and torch.Tensor in {*map(type, value)}:
        return [*map(to_host, value)]
    if not isinstance(value, torch.Tensor):
        return value
    value = value.detach().cpu()
    if value.layout == torch.strided:
        narrow = value.is_floating_point() and value.element_size() < 4
        return (value.float() if narrow else value).numpy()
    from scipy.sparse import coo_array

    cells = value.to_sparse_coo().coalesce()
    return coo_array((to_host(cells.values()), tuple(cells.indices().numpy())), shape=cells.shape)
