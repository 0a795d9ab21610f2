"""Hot loops that run as plain Python on small work and compiled by Numba on large work.

A kernel cannot allocate: it fills arrays that its caller passes. It reads and writes them element
by element or through one-dimensional slices, because uncompiled it sees them as memoryviews.
Numba's cache misses edits in other files, so a kernel's helpers live in its own module.
"""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
Array = NDArray[Any]

# Elements that Python works through in about the time that loading Numba takes.
WORTH_LOADING = 5_000_000
# Once Numba is loaded, a further kernel is cheap enough to compile for this many.
WORTH_COMPILING = 20_000
# A call this small gains nothing from compiling, however often it is repeated.
TRIFLE = 5_000

# Without Numba's runtime a slice costs no reference count, and a kernel cannot allocate.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_pending_helpers: list[Callable[..., Any]] = []
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child must not inherit the lock from another thread.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a plain function that kernels call."""
    _pending_helpers.append(function)
    return function


def kernel(writes: str, cost: float = 1) -> "Callable[[Callable[P, R]], Kernel[P, R]]":
    """Mark a hot loop.

    ``writes`` names the arrays that it fills; it gets the others read-only. ``cost`` is roughly
    how many passes it makes over its largest argument.
    """
    return lambda function: Kernel(function, writes.split(), cost)


class Kernel(Generic[P, R]):
    """Runs its function uncompiled until doing so has cost as much as compiling would."""

    _numba_loaded = False

    def __init__(self, function: Callable[P, R], writes: Sequence[str], cost: float) -> None:
        code = function.__code__
        self._function, self._cost = function, cost
        self._writable = [name in writes for name in code.co_varnames[: code.co_argcount]]
        self._interpreted = 0.0
        self._compiled: Any = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        run: Callable[..., R] = self._function
        if self._compiled is None:
            largest = max(arg.size for arg in args if isinstance(arg, np.ndarray))
            work = largest * self._cost
            self._interpreted += work if work > TRIFLE else 0
            if work <= TRIFLE or self._interpreted < (
                WORTH_COMPILING if self._numba_loaded else WORTH_LOADING
            ):
                return run(*map(_for_python, args))
        return self.compiled(*args)

    def compiled(self, *args: Any) -> R:
        """Run compiled, however small the work."""
        if self._compiled is None:
            with _compiling:
                self._compiled = self._compiled or _compile(self._function)
                Kernel._numba_loaded = True
        result: R = self._compiled(*map(_for_numba, args, self._writable))
        return result


def expect_work(elements: int) -> None:
    """Let kernels compile at once for a large job of which they see only a small residue."""
    Kernel._numba_loaded |= elements >= WORTH_LOADING


def _compile(function: Callable[..., Any]) -> Any:
    import numba
    from numba.extending import register_jitable

    while _pending_helpers:
        register_jitable(forceinline=True, **_OPTIONS)(_pending_helpers.pop())
    try:
        return numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(nogil=True, **_OPTIONS)(function)


def _for_python(arg: Any) -> Any:
    if isinstance(arg, np.ndarray):
        return np.ascontiguousarray(arg).data
    return arg.item() if isinstance(arg, np.generic) else arg


def _for_numba(arg: Any, writable: bool) -> Any:
    """Inputs become contiguous and read-only, so each element type compiles once."""
    if writable or not isinstance(arg, np.ndarray):
        return arg
    view = np.ascontiguousarray(arg).view()
    view.flags.writeable = False
    return view


def thread_count(n_jobs: int) -> int:
    """``n_jobs`` as a number of threads: -1 is every core, -2 all but one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return n_jobs if n_jobs > 0 else max(1, (cores or 1) + 1 + n_jobs)


def in_threads(work: Callable[[T], R], jobs: Sequence[T], n_jobs: int = -1) -> list[R]:
    """``work`` on each job, in order. The pool lives for this call alone, which survives forks."""
    threads = min(thread_count(n_jobs), len(jobs))
    if threads < 2:
        return [work(job) for job in jobs]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(work, jobs))
    finally:
        pool.shutdown(cancel_futures=True)
