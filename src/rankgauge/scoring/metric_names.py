"""Reads metric names, in our spelling and in other tools'."""

import re
from collections.abc import Iterable
from functools import lru_cache

from rankgauge.base.errors import InputError, unknown
from rankgauge.scoring.definitions import LARGEST_CUTOFF, Metric
from rankgauge.scoring.metrics import DEFINITIONS


def parse_metrics(names: str | Iterable[str] | None) -> tuple[Metric, ...]:
    """Metrics from names such as ``"nDCG@10"``, ``"ndcg@5,10"`` or ``["map", "mrr@k"]``."""
    if names is None:
        names = "ndcg@10"
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    metrics: list[Metric] = []
    for text in listed:
        if not isinstance(text, str):
            raise InputError(f"A metric is a name such as 'ndcg@10', not {text!r}.")
        for word in re.sub(r"\s*@\s*", "@", text).replace(",", " ").split():
            more = word.isdecimal() and metrics
            metrics.append(_parse(f"{metrics[-1].definition.name}@{word}" if more else word))
    if not metrics:
        raise InputError("No metric was named. Give one such as 'ndcg@10'.")
    return tuple(dict.fromkeys(metrics))


_OTHER_NAMES = {"p": "precision", "r": "recall", "ap": "map", "rr": "mrr", "recip_rank": "mrr"}
_OTHER_NAMES |= {
    "success": "hit_rate",
    "rprec": "r_precision",
    "ndcg_cut": "ndcg",
    "map_cut": "map",
}


# Spellings that mean something else in another tool, with that meaning and what to write here.
_FOREIGN_SPELLINGS = {
    r"rbp(?:[._]0?\.?|@0?\.|\(p=0?\.)(\d+)\)?": (
        "holds a persistence, not a cutoff. Write 'rbp' with persistence=0.{0} "
        "(--persistence 0.{0})"
    ),
    r"(p|r|success|ndcg_cut|map_cut)": (
        "needs a cutoff; trec_eval would choose several. Write '{name}@10' or '{name}@5,10', or "
        "'{name}' for the whole ranking"
    ),
    r"(ndcg|map|recip_rank)\.(\d+)": (
        "has no cutoff in trec_eval, where the number is a parameter. Write '{name}@{1}' for a "
        "cutoff, or '{name}' for the whole ranking"
    ),
    r"(ndcg|map)(@\d+|)-": (
        "is XGBoost's name for counting a query with nothing relevant as 0. Write '{name}{1}' with "
        "convention=xgboost and no_relevant=zero (--convention xgboost --no-relevant zero)"
    ),
    r"(n?dcg)_burges(@\d+|)": (
        "is ranx's name for exponential gain. Write '{name}{1}' with gain=exponential "
        "(--gain exponential)"
    ),
    r"(precision|recall|f1|map|mrr|hit_rate|bpref)(@\d+|)-l(\d+)": (
        "holds ranx's relevance level. Write '{name}{1}' with min_grade={2} (--min-grade {2})"
    ),
}


@lru_cache(maxsize=256)
def _parse(text: str) -> Metric:
    for pattern, advice in _FOREIGN_SPELLINGS.items():
        if found := re.fullmatch(pattern, text.lower()):
            ours = _OTHER_NAMES.get(found[1], found[1])
            raise InputError(f"{text!r} {advice.format(*found.groups(), name=ours)}.")
    name, at, cutoff = re.sub(r"[._](?=\d+$)", "@", text.lower()).partition("@")
    name = name.replace("-", "_")
    if (definition := DEFINITIONS.get(_OTHER_NAMES.get(name, name))) is None:
        raise unknown("metric", text, DEFINITIONS)
    if not at:
        return Metric(definition, None)
    if not definition.takes_cutoff:
        raise InputError(f"{text!r}: {definition.name} takes no cutoff. Write {definition.name!r}.")
    if cutoff == "k":
        return Metric(definition, "k")
    if not (cutoff.isdecimal() and len(cutoff) < 20 and 1 <= int(cutoff) <= LARGEST_CUTOFF):
        raise InputError(
            f"{text!r}: a cutoff is a whole number from 1 to {LARGEST_CUTOFF:,}, as in "
            f"'{definition.name}@10'. Leave it out to measure the whole ranking."
        )
    return Metric(definition, int(cutoff))
