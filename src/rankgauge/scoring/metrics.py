"""Every metric's definition. Names, help and the reference table all derive from this file.

A definition takes a chunk of ranked queries ``r`` and their cutoffs ``k``, and gives one value a
query. Its docstring is its entry in the reference.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar

from rankgauge.base.errors import InputError, unknown

if TYPE_CHECKING:
    from rankgauge.base.kernels import Array
    from rankgauge.scoring.ranked import Ranked

Formula = Callable[["Ranked", "Array"], "Array"]
T = TypeVar("T")
LARGEST_CUTOFF = 10**7


@dataclass(frozen=True)
class Definition:
    """``needs`` says what a query must have to be measured; without it, ``no_relevant`` rules."""

    name: str
    formula: Formula
    needs: Literal["gain", "relevant", "nothing"]
    bounded: bool  # lies in [0, 1]
    takes_cutoff: bool

    @property
    def summary(self) -> str:
        return " ".join((self.formula.__doc__ or "").split())


DEFINITIONS: dict[str, Definition] = {}


def metric(
    needs: Literal["gain", "relevant", "nothing"], *, bounded: bool = True, cutoff: bool = True
) -> Callable[[Formula], Formula]:
    def register(formula: Formula) -> Formula:
        name = formula.__name__.rstrip("_")
        DEFINITIONS[name] = Definition(name, formula, needs, bounded, cutoff)
        return formula

    return register


@metric("gain")
def ndcg(r: "Ranked", k: "Array") -> "Array":
    """DCG divided by the DCG of the ideal list."""
    return _share(dcg(r, k), idcg(r, k))


@metric("gain", bounded=False)
def dcg(r: "Ranked", k: "Array") -> "Array":
    """The sum of each item's gain times its position's discount."""
    return r.total(r.gain, k, r.discounts)


@metric("gain", bounded=False)
def idcg(r: "Ranked", k: "Array") -> "Array":
    """The DCG of the ideal list."""
    return r.ideal_total(k)


@metric("gain", bounded=False)
def cg(r: "Ranked", k: "Array") -> "Array":
    """The sum of gains, with no discount."""
    return r.total(r.gain, k)


@metric("relevant")
def precision(r: "Ranked", k: "Array") -> "Array":
    """Relevant items found, divided by k (with no cutoff, by the ranking's length)."""
    return _share(r.found(k), r.slots(k))


@metric("relevant")
def recall(r: "Ranked", k: "Array") -> "Array":
    """Relevant items found, divided by all relevant items."""
    return _share(r.found(k), r.relevant_count)


@metric("relevant")
def f1(r: "Ranked", k: "Array") -> "Array":
    """The harmonic mean of precision and recall."""
    return _share(2 * r.found(k), r.slots(k) + r.relevant_count)


@metric("relevant")
def map_(r: "Ranked", k: "Array") -> "Array":
    """The precision at each relevant item found, summed and divided by all relevant items."""
    return _share(r.precision_total(k), r.map_denominator(k))


@metric("relevant")
def mrr(r: "Ranked", k: "Array") -> "Array":
    """One over the rank of the first relevant item."""
    return r.stop_total(r.relevant, k, r.reciprocals)


@metric("relevant")
def hit_rate(r: "Ranked", k: "Array") -> "Array":
    """1 if any relevant item is found, else 0."""
    return r.stop_total(r.relevant, k)


@metric("relevant", cutoff=False)
def r_precision(r: "Ranked", k: "Array") -> "Array":
    """Precision at R, the number of relevant items."""
    return recall(r, r.relevant_count)


@metric("gain")
def err(r: "Ranked", k: "Array") -> "Array":
    """One over the rank where a reader stops, who does so with chance (2^g - 1) / 2^max_grade."""
    return r.stop_total(r.stop_chance, k, r.reciprocals)


@metric("relevant")
def rbp(r: "Ranked", k: "Array") -> "Array":
    """The rate of relevant items for a reader who goes on with chance `persistence`."""
    return r.total(r.rbp_gain, k, r.geometric)


@metric("relevant", cutoff=False)
def bpref(r: "Ranked", k: "Array") -> "Array":
    """How rarely judged irrelevant items outrank relevant ones. A negative grade is unjudged."""
    return _share(r.preference_total(), r.relevant_count)


@metric("nothing")
def judged(r: "Ranked", k: "Array") -> "Array":
    """The share of the top k, or of a shorter ranking, that has a judgment."""
    return _share(r.total(r.hits.grade * 0 + 1, k), r.length.clip(max=k))


@metric("gain")
def alpha_ndcg(r: "Ranked", k: "Array") -> "Array":
    """nDCG where a subtopic's gain shrinks by alpha each time it recurs; greedy ideal."""
    return ndcg(r, k)  # The diversity module supplies those gains.


def _share(part: "Array", whole: "Array") -> "Array":
    """``part / whole``, where a whole of 0 has a part of 0."""
    share: Array = part / (whole + (whole == 0))
    return share


@dataclass(frozen=True)
class Metric:
    """A definition at a cutoff: a number, ``"k"`` for each query's own, or ``None``."""

    definition: Definition
    cutoff: int | Literal["k"] | None

    @property
    def name(self) -> str:
        return self.definition.name + ("" if self.cutoff is None else f"@{self.cutoff}")

    def entry_in(self, table: Mapping[str, T]) -> T | None:
        """A convention's entry for this metric: that of ``name@k`` if it is cut, or of its name."""
        name = self.definition.name
        return table.get(f"{name}@k" if self.cutoff and f"{name}@k" in table else name)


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
