"""Stores nested values as one line of JSON, followed by their arrays in NumPy's format."""

import io
import json
from dataclasses import fields
from typing import Any

import numpy as np

from rankgauge.base.ragged import Array

_ARRAY, _CLASS = "\0array", "\0class"  # No name from a sample can hold a control character.


def pack(value: Any) -> bytes:
    """``value`` may hold arrays and dataclasses, besides what JSON has."""
    arrays = io.BytesIO()

    def convert(part: Any) -> Any:
        if isinstance(part, np.generic):
            return part.item()
        if isinstance(part, np.ndarray):
            np.save(arrays, part, allow_pickle=False)
            return {_ARRAY: True}
        return {_CLASS: type(part).__name__} | {f.name: getattr(part, f.name) for f in fields(part)}

    return json.dumps(value, default=convert).encode() + b"\n" + arrays.getvalue()


def unpack(blob: bytes, *classes: type) -> Any:
    """``classes`` are the dataclasses that the value may hold."""
    stream, known = io.BytesIO(blob), {each.__name__: each for each in classes}

    def restore(part: dict[str, Any]) -> Any:
        if _ARRAY in part:
            return np.load(stream, allow_pickle=False)
        return known[part.pop(_CLASS)](**part) if _CLASS in part else part

    return json.loads(stream.readline(), object_hook=restore)


def to_blob(numbers: Array) -> bytes:
    return numbers.astype("<f8", copy=False).tobytes()


def from_blob(blob: bytes, rows: int) -> Array:
    return np.frombuffer(blob, "<f8").reshape(rows, -1)
