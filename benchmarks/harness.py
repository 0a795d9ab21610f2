"""Times rankgauge beside a rival on the same data, and checks that their values agree."""

import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# Topic modules register here; ``python benchmarks/run.py [NAME]...`` runs them.
BENCHMARKS: dict[str, Callable] = {}


def benchmark(function):
    """Register a function that takes a size factor and yields ``Row``s."""
    BENCHMARKS[function.__name__] = function
    return function


@dataclass
class Row:
    work: str
    rival: str
    ours: float
    theirs: float
    target: float | None  # the least acceptable theirs / ours
    note: str = ""

    def __str__(self):
        ratio = self.theirs / self.ours
        verdict = "" if self.target is None else "met" if ratio >= self.target else "MISSED"
        target = "" if self.target is None else f"{round(self.target, 3):g}x"
        cells = [self.work, self.rival, seconds(self.theirs), seconds(self.ours), f"{ratio:.2f}x"]
        return "| " + " | ".join([*cells, target, f"{verdict} {self.note}".strip()]) + " |"


def seconds(value):
    unit, scale = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{value * scale:.3g}'):,g} {unit}"


def best_time(call, repeats=5):
    """The value of ``call`` and its best time, after one call to warm up."""
    value, times = call(), []
    for _ in range(repeats):
        gc.collect()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return value, min(times)


def race(work, rival, ours, theirs, target, *, tolerance=1e-9, repeats=5):
    """Time two calls that must return the same number, or array of numbers."""
    our_value, our_time = best_time(ours, repeats)
    their_value, their_time = best_time(theirs, repeats)
    np.testing.assert_allclose(our_value, their_value, rtol=0, atol=tolerance, err_msg=work)
    return Row(work, rival, our_time, their_time, target)


def script(name):
    """The path of a command installed beside this Python."""
    return str(Path(sys.executable).with_name(name))


def process(*argv, **environment):
    """Run a whole process; gives its output, time and peak memory (POSIX only)."""
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")} | environment
    with tempfile.TemporaryFile("w+") as out:
        # vfork would report this process's peak as the child's; a small relay starts it afresh.
        relay = [sys.executable, "-S", "-c", _RELAY, *map(str, argv)]
        done = subprocess.run(relay, stdout=out, stderr=subprocess.PIPE, env=env, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        out.seek(0)
        elapsed, peak = map(float, done.stderr.split()[-2:])
        return Finished(out.read(), elapsed, peak / (2**20 if sys.platform == "darwin" else 2**10))


@dataclass
class Finished:
    out: str
    seconds: float
    megabytes: float


_RELAY = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)
"""
