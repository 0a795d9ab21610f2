"""``rg.agreement``: how far raters agree, where they do not, and whether it matters."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from rankgauge.base.display import brief, counted
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding
from rankgauge.base.signatures import takes
from rankgauge.evaluation.model_labelled import WITH_RATERS
from rankgauge.inputs.options import Reading, TruthReading
from rankgauge.inputs.sources import open_keyed
from rankgauge.inputs.tables.no_results import STANDS_IN, with_stand_ins
from rankgauge.inputs.tables.schemas import ITEMS, PAIR, QUERIES
from rankgauge.inputs.texts import TEXTS, texts_of
from rankgauge.labels.agreement.options import Agreeing
from rankgauge.labels.agreement.ordering import order_runs
from rankgauge.labels.agreement.ratings import read_ratings
from rankgauge.labels.agreement.result import Agreement
from rankgauge.labels.grade_scale import MOST_GRADES
from rankgauge.statistics.agreement import alpha_of_two, cohen_kappa, ordinal_alpha

FEW_PAIRS = 30
_GRADE = pl.col("grade")


@takes(Agreeing, TruthReading)
@fork_safe
def agreement(labels: Any, runs: Any = None, **options: Any) -> Agreement:
    """Measure how far raters agree, be they people or models, and merge their grades.

    Args:
        labels: A map from rater to truth, or a list of truths. Or one table, with a rater column
            or a column for each rater.
        runs: A map from name to run, or a list of runs, to see if the raters order them alike.

    Returns:
        An ``Agreement``: ``alpha`` is Krippendorff's, ordinal, and ``pairs`` has Cohen's ``kappa``
        and the confusion table of each two raters. It is also a truth, with the merged grades.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.

    >>> ann, bo = {"q": {"a": 0, "b": 1, "c": 1}}, {"q": {"a": 0, "b": 1, "c": 0}}
    >>> agreement({"ann": ann, "bo": bo}).pairs[0]["kappa"]
    0.4
    """
    refuse_unknown(options, Agreeing, TruthReading)
    settings, reading = Agreeing.pick(options), TruthReading.pick(options)
    notes: list[Finding] = []
    given = read_ratings(labels, settings, reading, notes)
    empty = given.filter(STANDS_IN)  # Nobody chose the grade of a query with no results.
    ratings = _on_scale(given.filter(~STANDS_IN), settings.scale, notes)
    ratings = ratings.with_columns(
        unit=pl.struct(PAIR).rank("dense") - 1, level=_GRADE.rank("dense") - 1
    ).with_columns(shared=pl.len().over("unit") > 1)
    raters = _raters(ratings, notes)
    pairs = [*_pairs(ratings)]
    notes += _doubts(pairs, len(raters))
    every = with_stand_ins(ratings, empty)
    means = [] if runs is None else order_runs(every, runs, pairs, settings, reading, notes)
    method = {"alpha": "ordinal", "kappa": "unweighted", "scale": settings.scale}
    method |= {"merge": settings.merge, "combine": settings.combine}
    return Agreement(
        ordinal_alpha(ratings["unit"].to_numpy(), ratings["level"].to_numpy()),
        ratings.filter("shared")["unit"].n_unique(),
        raters,
        pairs,
        _disputed(ratings, settings, reading),
        means,
        _merged(every, settings.merge, notes),
        method | ({"metric": settings.metric} if means else {}),
        notes,
    )


def _on_scale(
    ratings: pl.DataFrame, scale: tuple[float, ...] | None, notes: list[Finding]
) -> pl.DataFrame:
    """Names the grades off the scale, and leaves them out if the scale was given."""
    if scale:
        valid = _GRADE.is_in(scale)
        outcome = f"off the scale {brief(scale)}, and left out"
    else:  # The range that more than half of the raters reach.
        ends = ratings.group_by("rater").agg(low=_GRADE.min(), high=_GRADE.max())
        low = ends["low"].sort()[len(ends) // 2]
        high = ends["high"].sort()[(len(ends) - 1) // 2]
        valid = _GRADE.is_between(low, high) | (low > high)
        outcome = (
            f"outside the range that the raters share, {low:g} to {high:g}. They count as given; "
            "to leave out grades off the scale, state it with --scale"
        )
    for (rater,), off in ratings.filter(~valid).group_by("rater", maintain_order=True):
        grades, (query, item) = off["grade"].unique().sort(), off.select(PAIR).row(0)
        message = (
            f"{rater} gives {', '.join(map(brief, grades[:5]))}{', ...' * (len(grades) > 5)} to "
            f"{counted(len(off), 'pair')}, such as query {query!r}, item {item!r}: {outcome}."
        )
        notes.append(Finding("off_scale", message))
    kept = ratings.filter(valid) if scale else ratings
    if lost := {*ratings["rater"].unique()} - {*kept["rater"].unique()}:
        raise InputError(f"No grade of {min(lost)} is on the scale {brief(scale)}. Check --scale.")
    if (levels := kept["grade"].n_unique()) > MOST_GRADES:
        most = kept.group_by("rater").agg(_GRADE.n_unique()).sort("grade", "rater")["rater"][-1]
        raise InputError(
            f"There are {levels:,} different grades, most of them from {most}, and the limit is "
            f"{MOST_GRADES}. Kappa counts equal grades, so round scores to a common scale first."
        )
    return kept


def _raters(ratings: pl.DataFrame, notes: list[Finding]) -> list[dict[str, Any]]:
    """What each rater graded."""
    raters = ratings.group_by("rater").agg(
        pairs=pl.len(), shared=pl.sum("shared"), mean=_GRADE.mean()
    )
    alone = ratings.filter(~pl.col("shared"))
    if len(alone) == len(ratings):
        firsts = ratings.unique("rater", keep="first", maintain_order=True)[:2]
        has = " and ".join(
            f"{rater} has query {query!r}, item {item!r}"
            for rater, query, item in firsts.select("rater", *PAIR).rows()
        )
        raise InputError(f"No pair has grades from two raters: {has}. Check that the ids match.")
    if len(alone):
        message = (
            f"{counted(len(alone), 'pair')} with one rater's grade alone, left out of kappa and "
            f"alpha, such as query {alone['query'][0]!r}, item {alone['item'][0]!r}."
        )
        notes.append(Finding("one_rater", message))
    if models := ratings["model"].drop_nulls().unique().sort().to_list():
        message = f"Some grades are model-labelled, by {', '.join(models)}."
        notes.append(Finding("model_labelled", message))
    return raters.sort("rater").to_dicts()


def _pairs(ratings: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """Every two raters who share a pair. One product of matrices holds their confusion tables."""
    names, grades = ratings["rater"].unique().sort(), ratings["grade"].unique().sort().to_numpy()
    size = len(grades)
    choice = ratings["rater"].to_physical().cast(pl.Int64) * size + ratings["level"]
    chosen = sparse.csr_array(
        (np.ones(len(ratings), np.int64), (ratings["unit"].to_numpy(), choice.to_numpy())),
        shape=(len(ratings), len(names) * size),
    )
    tables = (chosen.T @ chosen).tocsr()
    for a, name in enumerate(names):
        band = tables[a * size : (a + 1) * size].toarray().reshape(size, -1, size).swapaxes(0, 1)
        for b in np.flatnonzero(band[a + 1 :].any((1, 2))) + a + 1:
            confusion, shared = band[b], int(band[b].sum())
            yield {
                "a": name,
                "b": names[int(b)],
                "pairs": shared,
                "kappa": cohen_kappa(confusion),
                "alpha": alpha_of_two(confusion),
                "same_grade": int(confusion.trace()) / shared,
                "difference": float((confusion.sum(0) - confusion.sum(1)) @ grades) / shared,
                "confusion": [
                    {"grade_a": grades[i].item(), "grade_b": grades[j].item(), "count": int(count)}
                    for i, j, count in zip(*sparse.find(confusion), strict=True)
                ],
            }


def _doubts(pairs: list[dict[str, Any]], raters: int) -> Iterator[Finding]:
    checks = {
        "undefined_kappa": (
            [pair for pair in pairs if math.isnan(pair["kappa"])],
            "gave one and the same grade to all that they share, so kappa and alpha are undefined",
        ),
        "few_pairs": (
            [pair for pair in pairs if pair["pairs"] < FEW_PAIRS],
            f"share fewer than {FEW_PAIRS} pairs, too few to tell how well they agree",
        ),
    }
    for code, (found, words) in checks.items():
        if found:
            others = f" The same holds for {len(found) - 1:,} more." * (len(found) > 1)
            yield Finding(code, f"{found[0]['a']} and {found[0]['b']} {words}.{others}")
    if apart := math.comb(raters, 2) - len(pairs):
        message = f"Not listed, as they share no pair: {counted(apart, 'couple')} of raters."
        yield Finding("no_overlap", message)


def _disputed(ratings: pl.DataFrame, settings: Agreeing, reading: Reading) -> list[dict[str, Any]]:
    """The pairs whose grades vary most, with their texts."""
    spread = ratings.group_by(PAIR).agg("rater", "grade", spread=_GRADE.std().round(9))
    turn = pl.col("item").rank("ordinal").over("query", "spread")  # Ties take turns by query.
    worst = spread.filter(pl.col("spread") > 0).sort(-pl.col("spread"), turn, "query")
    worst = worst[: settings.top]
    texts = {
        name: texts_of(open_keyed(source, schema, reading), worst[name])
        for name, source, schema in zip(
            PAIR, (settings.queries, settings.items), (QUERIES, ITEMS), strict=True
        )
        if source is not None
    }
    return [
        {name: row[name] for name in PAIR}
        | {TEXTS[name]: known.get(str(row[name])) for name, known in texts.items()}
        | {"spread": row["spread"], "grades": dict(zip(row["rater"], row["grade"], strict=True))}
        for row in worst.to_dicts()
    ]


def _merged(ratings: pl.DataFrame, rule: str, notes: list[Finding]) -> pl.DataFrame:
    """One grade for each pair, always one that a rater gave."""
    grade = _GRADE.quantile(0.5, "lower")
    models = pl.col("model").drop_nulls().unique().sort()
    merged = ratings.group_by(PAIR).agg(
        grade,
        raters=pl.len(),
        modes=_GRADE.mode(),
        source=models,
        mixed=pl.col("model").has_nulls(),
    )
    if rule == "majority":
        clear = pl.col("modes").list.len() == 1
        merged = merged.with_columns(
            grade=pl.when(clear).then(pl.col("modes").list.first()).otherwise(_GRADE)
        )
        if tied := len(merged.filter(~clear)):
            message = (
                f"No grade has the most votes for {counted(tied, 'pair')}; the median decides."
            )
            notes.append(Finding("no_majority", message))
    source = pl.col("source").list
    others = pl.when("mixed").then(pl.lit(WITH_RATERS)).otherwise(pl.lit(""))
    source_name = pl.when(source.len() > 0).then("model:" + source.join("+") + others)
    merged = merged.with_columns(source=source_name.otherwise(pl.lit("raters")))
    return merged.drop("modes", "mixed").sort(PAIR)
