"""Options declared once, as dataclass fields, for Python keywords, flags and TOML keys.

This module and those that declare options import nothing heavy, so ``--help`` stays instant.
"""

import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from functools import cache
from operator import call
from typing import Any, Self

from rankgauge.base.display import brief
from rankgauge.base.errors import InputError, unknown

Parser = Callable[[Any], Any]


def option(
    default: Any,
    help: str,
    parse: Parser = str,
    *,
    choices: Iterable[str] = (),
    also: Iterable[object] = (),
    flag: str | None = None,
    repeat: bool = False,
) -> Any:
    """Declare an option.

    ``parse`` takes a Python value or a flag's text, returns the checked value and raises
    ``ValueError`` with what it expected. It must accept its own output. ``also`` tells type
    checkers what ``parse`` takes besides the field's type: further types, or the exact words or
    numbers. ``flag`` replaces the flag derived from the name, and ``repeat`` lets the flag be
    given several times.
    """
    details = {"help": help, "parse": parse, "choices": tuple(choices), "flag": flag}
    return field(default=default, metadata=details | {"also": tuple(also), "repeat": repeat})


def described(spec: Field[Any]) -> str:
    """An option's help, with its default."""
    unset = spec.default is False or spec.default in (None, ())
    note = "" if unset else f" (default: {brief(spec.default)})"
    return f"{spec.metadata['help']}{note}"


@dataclass(frozen=True)
class Settings:
    """A group of options, checked on construction. ``None`` means "not given".

    The first line of a group's docstring heads its options in ``help()``.
    """

    def __post_init__(self) -> None:
        for spec in _fields(type(self)):
            value = getattr(self, spec.name)
            if value is spec.default or not spec.metadata:
                continue
            if value is None:
                object.__setattr__(self, spec.name, spec.default)
                continue
            if (choices := spec.metadata["choices"]) and value not in choices:
                raise unknown(spec.name, value, choices)
            try:
                object.__setattr__(self, spec.name, spec.metadata["parse"](value))
            except InputError:
                raise
            except (TypeError, ValueError) as error:
                raise InputError(f"{spec.name} cannot be {value!r}: {error}.") from None

    @classmethod
    def names(cls) -> Collection[str]:
        return _names(cls)

    @classmethod
    def pick(cls, options: Mapping[str, Any]) -> Self:
        """Build this group from the keywords that belong to it."""
        names = _names(cls)
        given = {
            name: value for name, value in options.items() if name in names and value is not None
        }
        picked: Self = cls(**given) if given else _defaults(cls)
        return picked

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.names()}


_fields: Callable[[type], tuple[Field[Any], ...]] = cache(fields)
_defaults: Callable[[type], Any] = cache(call)


def _declared(group: type) -> Collection[str]:
    """The names of the options. Other fields are worked out from them."""
    return dict.fromkeys(spec.name for spec in fields(group) if spec.metadata).keys()


_names: Callable[[type], Collection[str]] = cache(_declared)


def refuse_unknown(options: Iterable[str], *groups: type[Settings]) -> None:
    """Raise for a keyword that belongs to none of ``groups``."""
    for name in options:
        if any(name in group.names() for group in groups):
            continue
        if name == "k":
            raise InputError("There is no option k. A cutoff is part of the metric: 'ndcg@5'.")
        raise unknown("option", name, [known for group in groups for known in group.names()])


def read_toml(path: str) -> dict[str, Any]:
    import tomllib

    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None


def number(low: float = -math.inf, high: float = math.inf, *, strict: bool = False) -> Parser:
    """A parser of finite numbers from ``low`` to ``high``; ``strict`` leaves both ends out."""
    above, below = ("above", "below") if strict else ("at least", "at most")
    ends = [f" {word} {end:g}" for word, end in ((above, low), (below, high)) if math.isfinite(end)]

    def parse(value: Any) -> float:
        try:
            parsed = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError):
            parsed = math.nan
        inside = low < parsed < high if strict else low <= parsed <= high
        if not (inside and math.isfinite(parsed)):
            raise ValueError("give a number" + " and".join(ends))
        return parsed

    return parse


def whole(low: int = 0) -> Parser:
    """A parser of whole numbers from ``low`` up."""

    def parse(value: Any) -> int:
        try:
            if not isinstance(value, bool) and int(value) == float(value) >= low:
                return int(value)
        except (TypeError, ValueError, OverflowError):
            pass
        raise ValueError(f"give a whole number, {low} or more")

    return parse


def capped(parse: Parser, most: int, words: str = "at most") -> Parser:
    """``parse``, for numbers up to ``most``."""

    def checked(value: Any) -> Any:
        if (parsed := parse(value)) > most:
            raise ValueError(f"give {words} {most:,}")
        return parsed

    return checked


def switch(value: Any) -> bool:
    """The parser of an on/off option, whose flag takes no value."""
    if value not in (True, False):
        raise ValueError("give true or false")
    return bool(value)


def several(parse: Parser = str) -> Parser:
    """A parser of a list, which flags spell ``a,b,c``."""

    def parse_all(value: Any) -> tuple[Any, ...]:
        parts = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
        pieces = [
            p for part in parts for p in (part.split(",") if isinstance(part, str) else [part])
        ]
        return tuple(parse(piece.strip() if isinstance(piece, str) else piece) for piece in pieces)

    return parse_all


def mapping(parse_key: Parser = str, parse_value: Parser = str) -> Parser:
    """A parser of a map, which flags spell ``a=1,b=2``."""

    def parse(value: Any) -> dict[Any, Any]:
        if not isinstance(value, Mapping):
            pairs = [piece.rpartition("=") for piece in several()(value)]
            if not all(key for key, _, _ in pairs):
                raise ValueError("give a map, or pairs written name=value")
            value = {key.strip(): entry.strip() for key, _, entry in pairs}
        return {parse_key(key): parse_value(entry) for key, entry in value.items()}

    return parse


def respelled(given: Mapping[str, Any], values: Iterable[str]) -> dict[str, Any]:
    """``given`` with its keys in the letter case of ``values``, unless case tells two apart."""
    exact, uses = set(values), Counter(map(str.casefold, given))
    loose = {value.casefold(): value for value in sorted(exact) if uses[value.casefold()] == 1}
    return {key if key in exact else loose.get(key.casefold(), key): v for key, v in given.items()}


def source(value: Any) -> Any:
    """The parser of an option that holds a table or its path, which is checked when read."""
    return value
