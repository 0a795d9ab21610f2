"""Keeps the sums of each user, and the summary of them that a verdict rests on."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rankgauge.experiments.exclusions import (
    Activity,
    SetAside,
    extreme_ids,
    in_experiment,
    limits_for,
)
from rankgauge.experiments.summary import Cell, Summary, summarise
from rankgauge.experiments.teams import Teams
from rankgauge.monitor.experiment import StoredExperiment
from rankgauge.monitor.storage.blocks import KEYS, UserBlocks
from rankgauge.monitor.storage.packing import pack, unpack
from rankgauge.monitor.teams import design_names
from rankgauge.statistics.moments import Moments

EARLIER_GROUP = 0  # Its rows hold the entries of ``Design.earlier``, in place of sums.


class UserSums:
    def __init__(self, experiment: StoredExperiment) -> None:
        self._experiment, self._tables = experiment, experiment.tables
        self._design = design = experiment.design
        self._columns = [*experiment.sums, *design.earlier[len(experiment.sums) :]]
        self._blocks = UserBlocks(self._tables, self._columns)
        # The summary is made again from the users' sums when either of these has changed.
        self._shape = [list(design.entries), sorted(design.experiment.split or ())]
        blob = self._tables.state("summary")
        if blob and (stored := unpack(blob))["shape"] == self._shape:
            self.summary = self._restore(stored)
        else:
            parts = (self._summarise(*self._frames(rows)) for rows in self._blocks)
            self.summary = sum(parts, Summary())
            self._save()

    def add(self, changes: pl.DataFrame) -> None:
        """Add signed sums, and replace the touched users' part of the summary."""
        for before, after in self._blocks.add(changes):
            new, old = (self._summarise(*self._frames(rows)) for rows in (after, before))
            outside = self.summary.set_aside.outside + new.set_aside.outside - old.set_aside.outside
            self.summary = replace(self.summary + new - old, set_aside=SetAside(outside))
        self._save()

    def tested(self) -> Summary:
        """The summary without extreme ids. They stay stored, as the limits move with the data."""
        limits = limits_for(self.summary.activity, self._design.experiment.max_requests)
        if not limits.passed_by(self.summary.activity):
            return self.summary
        sums, earlier = self._frames(self._blocks.busy(int(min(limits))))
        users, _ = self._in_experiment(sums)
        extreme, found = extreme_ids(users, limits)
        rest = self.summary - summarise(users.filter(extreme), self._design, earlier=earlier)
        set_aside = self.summary.set_aside + replace(found, busiest=())  # Ids are hashed.
        return replace(rest, set_aside=set_aside, limits=limits)

    def _frames(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        """The sums in these rows, and the earlier values if any were loaded."""
        sums, names = rows.select(*KEYS, *self._experiment.sums), self._design.earlier
        if not names:
            return sums, None
        is_earlier = pl.col("group") == EARLIER_GROUP
        earlier = rows.filter(is_earlier).select(
            "user", **dict(zip(names, self._columns, strict=False))
        )
        return sums.filter(~is_earlier), earlier

    def _in_experiment(self, users: pl.DataFrame) -> tuple[pl.DataFrame, SetAside]:
        if isinstance(self._design, Teams):
            users = users.rename(design_names(self._design.teams))
        unseen = {name: pl.lit(0.0) for name in self._design.sums if name not in users.columns}
        users = users.filter(pl.col("requests") > 0).with_columns(**unseen)
        labelled = users.join(self._experiment.labels, on="group")
        return in_experiment(labelled, self._design.experiment.split)

    def _summarise(self, users: pl.DataFrame, earlier: pl.DataFrame | None) -> Summary:
        users, set_aside = self._in_experiment(users)
        return replace(summarise(users, self._design, earlier=earlier), set_aside=set_aside)

    def _save(self) -> None:
        summary = self.summary
        stored = {
            "shape": self._shape,
            "cells": list(summary.moments),
            "moments": np.array([[own.products, own.centres] for own in summary.moments.values()]),
            "histograms": summary.histograms,
            "activity": [[*own, ids] for own, ids in summary.activity.items()],
            "outside": summary.set_aside.outside,
        }
        self._tables.put_state("summary", pack(stored))

    def _restore(self, stored: dict[str, Any]) -> Summary:
        moments = (Moments(self._design.entries, *own) for own in stored["moments"])
        return Summary(
            dict(zip((Cell(*cell) for cell in stored["cells"]), moments, strict=True)),
            stored["histograms"],
            Counter({Activity(*own): ids for *own, ids in stored["activity"]}),
            SetAside(Counter(stored["outside"])),
        )
