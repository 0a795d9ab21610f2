"""Brings torch tensors to the host, without importing torch."""

import sys
from typing import Any


def is_dense_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and isinstance(value, torch.Tensor) and value.layout == torch.strided)


def has_float64(device: Any) -> bool:
    """Apple's MPS refuses any tensor of that type."""
    return bool(device.type != "mps")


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
