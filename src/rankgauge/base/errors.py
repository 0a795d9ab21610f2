"""The error that bad input raises, and wording common to its messages."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Input that cannot be used. The message names the place, the value and the way out."""


def unknown(kind: str, value: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among ``choices``, with the nearest one suggested."""
    from difflib import get_close_matches

    names = list(choices)
    nearest = get_close_matches(str(value).lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {value!r}.{hint} Choose from: {', '.join(names)}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}, which comes with the {extra!r} extra. "
            f'Run: pip install "rankgauge[{extra}]" (in a clone, pip install ".[{extra}]")'
        ) from None
