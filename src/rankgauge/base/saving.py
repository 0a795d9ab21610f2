"""Writes an output file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rankgauge.base.errors import InputError


def table_format(path: str | os.PathLike[str]) -> str:
    """The extension, if a table can be written under it."""
    if (extension := Path(path).suffix.lower()) not in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise InputError(f"Cannot write {path}: end its name with .xlsx, .csv, .tsv or .parquet.")
    return extension


def is_written(path: str | os.PathLike[str]) -> bool:
    """Whether there is a file with something in it."""
    place = Path(path).expanduser()
    return place.is_file() and place.stat().st_size > 0


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now as writing there would fail later."""
    with _draft(path):
        pass


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path beside ``path``, which replaces it once the block succeeds."""
    with _draft(path) as (draft, target):
        yield draft
        draft.replace(target)


@contextmanager
def _draft(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    named = Path(path).expanduser()
    target = Path(os.path.realpath(named))
    if named.exists() and not named.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Give a file's name.")
    draft = target.with_name(f".{os.urandom(4).hex()}.{target.name}")
    try:
        draft.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
        yield draft, target
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write {path}: {reason}. Choose another path.") from None
    finally:
        if draft.exists():
            draft.unlink()
