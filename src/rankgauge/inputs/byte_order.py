"""Arrays that state a byte order, which Polars, Numba and torch cannot all read."""

from rankgauge.base.kernels import Array


def native(array: Array) -> Array:
    """The same values in this machine's order. They are copied only from the other order."""
    if array.dtype.byteorder in "=|":
        return array
    plain = array.dtype.newbyteorder("=")
    return (array if array.dtype.isnative else array.astype(plain)).view(plain)
