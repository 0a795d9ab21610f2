"""Measure ranking quality, from one list to a live A/B test.

Start with ``evaluate``, ``compare``, ``ndcg`` or ``abtest``; ``help()`` on each lists its options.
Each public name loads on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from rankgauge.base import forks as _forks  # noqa: F401  It must see every fork from now on.

if TYPE_CHECKING:  # Editors follow these to the source and its docstrings.
    from rankgauge.base.errors import InputError as InputError
    from rankgauge.base.results import Finding as Finding
    from rankgauge.base.results import Result as Result
    from rankgauge.clicks.bias import PositionBias as PositionBias
    from rankgauge.clicks.bias import position_bias as position_bias
    from rankgauge.clicks.counterfactual import ips_dcg as ips_dcg
    from rankgauge.clicks.counterfactual_result import Counterfactual as Counterfactual
    from rankgauge.clicks.swapping import Swapped as Swapped
    from rankgauge.clicks.swapping import swap as swap
    from rankgauge.engines.matrices.runs import Factors as Factors
    from rankgauge.engines.matrices.runs import Scores as Scores
    from rankgauge.evaluation.accumulator import Accumulator as Accumulator
    from rankgauge.evaluation.comparing.compare import compare as compare
    from rankgauge.evaluation.comparing.comparison import Comparison as Comparison
    from rankgauge.evaluation.evaluate import evaluate as evaluate
    from rankgauge.evaluation.evaluate import evaluate_scores as evaluate_scores
    from rankgauge.evaluation.explain import explain as explain
    from rankgauge.evaluation.explanation import Explanation as Explanation
    from rankgauge.evaluation.explanation import Explanations as Explanations
    from rankgauge.evaluation.reconcile import Reconciliation as Reconciliation
    from rankgauge.evaluation.reconcile import reconcile as reconcile
    from rankgauge.evaluation.result import Evaluation as Evaluation
    from rankgauge.evaluation.training import lightgbm_metric as lightgbm_metric
    from rankgauge.evaluation.training import sklearn_scorer as sklearn_scorer
    from rankgauge.evaluation.training import xgboost_metric as xgboost_metric
    from rankgauge.experiments.abtest import abtest as abtest
    from rankgauge.experiments.assigning import assign as assign
    from rankgauge.experiments.interleaving import Interleaved as Interleaved
    from rankgauge.experiments.interleaving import interleave as interleave
    from rankgauge.experiments.outcome import ABTest as ABTest
    from rankgauge.experiments.planning import SampleSize as SampleSize
    from rankgauge.experiments.sizing import sample_size as sample_size
    from rankgauge.labels.agreement.agreement import agreement as agreement
    from rankgauge.labels.agreement.result import Agreement as Agreement
    from rankgauge.labels.behaviour.judge import Grades as Grades
    from rankgauge.labels.behaviour.judge import judge as judge
    from rankgauge.labels.model.label import label as label
    from rankgauge.labels.model.result import Labels as Labels
    from rankgauge.labels.pool.pool import pool as pool
    from rankgauge.labels.pool.result import Pool as Pool
    from rankgauge.live.result import SearchRun as SearchRun
    from rankgauge.live.search import SearchError as SearchError
    from rankgauge.live.search import search as search
    from rankgauge.monitor.monitor import Monitor as Monitor
    from rankgauge.monitor.status import Status as Status
    from rankgauge.report.writing import write_report as write_report
    from rankgauge.runs.diff import Diff as Diff
    from rankgauge.runs.diff import diff as diff
    from rankgauge.runs.fuse import FusedRun as FusedRun
    from rankgauge.runs.fuse import fuse as fuse
    from rankgauge.runs.tune import tune as tune
    from rankgauge.runs.tuned import Tuned as Tuned
    from rankgauge.scoring.single import dcg as dcg
    from rankgauge.scoring.single import ndcg as ndcg

__version__ = "0.2.0"

_HOMES = {
    "Monitor": "monitor.monitor",
    "abtest": "experiments.abtest",
    "assign": "experiments.assigning",
    "interleave": "experiments.interleaving",
    "Interleaved": "experiments.interleaving",
    "Accumulator": "evaluation.accumulator",
    "Factors": "engines.matrices.runs",
    "Scores": "engines.matrices.runs",
    "dcg": "scoring.single",
    "evaluate": "evaluation.evaluate",
    "evaluate_scores": "evaluation.evaluate",
    "explain": "evaluation.explain",
    "ndcg": "scoring.single",
    "reconcile": "evaluation.reconcile",
    "lightgbm_metric": "evaluation.training",
    "sklearn_scorer": "evaluation.training",
    "xgboost_metric": "evaluation.training",
    "Finding": "base.results",
    "InputError": "base.errors",
    "compare": "evaluation.comparing.compare",
    "ips_dcg": "clicks.counterfactual",
    "judge": "labels.behaviour.judge",
    "position_bias": "clicks.bias",
    "swap": "clicks.swapping",
    "write_report": "report.writing",
    "Evaluation": "evaluation.result",
    "Comparison": "evaluation.comparing.comparison",
    "Explanation": "evaluation.explanation",
    "Explanations": "evaluation.explanation",
    "Reconciliation": "evaluation.reconcile",
    "Grades": "labels.behaviour.judge",
    "PositionBias": "clicks.bias",
    "Counterfactual": "clicks.counterfactual_result",
    "ABTest": "experiments.outcome",
    "SampleSize": "experiments.planning",
    "Status": "monitor.status",
    "Result": "base.results",
    "Swapped": "clicks.swapping",
    "agreement": "labels.agreement.agreement",
    "Agreement": "labels.agreement.result",
    "fuse": "runs.fuse",
    "FusedRun": "runs.fuse",
    "diff": "runs.diff",
    "Diff": "runs.diff",
    "search": "live.search",
    "SearchRun": "live.result",
    "SearchError": "live.search",
    "pool": "labels.pool.pool",
    "Pool": "labels.pool.result",
    "label": "labels.model.label",
    "Labels": "labels.model.result",
    "tune": "runs.tune",
    "Tuned": "runs.tuned",
    "sample_size": "experiments.sizing",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'rankgauge' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"rankgauge.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
