"""Arrays that state a byte order, which Polars and torch cannot read."""

from rankgauge.base.ragged import Array


def native(array: Array) -> Array:
    """The same values in this machine's order. They are copied only from the other order."""
    if array.dtype.byteorder in "=|":
        return array
    plain = array.dtype.newbyteorder("=")
    return (array if array.dtype.isnative else array.astype(plain)).view(plain)
