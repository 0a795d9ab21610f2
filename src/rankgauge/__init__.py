"""Measure ranking quality, from one list to a live A/B test.

Each public name loads on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from rankgauge.base import forks as _forks  # noqa: F401  It must see every fork from now on.

if TYPE_CHECKING:
    from rankgauge.base.errors import InputError as InputError
    from rankgauge.base.results import Finding as Finding
    from rankgauge.clicks.bias import position_bias as position_bias
    from rankgauge.clicks.counterfactual import ips_dcg as ips_dcg
    from rankgauge.clicks.swapping import swap as swap
    from rankgauge.offline.accumulator import Accumulator as Accumulator
    from rankgauge.offline.comparing.compare import compare as compare
    from rankgauge.offline.evaluate import evaluate as evaluate
    from rankgauge.offline.evaluate import evaluate_scores as evaluate_scores
    from rankgauge.offline.explain import explain as explain
    from rankgauge.offline.reconcile import reconcile as reconcile
    from rankgauge.online.abtest import abtest as abtest
    from rankgauge.online.assigning import assign as assign
    from rankgauge.online.monitor import Monitor as Monitor
    from rankgauge.online.planning import sample_size as sample_size
    from rankgauge.relevance.judge import judge as judge
    from rankgauge.report.writing import write_report as write_report
    from rankgauge.scoring.single import dcg as dcg
    from rankgauge.scoring.single import ndcg as ndcg

__version__ = "0.1.0"

_HOMES = {
    "Monitor": "online.monitor",
    "abtest": "online.abtest",
    "assign": "online.assigning",
    "sample_size": "online.planning",
    "Accumulator": "offline.accumulator",
    "dcg": "scoring.single",
    "evaluate": "offline.evaluate",
    "evaluate_scores": "offline.evaluate",
    "explain": "offline.explain",
    "ndcg": "scoring.single",
    "reconcile": "offline.reconcile",
    "Finding": "base.results",
    "InputError": "base.errors",
    "compare": "offline.comparing.compare",
    "ips_dcg": "clicks.counterfactual",
    "judge": "relevance.judge",
    "position_bias": "clicks.bias",
    "swap": "clicks.swapping",
    "write_report": "report.writing",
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
