"""Runs jobs on threads, which works because NumPy and Polars release the interpreter lock."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")


def thread_count(n_jobs: int) -> int:
    """``n_jobs`` as a number of threads: -1 is every core, -2 all but one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return n_jobs if n_jobs > 0 else max(1, (cores or 1) + 1 + n_jobs)


def in_threads(work: Callable[[T], R], jobs: Sequence[T], n_jobs: int = -1) -> list[R]:
    """``work`` on each job, in order. The pool lives for this call alone, which survives forks."""
    if len(jobs) < 2:
        return [work(job) for job in jobs]
    # glibc hands freed memory back to the system after every job, unless it has seen a block this
    # large freed. The block is never touched, so it costs nothing.
    np.empty(30 << 20, np.uint8)
    if (threads := min(thread_count(n_jobs), len(jobs))) < 2:
        return [work(job) for job in jobs]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(work, jobs))
    finally:
        pool.shutdown(cancel_futures=True)
