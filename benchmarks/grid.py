"""Every way in, at every size, with shallow and deep metrics, beside its best rival.

``python benchmarks/grid.py [WAY]...`` prints a Markdown table. Each cell runs in a new process, and
gives the rival's time over ours for the first call (cold) and for the best later one (warm).
"""

import json
import subprocess
import sys
import tempfile
import time

import numpy as np
import rivals

import rankgauge as rg

SIZES = ((50, 100), (300, 100), (1000, 1000), (200_000, 100))
METRICS = {"nDCG@10": rivals.SHALLOW, "three": rivals.DEEP}
WAYS = ("dicts", "lists", "arrays", "accumulator", "tables", "command")


def times(call, seconds=1.0):
    """The value of ``call``, its first time and its best, from at least two calls."""
    found, deadline = [], time.perf_counter() + seconds
    while len(found) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        value = call()
        found.append(time.perf_counter() - start)
    return value, found[0], min(found)


def cell(way, queries, depth, metrics):
    """Both libraries are imported before the clock starts, except in whole commands."""
    assert rg.evaluate and rg.Accumulator
    with tempfile.TemporaryDirectory() as folder:
        if way == "command":
            if queries > 20_000:  # trec_eval would take minutes, so the same rows lie deeper.
                queries, depth = 20_000, queries * depth // 20_000
            pair = rivals.command(rivals.write_trec(folder, queries, depth), metrics)
        else:
            pair = getattr(rivals, way)(queries, depth, metrics)
        (ours, *our_times), (theirs, *their_times) = times(pair.ours), times(pair.theirs)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=pair.tolerance)
    return pair.rival, our_times, their_times


def main(ways):
    print("| Way in | Rival | Metrics |", " | ".join(f"{q:,} x {d:,}" for q, d in SIZES), "|")
    print("|---|---|---|" + "--:|" * len(SIZES))
    for way in ways:
        for name, metrics in METRICS.items():
            cells = []
            for size in SIZES:
                command = [sys.executable, __file__, "--cell", json.dumps([way, *size, metrics])]
                rival, ours, theirs = json.loads(subprocess.check_output(command))
                ratios = (f"{other / own:.2g}" for own, other in zip(ours, theirs, strict=True))
                cells.append(" / ".join(ratios))
            print(f"| {way} | {rival} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--cell"]:
        way, queries, depth, metrics = json.loads(sys.argv[2])
        print(json.dumps(cell(way, queries, depth, tuple(metrics))))
    else:
        main(sys.argv[1:] or WAYS)
