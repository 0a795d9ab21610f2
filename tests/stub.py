"""Generates ``rankgauge/__init__.pyi`` from the public signatures. Run it to rewrite that file."""

import inspect
import textwrap
from pathlib import Path
from types import NoneType, UnionType
from typing import ForwardRef, Literal, Union, get_args, get_origin

import rankgauge as rg

PATH = Path(rg.__file__).with_suffix(".pyi")
HEADER = """\
# Shows editors and type checkers every option. Do not edit; run: python tests/stub.py
# fmt: off
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import Any, Literal

"""


def spelled(kind):
    """An annotation as source code."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " | ".join(map(spelled, parts))
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, parts))}]"
    if origin:
        return f"{origin.__name__}[{', '.join(map(spelled, parts))}]"
    if isinstance(kind, ForwardRef):
        return kind.__forward_arg__
    return (
        str(kind)
        if isinstance(kind, str)
        else "None"
        if kind in (None, NoneType)
        else kind.__name__
    )


def definition(name, function):
    signature, parts = inspect.signature(function), []
    for each in signature.parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        kind = "" if each.annotation is each.empty else f": {spelled(each.annotation)}"
        default = "" if each.default is each.empty else f" = {each.default!r}"
        parts.append(each.name + kind + default)
    # Lines break between parameters, and within one only where it is too long for a line.
    joined = ", ".join(part.replace(" ", "\0") if len(part) < 90 else part for part in parts)
    body = textwrap.indent(textwrap.fill(joined, 92, break_on_hyphens=False), "    ")
    return f"def {name}(\n{body}\n) -> {spelled(signature.return_annotation)}: ...\n".replace(
        "\0", " "
    )


def text():
    imports, definitions = [], []
    for name in sorted(rg.__all__):
        value = getattr(rg, name)
        function, source = vars(value).get("__init__", value), f"from {value.__module__} import"
        if not hasattr(function, "__signature__"):
            imports.append(f"{source} {name} as {name}\n")
        elif function is value:
            definitions.append(definition(name, function))
        else:
            imports.append(f"{source} {name} as _{name}\n")
            method = textwrap.indent(definition("__init__", function), "    ")
            definitions.append(f"class {name}(_{name}):\n{method}")
    body = "\n".join(["".join(sorted(imports)), "__version__: str\n", *definitions])
    return HEADER + body


if __name__ == "__main__":
    PATH.write_text(text(), "utf-8", newline="\n")
