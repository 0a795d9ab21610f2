"""The page in which people grade a pool. Nothing in it tells which run found an item."""

import json
from hashlib import sha256
from typing import Any

import polars as pl

from rankgauge.base.display import brief
from rankgauge.base.errors import InputError
from rankgauge.inputs.tables.no_results import NO_RESULTS
from rankgauge.inputs.tables.sheets import with_exact_ids
from rankgauge.inputs.tables.writing import inert
from rankgauge.inputs.texts import TEXTS
from rankgauge.labels.pool.options import MOST_CHOICES
from rankgauge.labels.pool.result import Pool
from rankgauge.report.page import render

MOST_PAIRS = 100_000
_ASSETS = ("grading.css", "vendor/preact.min.js", "vendor/htm.min.js", "grading.js")
_MEANINGS = {
    (0, 1): ("Not relevant", "Relevant"),
    (0, 1, 2): ("Not relevant", "Partly relevant", "Relevant"),
    (0, 1, 2, 3): ("Not relevant", "Related", "Useful", "Exact"),
}


def page(result: Pool, command: str | None = None) -> str:
    """The method and the ``command`` name the runs, so they are left out."""
    table, choices = result.table, [*map(brief, result.choices)]
    if len(table) > MOST_PAIRS or len(choices) > MOST_CHOICES:
        raise InputError(
            f"A page takes {MOST_PAIRS:,} pairs and {MOST_CHOICES} grades, and this pool has "
            f"{len(table):,} and {len(choices)}. Set a budget, or grade it in a sheet."
        )
    ids = table.select(*TEXTS).cast(pl.String)
    meanings = _MEANINGS.get(tuple(result.choices), [""] * len(choices))  # type: ignore[arg-type]
    own_keys = all(len(choice) == 1 and choice.isdigit() for choice in choices)
    written = inert(pl.DataFrame({"grade": choices}))["grade"]
    data: dict[str, Any] = {
        "grades": [
            {"key": name if own_keys else str(at), "name": name, "meaning": meaning, "cell": cell}
            for at, (name, meaning, cell) in enumerate(zip(choices, meanings, written, strict=True))
        ],
        "sheet": [[c.name, *c] for c in inert(with_exact_ids(ids)).fill_null("")],
        "sampled": result.sampled is not None,
        "unanswered": (ids["item"] == NO_RESULTS).arg_true().to_list(),
    }
    for role, text in TEXTS.items():
        shown = [*zip(ids[role], table.get_column(text, default=ids[role]), strict=True)]
        distinct = {pair: at for at, pair in enumerate(dict.fromkeys(shown))}
        data[role] = {"distinct": [*distinct], "codes": [distinct[pair] for pair in shown]}
    data["name"] = sha256(json.dumps(data).encode()).hexdigest()[:16]
    return render("grading.html", title="Grading", assets=_ASSETS, data=data)
