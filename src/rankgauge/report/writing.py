"""Writes a result's page to a file."""

import os
from importlib import import_module

from rankgauge.base.errors import InputError
from rankgauge.base.results import Result
from rankgauge.base.saving import replacing
from rankgauge.engines.options import refuse_on_spark

# A result's class, and the module here whose ``page(result, command)`` gives its HTML.
_PAGES = {
    "ABTest": "abtest",
    "Counterfactual": "bias",
    "PositionBias": "bias",
    "Comparison": "comparison",
    "Evaluation": "evaluation",
}


def write_report(result: Result, path: str | os.PathLike[str], command: str | None = None) -> None:
    """Write ``result`` as one HTML page that needs no network.

    ``command`` is shown on the page as the way to reproduce it.
    """
    kind = type(result).__name__
    if kind.startswith("Spark"):
        refuse_on_spark(html=True)
    if kind not in _PAGES:
        raise InputError(f"There is no report for a {kind}. Give one of: {', '.join(_PAGES)}.")
    if kind in ("Evaluation", "Comparison"):  # Their pages read the inputs again.
        from rankgauge.evaluation.unchanged import refuse_changed

        refuse_changed(*getattr(result, "evaluations", {"run": result}).values())
    with replacing(path) as draft:
        html = import_module(f"rankgauge.report.{_PAGES[kind]}").page(result, command)
        draft.write_bytes(html.encode(errors="backslashreplace"))
