"""What the correction rests on, and the signs that it does not hold."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.base.results import Finding
from rankgauge.evaluation.audit import WELL_JUDGED
from rankgauge.evaluation.comparing.caveats import JUDGED_GAP
from rankgauge.evaluation.comparing.contrast import first_few
from rankgauge.evaluation.model_labelled import MODEL_LABELLED, Labellers
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.summary import Affected
from rankgauge.inputs.keys.grouping import locate
from rankgauge.statistics.means import estimate
from rankgauge.statistics.paired import ROUNDING
from rankgauge.statistics.prediction import FEWEST, Corrected, stands_out

_FALSE_ALARMS = 0.002  # the most that a check may call random samples not random
_WIDE_GAP = 0.2  # People may leave this much more of the top results unjudged than the model.


def basis(sampled: int, model: Labellers) -> Finding:
    name = f" ({model.names})" if model.models else ""
    return Finding(
        MODEL_LABELLED,
        f"Means estimate what people would give on all queries: model-labelled grades{name} are "
        f"corrected by people's on {counted(sampled, 'query')}, which must be a random sample. "
        f"Single queries' values, and the wins, ties and losses, are of those {sampled:,} alone.",
    )


def not_random(
    traits: Mapping[str, Array], sampled: Array, strata: Sequence[Array], runs: int
) -> Iterator[Finding]:
    """``strata`` are pooled under fixed shares, so each may be sampled at its own rate."""

    def ranked(values: Array) -> Array:
        values = pl.Series(values.round(9), nan_to_null=True).rank().to_numpy(writable=True)
        for rows in strata:
            values[rows] -= estimate(values[rows]).mean
        return values

    level = _FALSE_ALARMS / runs / max(len(traits), 1)
    if odd := [name for name, own in traits.items() if stands_out(ranked(own), sampled, level)]:
        yield Finding(
            "sample_not_random",
            f"People's queries are NO RANDOM SAMPLE: they differ from the rest in "
            f"{first_few(odd)}, so the correction can be far off. Have people judge queries drawn "
            "at random (rankgauge pool --sample), and the model grade those like any other.",
        )


def copied(people: Array, model: Array) -> Iterator[Finding]:
    known = ~np.isnan(people)
    if len(np.unique(people[known])) >= FEWEST and np.allclose(people[known], model[known]):
        yield Finding(
            "model_equals_people",
            "The model gives exactly people's value on every query that they judged. If their "
            "grades were copied into model_truth or shown to the model, its bias is hidden. So a "
            "verdict stands only where people's grades alone bear it out.",
        )


def sample_size(overall: Corrected, segments: Mapping[str, Corrected]) -> Iterator[Finding]:
    if overall.people.count == overall.count:
        yield Finding("model_not_needed", "The model adds no query, so the means are people's.")
    few = [name for name, each in segments.items() if each.too_few]
    if few or overall.too_few:
        scope = f"in {first_few(few)}" if few else f"({overall.people.count:,} count)"
        yield Finding(
            "few_people_queries",
            f"People judged too few queries {scope} for an interval or a verdict. That takes "
            f"{FEWEST}, or more where weights are uneven or queries are skipped.",
        )


def gaps(
    tables: Mapping[str, tuple[PerQuery, PerQuery]], sampled: pl.Series
) -> dict[str, list[Finding]]:
    """By run, from people's and the model's judged share of each query's top results."""
    found: dict[str, list[Finding]] = {}
    shares: dict[str, tuple[float, float]] = {}
    on_all: dict[str, float] = {}
    for run, (people, model) in tables.items():
        metric, *_ = people.values
        own, other = (
            np.append(side.values[metric], np.nan)[locate(sampled, side.queries)]
            for side in (people, model)
        )
        trait = {"how many results the model graded": model.values[metric]}
        is_sampled = locate(model.queries, sampled) >= 0
        found[run] = [
            *_lacking(sampled, np.isnan(other), ~np.isnan(own)),
            *not_random(trait, is_sampled, (), len(tables)),
        ]
        shares[run] = estimate(own).mean, estimate(other).mean
        on_all[run] = estimate(model.values[metric]).mean
    # What the model grades and people do not counts as the model's bias, and against that run.
    apart = {run: max(graded - judged, 0) for run, (judged, graded) in shares.items()}
    best = max(judged for judged, _ in shares.values())
    for run, (judged, graded) in shares.items():
        if max(max(on_all.values()) - on_all[run], judged - graded) > JUDGED_GAP + ROUNDING:
            message = (
                f"The model graded only {on_all[run]:.0%} of the top results. The rest earn "
                "nothing from it, which passes for its bias. Pool this run, and label its pairs."
            )
            found[run].append(Finding("model_left_gaps", message))
        grave = apart[run] > min(min(apart.values()) + JUDGED_GAP, _WIDE_GAP) + ROUNDING
        # Neither side may have seen a new run. A narrower gap is a handicap, as in any comparison.
        grave |= best - judged > _WIDE_GAP + ROUNDING
        if grave or max(apart[run], best - judged) > JUDGED_GAP + ROUNDING or judged < WELL_JUDGED:
            message = (
                f"On their queries, people judged {judged:.0%} of the top results and the model "
                f"{graded:.0%}. The rest earn nothing, so the estimate is too low if some are "
                "relevant. Have people grade the top results of every run."
            )
            found[run].append(Finding("people_left_gaps" if grave else "partly_judged", message))
    return found


def _lacking(sampled: pl.Series, ungraded: Array, counts: Array) -> Iterator[Finding]:
    if not (lacking := ungraded & counts).any():
        return
    queries = Affected.of(sampled, lacking)
    if ungraded[counts].all():
        raise InputError(
            f"model_truth has none of people's {queries}, so its bias cannot be measured. Have "
            "the model grade all queries, those that people judged included."
        )
    yield Finding("model_lacks_queries", f"model_truth lacks people's {queries}, and helps less.")
