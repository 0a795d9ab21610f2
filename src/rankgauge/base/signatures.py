"""Shows a function's ``**options`` as typed keywords in ``inspect.signature`` and ``help()``.

Editors and type checkers read the same signatures from ``__init__.pyi``, which is generated.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import Field, fields
from functools import cache
from inspect import Parameter, cleandoc, signature
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from rankgauge.base.options import Settings, described

T = TypeVar("T")


def takes(*groups: type[Settings], skip: Collection[str] = ()) -> Callable[[T], T]:
    """Decorate a function or class that takes the options of ``groups``, less those in ``skip``.

    Only its signature and docstring change, so a call costs what it did.
    """

    def decorate(public: Any) -> Any:
        function = vars(public).get("__init__", public)
        written = signature(function)
        named = {n: p for n, p in written.parameters.items() if p.kind is not p.VAR_KEYWORD}
        sections = [cleandoc(public.__doc__ or "")]
        for group in groups:
            specs = [spec for spec in fields(group) if spec.metadata and spec.name not in skip]
            for spec in specs:
                keyword = Parameter(spec.name, Parameter.KEYWORD_ONLY, default=spec.default)
                parameter, kind = named.get(spec.name, keyword), _accepted_type(spec)
                optional = parameter.default is None and kind is not Any
                named[spec.name] = parameter.replace(annotation=kind | None if optional else kind)
            title = (group.__doc__ or "").partition("\n")[0].removesuffix(".")
            sections.append("\n".join([f"{title}:", *map(_entry, specs)]))
        function.__signature__ = written.replace(parameters=[*named.values()])
        public.__doc__ = "\n\n".join(sections)
        return public

    return decorate


@cache
def _accepted_type(spec: Field[Any]) -> Any:
    """What a caller may give, which is wider than the type that the parser leaves."""
    extras = [*spec.metadata["choices"], *spec.metadata["also"]]
    values = tuple(dict.fromkeys(extra for extra in extras if isinstance(extra, str | int)))
    kinds: list[Any] = [Literal[values]] if values else []
    is_union = get_origin(spec.type) in (Union, UnionType)
    for kind in get_args(spec.type) if is_union else [spec.type]:
        origin, parts = get_origin(kind), get_args(kind)
        if kind in (Any, object):
            return Any
        if origin is tuple:
            kinds += [str, Iterable[str]] if parts[0] is str else [Iterable[float]]
        elif origin in (dict, Mapping):
            # Type checkers match a mapping's keys exactly, so dict[int, int] needs Any.
            kinds.append(Mapping[Any, parts[1]])  # type: ignore[valid-type]
        elif kind is not NoneType and not any(type(value) is kind for value in values):
            kinds.append(kind)
    kinds += [extra for extra in extras if extra not in values]
    return Union[tuple(kinds)]  # noqa: UP007


@cache
def _entry(spec: Field[Any]) -> str:
    """An option's lines in a docstring. Flags in its help become keywords."""
    text = re.sub(r"--([a-z-]+)", lambda flag: f"``{flag[1].replace('-', '_')}``", described(spec))
    if choices := spec.metadata["choices"]:
        text = f"one of {', '.join(choices)}; {text}"
    lines = re.findall(r"\S.{0,78}(?= |$)", f"{spec.name}: {text}")
    return "    " + "\n        ".join(lines)
