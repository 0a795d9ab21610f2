"""How often position-bias intervals cover, and ips_dcg errs, on messy synthetic logs.

Run as ``python benchmarks/verdicts_bias.py [LOGS]``. Each log has 10,000 requests.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import rankgauge as rg

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from messy_clicks import Mess, ranker_that_gains

GAIN = 0.02  # clicks per request, about 2%
MESSES = {
    "No user column; each visitor comes once": Mess(shared=1, named=False),
    "300 users who differ": Mess(),
    "A few very heavy users": Mess(spread=2),
    "Each user keeps one ranker": Mess(by_user=True),
    "2,000 queries, most of them rare": Mess(queries=2000),
    "Two robots make 20% of requests": Mess(users=2000, robots=0.2),
    "One id is shared by 30% of requests": Mess(shared=0.3),
}
COLUMNS = ["`pbm`", "`swaps`", "`sdbn`", "False alarms", "Better called worse", "Better found"]


def covered(curve, truth):
    low, high = curve.intervals[1:].T
    return np.mean((low <= truth[1:]) & (truth[1:] <= high))


def outcomes(mess, seed):
    """One log's entry for each of ``COLUMNS``. A false alarm calls an equal ranker different."""
    world, rankers, log = mess.log(seed)
    equal, better = (
        rg.ips_dcg(log, world.run(ranker_that_gains(world, rankers, gain))) for gain in (0, GAIN)
    )
    cascade = rg.position_bias(replace(mess, cascade=True).log(seed)[2], model="sdbn")
    curves = equal.bias.curves | {"sdbn": cascade.curves["sdbn"]}
    return [
        *(covered(curves[model], mess.curve(model)) for model in ("pbm", "swaps", "sdbn")),
        equal.verdict != "inconclusive",
        better.verdict == "worse",
        better.verdict == "better",
    ]


if __name__ == "__main__":
    logs = int(sys.argv[1]) if len(sys.argv) > 1 else 60
    print("| Log |", " | ".join(COLUMNS), "|\n|" + "---|" * (len(COLUMNS) + 1))
    for name, mess in MESSES.items():
        rates = np.mean([outcomes(mess, seed) for seed in range(logs)], axis=0)
        print(f"| {name} |", " | ".join(f"{rate:.0%}" for rate in rates), "|", flush=True)
