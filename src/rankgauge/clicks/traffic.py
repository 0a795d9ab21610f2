"""Reduces a log to the counts that click models need, and a sample of requests to test them on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.clicks.shuffled import RANDOM_ORDER, SHUFFLED_LENGTH, shuffled_lengths
from rankgauge.clicks.sums import Sums
from rankgauge.clicks.users import Users, count_people
from rankgauge.inputs.logs import Log, Pages, open_log
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.schemas import Role

HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 20_000
# The models that rest on an experiment: the column that records it, and what stands in for the
# query and item. Chance made those rows equally attractive wherever they landed.
EXPERIMENTS = {
    "swaps": ("original_position", ["length", "original_position"]),
    "random": (RANDOM_ORDER.name, [SHUFFLED_LENGTH]),
}

_ORIGINAL = Role("original_position", "number", ("original_rank", "unswapped_position"))
_COUNTS = {
    "shown": pl.len(),
    "clicks": pl.sum("click"),
    "examined": pl.sum("examined"),  # at or above the request's last click, or on a page with none
    "last": pl.sum("last"),
}


def open_clicks(source: Any, reading: Reading, *extra: Role) -> Log:
    log = open_log(source, reading, actions=["click"], extra=[_ORIGINAL, RANDOM_ORDER, *extra])
    if "position" not in log.columns:
        raise InputError(
            f"{log.name} has no position column, so it says nothing about position bias. Log "
            "where each item was shown, or name that column with --column position=NAME."
        )
    return log


def owner(log: Log, per: str | None) -> str:
    """What grades or attractiveness belong to: ``per``, or else the query, the user or the item."""
    if per is not None and per not in log.columns:
        raise InputError(f"{log.name} has no {per} column. Name it with --column {per}=NAME.")
    return per or next(name for name in ("query", "user", "item") if name in log.columns)


@dataclass(frozen=True)
class Traffic:
    """Counts by pair and position, and the same for each experiment that the log records."""

    pair: list[str]
    counts: pl.DataFrame
    experiments: Mapping[str, pl.DataFrame]
    sample: pl.DataFrame
    asked: pl.DataFrame  # how many requests each query has
    users: Users | None = None

    @property
    def columns(self) -> list[str]:
        """What the counts were made from."""
        return _columns(self.pair, self.experiments)

    @property
    def tables(self) -> dict[str, tuple[pl.DataFrame, list[str]]]:
        """The counts and the pair that each position-based model is fitted to."""
        own = {name: (counts, EXPERIMENTS[name][1]) for name, counts in self.experiments.items()}
        return {"pbm": (self.counts, self.pair)} | own

    @property
    def requests(self) -> int:
        return int(self.asked["requests"].sum())

    @classmethod
    def of(cls, log: Log, per: str, max_requests: int | None = None) -> Self:
        """Robots and shared ids are left out, which takes a second pass if there are any."""
        pair = list(dict.fromkeys([per, "item"]))
        recorded = [name for name, (column, _) in EXPERIMENTS.items() if column in log.columns]
        count = partial(cls._count, pair=pair, recorded=recorded)
        traffic, users = count_people(log, _columns(pair, recorded), count, max_requests)
        return replace(traffic, users=users)

    @classmethod
    def _count(cls, parts: Iterable[Pages], pair: list[str], recorded: list[str]) -> Self:
        per = pair[0]
        counts = Sums([*pair, "position"])
        experiments = {name: Sums([*EXPERIMENTS[name][1], "position"]) for name in recorded}
        samples: list[pl.DataFrame] = []
        asked, highest = Sums([per]), int(HELD_OUT_SHARE * 2**64)
        for pages in parts:
            rows, lengths = model_rows(pages), np.diff(pages.starts)
            heads = rows.select(*{"request", per})[pages.starts[:-1]]
            asked.add(heads, requests=pl.len())
            counts.add(rows, **_COUNTS)
            for name, sums in experiments.items():
                sums.add(rows.drop_nulls(["item", *EXPERIMENTS[name][1]]), **_COUNTS)
            # The requests with the lowest hashes are the same however the log is ordered or cut.
            hashes = heads["request"].cast(pl.String).hash().to_numpy()
            earlier = [sample["request_hash"].unique().to_numpy() for sample in samples]
            if len(drawn := np.concatenate([hashes[hashes <= highest], *earlier])) > MOST_HELD_OUT:
                highest = int(np.partition(drawn, MOST_HELD_OUT - 1)[MOST_HELD_OUT - 1])
            chosen = hashes <= highest
            request_hash = np.repeat(hashes[chosen], lengths[chosen])
            samples.append(
                rows.filter(np.repeat(chosen, lengths)).with_columns(request_hash=request_hash)
            )
            samples = [
                pl.concat(samples, how="vertical_relaxed").filter(pl.col("request_hash") <= highest)
            ]
        totals = counts.total().drop_nulls("item")
        sample = samples[0].drop_nulls("item")
        counted = {name: sums.total() for name, sums in experiments.items()}
        return cls(pair, totals, counted, sample, asked.total())

    def without_sample(self) -> Self:
        """The counts less the sample, whose ``cell`` column gives each row's index in them."""
        counts, cells = _less(self.counts, self.sample, self.pair)
        experiments = {
            name: _less(own, self.sample.drop_nulls(pair), pair)[0]
            for name, (own, pair) in self.tables.items()
            if name in self.experiments
        }
        sample = self.sample.with_columns(cells)
        return replace(self, counts=counts, experiments=experiments, sample=sample)


def _less(
    counts: pl.DataFrame, rows: pl.DataFrame, pair: list[str]
) -> tuple[pl.DataFrame, pl.Series]:
    keys = [*pair, "position"]
    wanted = rows.select(keys).cast({key: counts.schema[key] for key in keys})
    touched = counts.select(keys).with_row_index("cell").join(wanted, keys, "semi")
    cells = wanted.join(touched, keys, maintain_order="left")["cell"]
    taken = rows.group_by(cells).agg(**_COUNTS)
    at = taken["cell"]
    less = (counts[n].clone().scatter(at, counts[n].gather(at) - taken[n]) for n in _COUNTS)
    return counts.with_columns(less), cells


def _columns(pair: list[str], experiments: Iterable[str]) -> list[str]:
    return [*pair, "click", *(EXPERIMENTS[name][0] for name in experiments)]


def model_rows(pages: Pages) -> pl.DataFrame:
    """The rows with what the models count them by.

    ``last`` flags each request's last click, and ``examined`` the rows up to it.
    """
    starts, size = pages.starts, len(pages.rows)
    clicked = np.concatenate([[-1], pages.rows["click"].arg_true().to_numpy()])
    final = clicked[np.searchsorted(clicked, starts[1:]) - 1]
    ends = starts[1:][final >= starts[:-1]]
    final = final[final >= starts[:-1]]
    last, skipping = np.zeros(size, np.bool_), np.zeros(size + 1, np.int8)
    last[final] = True
    skipping[final + 1] = 1
    skipping[ends] -= 1
    rows = pages.rows.with_columns(last=last, examined=skipping[:-1].cumsum(dtype=np.int8) == 0)
    if RANDOM_ORDER.name in rows.columns:
        rows = rows.with_columns(shuffled_lengths(pages))
    if _ORIGINAL.name not in rows.columns:
        return rows
    # A short list can be swapped in fewer ways, so lengths stay apart.
    return rows.with_columns(length=np.diff(starts).repeat(np.diff(starts)))
