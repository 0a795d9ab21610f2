"""``rg.tune``: finds the best fusion weights or engine parameters, and cross-validates them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.ragged import Array
from rankgauge.base.results import Finding
from rankgauge.base.signatures import takes
from rankgauge.engines.options import Execution
from rankgauge.evaluation.comparing.caveats import judged_gaps
from rankgauge.evaluation.findings import ALARMS, raised_alarms
from rankgauge.evaluation.model_labelled import MODEL_LABELLED, qualifier
from rankgauge.evaluation.summary import Affected
from rankgauge.inputs.keys.grouping import alike, locate
from rankgauge.inputs.options import TruthReading
from rankgauge.inputs.scales import Scale
from rankgauge.live.runs import is_template
from rankgauge.live.template import Template
from rankgauge.runs import trials as trying
from rankgauge.runs.fuse import runs_to_fuse
from rankgauge.runs.gaps import Gaps
from rankgauge.runs.options import Tuning
from rankgauge.runs.tuned import Tuned
from rankgauge.runs.validation import Validation, first_best
from rankgauge.scoring.options import Options
from rankgauge.statistics.means import estimate

_GROUPS = (Tuning, Options, TruthReading, Execution)


@takes(*_GROUPS)
@fork_safe
def tune(truth: Any, runs: Any, metric: str = "ndcg@10", **options: Any) -> Tuned:
    """Search for the best fusion weights or engine parameters, and cross-validate over queries.

    The baseline is the single run that is best on all the queries, or the engine's first setting.
    Each fold is measured with the setting that did best on the other folds.

    Args:
        truth: The judgments, as ``evaluate`` takes them.
        runs: Two or more runs to fuse, by name or in a list. Or one engine, as ``search`` takes it,
            whose ``[parameters]`` have lists of values.
        metric: The one metric to improve.

    Returns:
        A ``Tuned``, with the ``verdict``, the ``held_out`` mean, its ``difference`` from the
        baseline and that one's ``interval``, then ``best`` and ``in_sample``. It is also the best
        setting's run, and ``write`` saves that run or the engine's file.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.
    """
    refuse_unknown(options, *_GROUPS)
    how, template = Tuning.pick(options), None
    if Options.pick(options).order == "random":
        raise InputError('order="random" leaves nothing to tune. Leave it out.')
    if is_template(one := runs[0] if isinstance(runs, list | tuple) and len(runs) == 1 else runs):
        template = Template.read(one)
        trials = trying.of_engine(truth, template, metric, how, options)
    else:
        trials = trying.of_fusion(truth, runs_to_fuse(runs), metric, how, options)
    findings, (measure,) = list[Finding](), trials.evaluator.plan.metrics
    queries, values, weights = _counted(trials, findings)
    direction, simple = measure.definition.direction, trials.baselines
    folds = min(how.folds, len(queries))
    found = Validation.of(values, weights, direction, simple, folds, how.seed)
    means = np.array([estimate(column, weights).mean for column in values.T])
    best, baseline = int(first_best(direction * means)), found.baseline
    findings[:0] = map(_for_tuning, trials.findings(best))
    names, gaps = trials.names, _gaps(trials, baseline)
    if judged := gaps.judged:
        shown = names[baseline], names[best], min(judged, key=judged.__getitem__)
        findings += judged_gaps({name: judged[name] for name in shown}, gaps.share.name)
    gained = best != baseline and min(direction * end for end in found.interval) > 0
    gap = gaps.explaining_gain(names[best], found) if gained else gaps.hiding_gain()
    interval = (np.nan, np.nan) if gained and gap else found.interval
    verdict, reason = _verdict(trials, best, baseline, gained, gap, findings)
    reason = f"{reason.removesuffix('.')}{qualifier(trials.evaluator.labellers.method())}."
    if len(means) < trials.possible:
        message = f"{len(means):,} of {trials.possible:,} settings were tried; trials sets that."
        findings.append(Finding("sampled_settings", message))
    order = [best, *(at for at in np.argsort(-direction * means, kind="stable") if at != best)]
    ranked = [
        {"setting": trials.settings[at], "mean": float(means[at]), "judged": judged.get(names[at])}
        for at in order
    ]
    search = {"folds": folds, "seed": how.seed, "trials": len(means), "widening": found.widening}
    columns = {"fold": found.fold + 1, "held_out": found.tuned, "baseline": values[:, baseline]}
    return Tuned(
        measure.name,
        verdict,
        reason,
        trials.settings[best],
        estimate(found.tuned, weights).mean,
        float(means[best]),
        trials.names[baseline],
        float(means[baseline]),
        found.difference.mean,
        interval,
        {gaps.share.name: (judged[names[best]], judged[names[baseline]])} if judged else {},
        int((found.chosen == best).sum()),
        {name: _curve(name, ranked, trials.settings) for name in trials.settings[0]},
        ranked,
        pl.DataFrame({"query": queries, **columns}),
        template and template.with_setting(trials.settings[best]),
        {**trials.evaluator.method(), **trials.method, **search},
        findings,
        trials.run(best),
    )


def _for_tuning(finding: Finding) -> Finding:
    if finding.code != MODEL_LABELLED:
        return finding
    more = "Do that in compare, with the baseline and the best setting, on queries not tuned on."
    return Finding(finding.code, f"{finding} {more}")


def _counted(trials: trying.Trials, findings: list[Finding]) -> tuple[pl.Series, Array, Array]:
    """The queries that count under every setting, in the order of their text; values; weights."""
    (metric,), weight = trials.evaluator.plan.metrics, trials.evaluator.grouping.weight
    first, *counting = alike(*(table.queries.filter(table.averaged) for table in trials.tables))
    ids = pl.concat([first, *(own for own in counting if not own.equals(first))])
    ids = ids.unique(maintain_order=True)  # In the tables' own order, they are quick to locate.
    values = np.transpose(
        [np.append(t.values[metric], np.nan)[locate(ids, t.queries)] for t in trials.tables]
    )
    if (partly := np.isnan(values).any(1)).any():
        message = f"Left out, as some settings give no value: {Affected.of(ids, partly)}."
        findings.append(Finding("skipped_queries", message))
    rows = ids.cast(pl.String).arg_sort().to_numpy()
    ids, values, own = ids.gather(rows := rows[~partly[rows]]), values[rows], trials.tables[0]
    weights = np.ones(len(ids))
    if weight:
        weights = own.attributes[weight].to_numpy().astype(np.float64)[locate(ids, own.queries)]
    if (kept := weights > 0).sum() < 2:
        raise InputError(
            f"The truth and the runs leave {counted(int(kept.sum()), 'query')} to tune on, so none "
            "can be held out. Judge more queries; a few dozen are the least that shows a gain."
        )
    return ids.filter(kept), values[kept], weights[kept]


def _gaps(trials: trying.Trials, baseline: int) -> Gaps:
    order = {trials.names[at]: at for at in (baseline, *range(len(trials.names)))}
    tables, shares = (
        {name: own[at] for name, at in order.items() if own}
        for own in (trials.tables, trials.shares)
    )
    return Gaps(trials.evaluator, tables, shares)


def _verdict(
    trials: trying.Trials,
    best: int,
    baseline: int,
    gained: bool,
    gap: str | None,
    findings: Sequence[Finding],
) -> tuple[str, str]:
    (metric,), name = trials.evaluator.plan.metrics, trials.names[baseline]
    if alarms := raised_alarms(findings):
        return "inconclusive", f"No verdict: {ALARMS[alarms[0].code]}. See the findings."
    if gap:
        return "inconclusive", f"No verdict: {gap.replace('compare again', 'tune again')}."
    if best == baseline:
        return "inconclusive", f"Tuning found nothing. No setting beats {name}, so keep that."
    if not gained:
        return "inconclusive", (
            f"Tuning found nothing that holds up on held-out queries. No gain in {metric.name} "
            f"over {name} stands out from chance, so keep that, or judge more queries."
        )
    if trials.evaluator.scale is not Scale.MAPPED:
        return "inconclusive", (
            "No verdict: the grades come from clicks, whose errors all the folds share. Test the "
            "best setting with compare, which allows for them, on grades from other queries."
        )
    return "better", f"Tuning improves {metric.name} over {name}, on held-out queries too."


def _curve(
    name: str, ranked: Sequence[Mapping[str, Any]], settings: Sequence[Mapping[str, Any]]
) -> list[tuple[Any, float]]:
    """Each value of a parameter, with the mean of the best setting that has it."""
    means = {repr(row["setting"][name]): row["mean"] for row in reversed(ranked)}
    values = [*{repr(setting[name]): setting[name] for setting in settings}.values()]
    numbers = all(isinstance(value, int | float) for value in values)
    return [(value, means[repr(value)]) for value in (sorted(values) if numbers else values)]
