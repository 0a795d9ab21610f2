"""Reads metric names, in our spelling and in other tools'."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from rankgauge.base.errors import InputError, unknown
from rankgauge.scoring.definitions import LARGEST_CUTOFF, Definition, Metric, Needs
from rankgauge.scoring.metrics import DEFINITIONS
from rankgauge.scoring.options import Options

_OTHER_NAMES = {
    "p": "precision",
    "r": "recall",
    "ap": "map",
    "map_cut": "map",
    "rr": "mrr",
    "recip_rank": "mrr",
    "success": "hit_rate",
    "hitrate": "hit_rate",
    "hr": "hit_rate",
    "rprec": "r_precision",
    "ndcg_cut": "ndcg",
}
# Each parameter in a name's brackets sets an option for that metric alone. ir_measures' come first.
_PARAMETERS = {"rel": "min_grade", "p": "persistence", "alpha": "diversity_alpha"}
_PARAMETERS |= {"gains": "gain", "dcg": "gain"}
_PARAMETERS |= {name: name for name in (*_PARAMETERS.values(), "judged_only")}
_VALUES: dict[str, Any] = {
    "true": True,
    "false": False,
    "log2": "linear",
    "exp-log2": "exponential",
}
_NEEDED_FOR = {
    "min_grade": Needs.RELEVANCE,
    "gain": Needs.GAINS,
    "diversity_alpha": Needs.SUBTOPICS,
}

# Other tools' spellings, each with ours.
_REWRITES = {
    r"(?:_at_|(?<!rbp)[._])(?=\d+$)": "@",
    r"^(n?dcg)_burges": r"\1(gain=exponential)",
    r"^(\w+)(@\d+|)-l(\d+)$": r"\1(rel=\3)\2",
}
# Spellings that mean something else in another tool, with that meaning and what to write here.
_MISLEADING = {
    r"rbp(?:[._]0?\.?|@0?\.)(\d+)": (
        "holds a persistence, not a cutoff. Write 'rbp(p=0.{0})', or 'rbp' with persistence=0.{0}"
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
}


def parse_metrics(names: str | Iterable[str] | None) -> tuple[Metric, ...]:
    """Metrics from names such as ``"nDCG@10"``, ``"ndcg@5,10"`` or ``["map", "RR(rel=2)@k"]``."""
    if names is None:
        names = "ndcg@10"
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for text in listed:
        if not isinstance(text, str):
            raise InputError(f"A metric is a name such as 'ndcg@10', not {text!r}.")
    return _parse_all(" ".join(listed))


@lru_cache(maxsize=256)
def _parse_all(text: str) -> tuple[Metric, ...]:
    metrics: list[Metric] = []
    for word in re.findall(r"(?:\([^()]*\)|[^\s,])+", re.sub(r"\s*@\s*", "@", text)):
        more = word.isdecimal() and metrics  # a further cutoff of the metric before it
        metrics.append(_cut(metrics[-1], word, word) if more else _parse(word))
    if not metrics:
        raise InputError("No metric was named. Give one such as 'ndcg@10'.")
    return tuple(dict.fromkeys(metrics))


def _parse(text: str) -> Metric:
    spelling = text.lower()
    for pattern, advice in _MISLEADING.items():
        if found := re.fullmatch(pattern, spelling):
            ours = _OTHER_NAMES.get(found[1], found[1])
            raise InputError(f"{text!r} {advice.format(*found.groups(), name=ours)}.")
    for pattern, ours in _REWRITES.items():
        spelling = re.sub(pattern, ours, spelling)
    parts = re.fullmatch(r"([\w-]+)(?:\((.*)\))?(?:@(.*))?", spelling)
    name = parts[1].replace("-", "_") if parts else ""
    if not parts or (definition := DEFINITIONS.get(_OTHER_NAMES.get(name, name))) is None:
        raise unknown("metric", text, DEFINITIONS)
    given = _parameters(parts[2] or "", text)
    cutoff = given.pop("cutoff", parts[3])
    metric = Metric(definition, None, settings=_settings(given, definition, text))
    return metric if cutoff is None else _cut(metric, cutoff, text)


def _cut(metric: Metric, cutoff: str, text: str) -> Metric:
    name = metric.definition.name
    if not metric.definition.takes_cutoff:
        raise InputError(f"{text!r}: {name} takes no cutoff. Write {name!r}.")
    if cutoff == "k":
        return replace(metric, cutoff="k")
    if not (cutoff.isdecimal() and len(cutoff) < 20 and 1 <= int(cutoff) <= LARGEST_CUTOFF):
        raise InputError(
            f"{text!r}: a cutoff is a whole number from 1 to {LARGEST_CUTOFF:,}, as in "
            f"'{name}@10'. Leave it out to measure the whole ranking."
        )
    return replace(metric, cutoff=int(cutoff))


def _parameters(bracketed: str, text: str) -> dict[str, str]:
    given: dict[str, str] = {}
    for entry in re.findall(r"(?:\{[^{}]*\}|[^,])+", re.sub(r"[\s'\"]", "", bracketed)):
        name, _, value = entry.partition("=")
        if name != "cutoff" and name not in _PARAMETERS:
            raise unknown(f"parameter in {text!r}:", name, _PARAMETERS)
        if (option := _PARAMETERS.get(name, name)) in given:
            raise InputError(f"{text!r} sets its {option} twice. Keep one.")
        given[option] = value
    return given


def _settings(
    given: dict[str, str], definition: Definition, text: str
) -> tuple[tuple[str, Any], ...]:
    """The options that a name's parameters set, checked and in a fixed order."""
    for option in given:
        if _NEEDED_FOR.get(option, Needs(0)) not in definition.needs:
            raise InputError(f"{text!r}: {definition.name} has no {option}. Leave that out.")
    checked = Options(
        **{o: _VALUES.get(v, v.strip("{}").replace(":", "=")) for o, v in given.items()}
    )
    values = ((option, getattr(checked, option)) for option in sorted(given))
    return tuple((o, tuple(v.items()) if isinstance(v, dict) else v) for o, v in values)
