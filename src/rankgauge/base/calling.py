"""Makes many slow calls, a few at a time, and delivers each outcome as it finishes."""

import math
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import TypeVar

from rankgauge.base.display import printable
from rankgauge.base.options import Settings, capped, number, option, whole

T = TypeVar("T")
R = TypeVar("R")

GLANCE = 0.1  # seconds of one wait; once Polars is loaded, Ctrl-C does not break an endless one
GIVE_UP = 10  # failures in a row, after which no further job is started


@dataclass(frozen=True)
class Requesting(Settings):
    """Options for requests to a server."""

    concurrency: int = option(10, "requests under way at once", capped(whole(1), 256))
    rate: float | None = option(None, "the most requests to start each second", number(0.001))
    timeout: float = option(30.0, "seconds for one whole request", number(0, 1e6, strict=True))
    retries: int = option(2, "further tries after a time-out or a busy server", capped(whole(), 20))


class Failure(Exception):
    """One call that gave no usable answer. ``status`` is its HTTP status, if it has one."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class NotTried(Failure):
    """The outcome of a job that was never started, as ``GIVE_UP`` in a row had failed."""


class Pace:
    """Spaces out the starts of calls, at ``rate`` a second over all threads."""

    def __init__(self, rate: float | None) -> None:
        self._gap, self._next, self._lock = 1 / rate if rate else 0.0, 0.0, threading.Lock()

    def delay(self) -> float:
        """Take the next turn, and give the seconds until it."""
        with self._lock:
            turn = max(self._next, now := time.monotonic())
            self._next = turn + self._gap
        return turn - now

    def hold(self, seconds: float) -> None:
        """Give no turn for this long."""
        with self._lock:
            self._next = max(self._next, time.monotonic() + seconds)


def each(
    work: Callable[[T], R], jobs: Sequence[T], concurrency: int, title: str
) -> Generator[tuple[T, R | Failure], None, None]:
    """Every job with its result, or the ``Failure`` that it raised, in the order they finish.

    Any other error stops the rest and is raised. One job at a time runs on the calling thread.
    """
    waiting, lock, stopped, failed = iter(jobs), threading.Lock(), False, 0

    def outcomes() -> Iterator[tuple[T, R | Failure]]:
        nonlocal failed
        while not stopped:
            with lock:
                if failed >= GIVE_UP or not (taken := [*islice(waiting, 1)]):
                    return
            outcome: R | Failure
            try:
                outcome, failed = work(taken[0]), 0
            except Failure as failure:
                outcome = failure
                with lock:
                    failed += 1
            yield taken[0], outcome

    threads = min(concurrency, len(jobs))
    try:
        with _progress(title, len(jobs)) as advance:
            for finished in outcomes() if threads < 2 else _merged(outcomes, threads):
                yield finished
                advance()
    finally:
        stopped = True
    yield from ((job, NotTried(f"not tried, after {GIVE_UP} failures in a row")) for job in waiting)


def waited(get: Callable[..., T], seconds: float = math.inf) -> T:
    """What a queue or a future gives within ``seconds``, or else ``TimeoutError``."""
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        with suppress(Empty, TimeoutError):
            return get(timeout=min(left, GLANCE))
    raise TimeoutError


def _merged(produce: Callable[[], Iterator[T]], count: int) -> Iterator[T]:
    """What ``count`` threads produce. They are daemons, so that Ctrl-C waits for none of them."""
    queue: SimpleQueue[tuple[T] | BaseException | None] = SimpleQueue()

    def drain() -> None:
        try:
            for value in produce():
                queue.put((value,))
            queue.put(None)
        except BaseException as error:
            queue.put(error)

    for _ in range(count):
        threading.Thread(target=drain, daemon=True).start()
    for _ in range(count):
        for entry in iter(partial(waited, queue.get), None):
            if isinstance(entry, BaseException):
                raise entry
            yield from entry or ()


@contextmanager
def _progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """A bar on standard error, if that is a terminal. It leaves no trace."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(printable(title), total=total)
        yield lambda: bar.advance(task)
