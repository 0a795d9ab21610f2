"""How many verdicts ``compare`` withholds for a gap in the judged share, and how many go wrong.

Run as ``python benchmarks/verdicts_withheld.py all [DATA]``. Each two runs of three TREC
collections are compared on all judgments, and then on those of one run's top 10 and of a random
share of the other runs' results. The right direction is that of nDCG@10 on all judgments.
"""

from collections import Counter

import numpy as np
from pooling import DATA, PAIR, SETS, graded, load

import rankgauge as rg

METRICS = ["ndcg@10", "mrr", "map", "recall@100", "ndcg@100"]


def main():
    counts = {}
    for name, path in SETS.items():
        truth, tops = load(name)
        files = {run.name: run for run in sorted(((DATA / path).parent / "runs").iterdir())}
        full = rg.compare(truth, files, METRICS, all_pairs=True)
        for each in full.pairs:
            own = counts.setdefault(f"all judgments, {each.metric}", Counter())
            own.update(given=int(each.verdict != "inconclusive"), withheld=int(bool(each.withheld)))
        right, pairs = full.leaderboard.means["ndcg@10"], graded(tops, truth)
        for share in (0, 0.5, 0.8):
            own = counts.setdefault(f"one run's top 10 and {share:.0%} of the rest", Counter())
            for old in tops:
                known = (
                    pairs["index"].is_in(pairs.join(tops[old], PAIR)["index"].implode()).to_numpy()
                )
                known = known | (np.random.default_rng(0).random(len(pairs)) < share)
                runs = {run: tops[run].select(*PAIR, "score") for run in (old, *tops)}
                for each in rg.compare(pairs.filter(known)[*PAIR, "grade"], runs).comparisons:
                    wrong = each.difference * (right[each.run] - right[old]) < 0
                    fate = "withheld" if each.withheld else "given"
                    if each.withheld or each.verdict != "inconclusive":
                        own.update([fate, *[f"{fate}, wrong way"] * wrong])
    for case, own in counts.items():
        print(f"{case}: {dict(sorted(own.items()))}")


if __name__ == "__main__":
    main()
