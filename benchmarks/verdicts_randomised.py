"""How often intervals cover on synthetic logs with a shuffled arm or logged propensities.

Run as ``python benchmarks/verdicts_randomised.py [LOGS]``. Each log has 4,000 requests.
"""

import sys
from pathlib import Path

import numpy as np

import rankgauge as rg

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from randomised_clicks import bandit_log, clicked_only, curve_coverage, earned_by, hotel_log

ARMS = {
    "30% of lists shuffled": hotel_log,
    "The same, with only clicked searches kept": lambda seed: clicked_only(hotel_log(seed)),
    "The same, from 100 users who differ": lambda seed: hotel_log(seed, users=100),
}
POLICIES = {
    "Logged propensities": {},
    "The same, with a click in 100 rows": {"rate": 0.02},
    "The same, from 100 users who differ": {"users": 100},
}


def main(logs):
    print("| Log | Interval of | Covers |\n|---|---|--:|")
    for name, draw in ARMS.items():
        share = np.mean([curve_coverage(rg.position_bias(draw(seed))) for seed in range(logs)])
        print(f"| {name} | each propensity | {share:.0%} |")
    for name, options in POLICIES.items():
        covered = []
        for seed in range(logs):
            log, clicks, logged = bandit_log(seed, **options)
            ranking = np.random.default_rng(seed).permutation(len(clicks))[:3]
            result, truth = rg.ips_dcg(log, {"all": ranking.tolist()}), earned_by(ranking, clicks)
            pairs = (result.dcg.interval, truth), (result.difference.interval, truth - logged)
            covered.append([low <= value <= high for (low, high), value in pairs])
        new, difference = np.mean(covered, 0)
        print(f"| {name} | `dcg`, `difference` | {new:.0%}, {difference:.0%} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
