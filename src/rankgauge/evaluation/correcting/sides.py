"""Shows corrected estimates beside what people and the model give alone."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rankgauge.base.display import Grid, figure, span
from rankgauge.statistics.means import Estimate

Row = dict[str, Any]


def rows(estimates: Iterable[tuple[Mapping[str, Any], Estimate]]) -> list[Row]:
    """A row for each estimate that was corrected, led by what it is of."""
    from rankgauge.statistics.prediction import Corrected  # A plain evaluation never loads it.

    return [
        {
            **labels,
            "people": each.people.mean,
            "people_interval": each.people.interval,
            "people_queries": each.people.count,
            "model": each.model.mean,
            "bias": each.bias.mean,
            "bias_interval": each.bias.interval,
            "worth": each.worth,
        }
        for labels, each in estimates
        if isinstance(each, Corrected)
    ]


def grid(listed: Sequence[Row], labels: Sequence[str], spec: str, title: str) -> Grid:
    """The rows that are not of a segment."""
    cells = [
        [
            *(row[label] for label in labels),
            figure(row["people"], spec),
            f"{row['people_queries']:,}",
            figure(row["model"], spec),
            figure(row["bias"], "+.4f"),
            span(row["bias_interval"], "+.4f"),
            figure(row["worth"], "+,.0f"),
        ]
        for row in listed
        if row["by"] is None
    ]
    header = ["people", "queries", "model", "model's bias", "95% interval", "worth in queries"]
    return Grid([*labels, *header], cells, title)
