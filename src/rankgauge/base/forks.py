"""Keeps calls working after ``fork``.

Polars' threads do not survive a fork, and a child that uses them waits for ever. So a child whose
parent had loaded Polars passes each call to a fresh Python process, which lasts as long as it does.
"""

import copyreg
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import IO, Any, ParamSpec, TypeVar

from rankgauge.base.errors import InputError, import_extra

P = ParamSpec("P")
R = TypeVar("R")

_START = "import sys; sys.path[:] = sys.argv[1:]; from rankgauge.base.forks import serve; serve()"


class _Worker:
    """The fresh process that works for a forked child. The child's first call starts it."""

    current: "_Worker | None" = None  # None outside a forked child

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None

    def call(self, function: Callable[..., R], args: Any, kwargs: Any) -> R:
        import pickle
        import subprocess

        try:
            request = _pickled((os.getcwd(), function, args, kwargs))
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise InputError(
                f"In a forked process the inputs must be picklable ({error}). Give paths, dicts "
                'or frames, or start processes with multiprocessing\'s "spawn" method.'
            ) from None
        with self._lock:
            command, pipe = [sys.executable, "-c", _START, *sys.path], subprocess.PIPE
            process: Any = self._process
            process = process or subprocess.Popen(command, stdin=pipe, stdout=pipe)
            self._process = None  # If interrupted, the next call must not read this one's answer.
            _send(process.stdin, request)
            error_raised, result = pickle.load(process.stdout)
            self._process = process
        if error_raised:
            raise result
        returned: R = result
        return returned


def forked() -> bool:
    """Whether this is a forked child, in which Polars must not be used."""
    return _Worker.current is not None


def fork_safe(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a module-level function that uses Polars, so that a forked child can call it."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        if _Worker.current is None:
            return function(*args, **kwargs)
        return _Worker.current.call(guarded, args, kwargs)

    return guarded


def serve() -> None:
    """Answer calls until the process that asks has gone."""
    import pickle

    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    with suppress(KeyboardInterrupt, BrokenPipeError):
        while size := int.from_bytes(sys.stdin.buffer.read(8)):
            try:
                folder, function, args, kwargs = pickle.loads(sys.stdin.buffer.read(size))
                os.chdir(folder)
                answer = pickle.dumps((False, function(*args, **kwargs)))
            except Exception as error:
                answer = pickle.dumps((True, error))
            answers.write(answer)
            answers.flush()


def _pickled(value: Any) -> bytes:
    """Frames travel as Arrow chunks, because Polars would use its threads to pickle them."""
    import io
    import pickle

    import polars as pl

    def as_arrow(frame: pl.DataFrame) -> Any:
        pa = import_extra("pyarrow", "arrow")
        columns = {c.name: pa.chunked_array([p.to_arrow() for p in c.get_chunks()]) for c in frame}
        return pl.DataFrame, (pa.table(columns),)

    pickler = pickle.Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, pl.DataFrame: as_arrow}
    pickler.dump(value)
    return buffer.getvalue()


def _send(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(8))
    stream.write(message)
    stream.flush()


def _after_fork() -> None:
    _Worker.current = _Worker() if "polars" in sys.modules else None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
