"""Keeps apart the requests of different users that share an id."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.kernels import in_threads
from rankgauge.base.ragged import chunks
from rankgauge.base.results import Finding
from rankgauge.inputs.grouping import take
from rankgauge.inputs.logs import Log, Pages


class LogByUser(Log):
    """A log in which a request belongs to one user."""

    def __init__(self, log: Log) -> None:
        vars(self).update(vars(log))

    def pages(
        self, frame: pl.DataFrame, columns: Sequence[str], first: int, tally: Counter[Any]
    ) -> Pages:
        own: Counter[Any] = Counter()
        pages = super().pages(frame, columns, first, own)
        if _may_mix_users(frame, pages) and len(reused := self._reused(frame)):
            request = pl.col("request")
            apart = pl.concat_str(request, pl.lit("\x1f"), "user", ignore_nulls=True)
            ids = pl.when(request.is_in(reused.implode())).then(apart)
            frame = frame.with_columns(request=ids.otherwise(request.cast(pl.String)))
            own = Counter(reused=len(reused))
            pages = super().pages(frame, columns, first, own)
        tally.update(own)
        return pages

    def finish(self, columns: Sequence[str], tally: Counter[Any]) -> None:
        super().finish(columns, tally)
        if tally["reused"]:
            count = counted(tally["reused"], "request id")
            message = f"Used by several users, and counted as a request of each: {count}."
            self.findings.append(Finding("reused_requests", message))

    def _reused(self, frame: pl.DataFrame) -> pl.Series:
        """An action may name another user than its impression, as it does after a login."""
        if shown := [event for event, usual in self.layout.events.items() if usual == "impression"]:
            frame = frame.filter(pl.col("event").is_in(shown))
        pairs = frame.select("request", "user").drop_nulls().unique()["request"]
        return pairs.filter(pairs.is_duplicated()).unique()


def _may_mix_users(frame: pl.DataFrame, pages: Pages) -> bool:
    """Two lists under one id lose rows to the cleaning, or lie end to end."""
    if len(pages.rows) != len(frame):
        return True
    users, starts = pages.rows["user"], pages.starts

    def ends_agree(run: slice) -> bool:
        return take(users, starts[run]).equals(take(users, starts[1:][run] - 1))

    return not all(in_threads(ends_agree, chunks(starts)))
