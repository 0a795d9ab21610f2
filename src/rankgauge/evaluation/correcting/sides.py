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
            "model_on_sample": each.model_on_sample,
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
            f"{row['people_queries']:,}",
            figure(row["people"], spec),
            figure(row["model_on_sample"], spec),
            figure(row["model"], spec),
            figure(row["bias"], "+.4f"),
            span(row["bias_interval"], "+.4f"),
            figure(row["worth"], "+,.0f"),
        ]
        for row in listed
        if row["by"] is None
    ]
    header = "sampled,people,model on those,model on all,model's bias,95% interval,worth in queries"
    how = "The estimate moves people's figure as the model's moves from those queries to all."
    return Grid([*labels, *header.split(",")], cells, f"{title}. {how}")
