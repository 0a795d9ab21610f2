"""Writes an output file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rankgauge.base.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path beside ``path``, which takes its place once the block succeeds."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Give a file's name.")
    draft = target.with_name(f".{os.urandom(4).hex()}.{target.name}")
    try:
        draft.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
        yield draft
        draft.replace(target)
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write {path}: {reason}. Choose another place.") from None
    finally:
        if draft.exists():
            draft.unlink()
