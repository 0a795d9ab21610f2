"""Tells Python functions apart, so that two never share cached grades."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dis import get_instructions
from functools import partial
from hashlib import sha256
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_DEEPEST = 40
_PLAIN = str, bytes, int, float, range, np.generic, PurePath


def fingerprint(function: Any) -> tuple[Any, list[str]]:
    """A function's code and the data that it can see, as JSON that is the same in any process.

    That covers defaults, closures, globals, the attributes of these that it names, the user's own
    functions that it calls, and the attributes of a callable object. Any other object, such as a
    loaded network, counts by its type. Those types are the second value.
    """
    home = getattr(getattr(function, "func", function), "__module__", None)
    seen: dict[int, tuple[int, Any]] = {}  # Holding each value keeps its id from being used again.
    opaque: list[str] = []

    def walk(value: Any, depth: int = 0, own: bool = False) -> Any:
        def inside(*parts: Any) -> list[Any]:
            return [walk(part, depth + 1) for part in parts]

        if value is None or isinstance(value, _PLAIN):
            return repr(value)
        kind = value if isinstance(value, type) else type(value)
        if id(value) in seen:
            return seen[id(value)][0]
        if not isinstance(value, tuple | frozenset | CodeType):
            seen[id(value)] = len(seen), value
        if depth > _DEEPEST:
            opaque.append(kind.__qualname__)
            return None
        match value:
            case list() | tuple():
                return inside(*value)
            case set() | frozenset():
                return sorted(inside(*value), key=repr)
            case dict():
                return inside(*value.items())
            case np.ndarray() if value.dtype != object:
                return [value.shape, sha256(value.tobytes()).hexdigest()]
            case partial():
                return [walk(value.func, depth + 1, own), *inside(value.args, value.keywords)]
            case MethodType():
                return [walk(part, depth + 1, own) for part in (value.__func__, value.__self__)]
            case CodeType():
                return inside(value.co_code, value.co_consts, value.co_names)
            case FunctionType():
                code, cells = value.__code__, {}
                for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
                    with suppress(ValueError):  # The cell is still empty.
                        cells[name] = cell.cell_contents
                followed = own or value.__module__ == home or not _is_library(value.__globals__)
                used = [*_read_by(code, value.__globals__ | cells)] if followed else []
                return inside(code, value.__defaults__, value.__kwdefaults__, cells, used)
        if own or kind.__module__ == home:
            methods = [f for f in vars(kind).values() if isinstance(f, FunctionType)]
            state = {} if kind is value else getattr(value, "__dict__", {})
            return [kind.__qualname__, getattr(value, "__name__", ""), *inside(methods, state)]
        if isinstance(value, ModuleType | BuiltinFunctionType | type):
            return value.__name__
        opaque.append(kind.__qualname__)
        return kind.__qualname__

    return walk(function, own=True), opaque


def _read_by(code: CodeType, scope: Mapping[str, Any]) -> Iterator[Any]:
    """The outer values that some code reads: ``args``, and ``args.threshold`` too."""
    value = None
    for step in get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            yield (value := scope.get(step.argval))
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            members = getattr(value, "__dict__", {})
            library = isinstance(value, ModuleType) and _is_library(members)
            yield (value := None if library else members.get(step.argval))
        elif step.opname != "EXTENDED_ARG":
            value = None
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _read_by(inner, scope)


def _is_library(module: Mapping[str, Any]) -> bool:
    """Whether a module, given as its globals, is Python's or an installed package's."""
    package, file = str(module.get("__name__")).partition(".")[0], str(module.get("__file__"))
    return package in sys.stdlib_module_names or "site-packages" in file or "dist-packages" in file
