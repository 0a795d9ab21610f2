"""What a log's kinds of event mean: whose amounts are income, and which may be unread clicks."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.logs.amounts import refusal
from rankgauge.inputs.logs.scanning import Scan
from rankgauge.inputs.logs.schema import STANDARD_ACTIONS, usual_name
from rankgauge.inputs.tables.roles import bare
from rankgauge.inputs.tables.table import Table

REFUND = r"refund|return(?!ing)|chargeback|cancel"
_UNPAID = rf"fail|declin|denied|reject|({REFUND}).*(request|initiat)"
_PAID = r"cart(purchase|checkoutcomplete)d?$|^(return|cancell?ation)fees?$"  # despite their words
_SHOPPING = (
    r"view|cart|basket|wishlist|productremoved|(begin|start|initiate)checkout|"
    r"checkout(start|step)|(payment|shipping)info"
)
_AFTER_SHOWING = rf"log(ged)?in|sign(ed)?(in|up)|identif|regist|order|checkout|payment|{REFUND}"
_EXPENSE = (
    r"cost|fees?$|latency|time$|duration|dwell|seconds|ttfb|took"  # Any event may add to one.
)
_STRAY = 0.01  # the share of an amount, or of impressions, that is too small to raise a doubt


@dataclass(frozen=True)
class Events:
    """How often each event occurs, and each amount's total on it, by ``(amount, event, sign)``."""

    counts: Counter[str] = field(default_factory=Counter)
    sizes: Counter[Any] = field(default_factory=Counter)

    @classmethod
    def of(cls, scan: Scan, table: Table, amounts: Sequence[str]) -> Self:
        parts = scan(table, ["event", *amounts], partial(_count, amounts))
        return cls(*(sum(own, Counter()) for own in zip(*parts, strict=True)))

    def signs(self, log: str, amount: str) -> tuple[dict[str, int], list[Finding]]:
        """The events whose ``amount`` is no sale: -1 for an unsigned refund, 0 for a mere price."""
        held = Counter[str]()
        for (name, event, _), size in self.sizes.items():
            held[event] += size * (name == amount)
        unpaid, rest = _matching(_UNPAID, +held), (+held).keys() - _matching(_PAID, held)
        refunds = _matching(REFUND, rest - {*unpaid})
        prices = _matching(_SHOPPING, rest - {*unpaid, *refunds})
        sales = sorted((+held).keys() - {*unpaid, *refunds, *prices})
        sales, prices = (sales, sorted(prices + unpaid)) if sales else (prices, unpaid)
        if not sales or re.search(_EXPENSE, bare(amount)):
            return {}, []
        early = [event for event in sales if usual_name(event) in ("impression", "click")]
        if early != sales and sum(held[event] for event in early) > _STRAY * held.total():
            raise refusal(
                amount,
                f"{log}: {amount!r} is on {early[0]!r} events as well as on purchases. There it "
                "could be the item's price, or income such as an advert's. Leave a price blank, "
                "and give such income its own column.",
            )
        unsigned = [event for event in refunds if self.sizes[amount, event, True]]
        for event in (event for event in unsigned if self.sizes[amount, event, False]):
            raise refusal(
                amount,
                f"{log}: {amount!r} is negative on some {event!r} events and positive on others, "
                "which could be refunds too or undo one. Make every refund negative, and give "
                "the others another event name.",
            )
        notes = {
            "refunds": (unsigned, f"Taken off {amount!r}, as refunds"),
            "prices": (prices, f"Not counted in {amount!r}, as nothing was sold"),
        }
        return dict.fromkeys(unsigned, -1) | dict.fromkeys(prices, 0), [
            Finding(code, f"{what}: the amounts on {', '.join(events)} events.")
            for code, (events, what) in notes.items()
            if events
        ]

    def reactions(self, actions: Sequence[str]) -> list[str]:
        """The events that follow a showing, even where they name no item."""
        acts = [e for e in self.counts if usual_name(e) in (*STANDARD_ACTIONS, *actions)]
        return [*acts, *_matching(_AFTER_SHOWING, self.counts)]

    def unread(self, actions: Sequence[str]) -> Counter[str]:
        """The events of unknown meaning, which could be clicks."""
        known = {*self.reactions(actions)}
        rest = (e for e in self.counts if e not in known and usual_name(e) != "impression")
        return Counter({event: self.counts[event] for event in rest})

    def refuse_unread_clicks(self, scan: Scan, table: Table, grades: Mapping[str, float]) -> None:
        """Refuse a log with no clicks to grade, in which a common event on items has no grade."""
        graded = {usual_name(name): grade for name, grade in grades.items()}
        if not graded.get("click") or "click" in map(usual_name, self.counts):
            return
        if not (unread := self.unread([*graded])):
            return
        on_items = sum(scan(table, ["event", "item"], _count_on_items), Counter[str]())
        event = max(sorted(unread), key=on_items.__getitem__)
        if on_items[event] > _STRAY * on_items.total():
            others = "".join(f",{n}={g:g}" for n, g in grades.items() if usual_name(n) != "click")
            raise InputError(
                f"{table.name} has no click event, but {on_items[event]:,} {event!r} events on "
                f"items, which have no grade. If they are its clicks, give --grades "
                f"{usual_name(event)}=1{others} (grades= in Python); if not, leave click out of "
                "the grades."
            )


def _matching(pattern: str, events: Any) -> list[str]:
    return [event for event in sorted(events) if re.search(pattern, bare(usual_name(event)))]


def _count(amounts: Sequence[str], table: Table) -> tuple[Counter[str], Counter[Any]]:
    counts, sizes = Counter[str](), Counter[Any]()
    for batch in table.batches(["event", *amounts]):
        counts.update(dict(batch["event"].drop_nulls().value_counts().iter_rows()))
        for name in amounts:
            rows = batch.select("event", size=pl.col(name).cast(pl.Float64).fill_nan(None))
            own = rows.filter(pl.col("size") != 0, pl.col("event").is_not_null())
            totals = own.group_by("event", rises=pl.col("size") > 0).agg(pl.sum("size").abs())
            sizes.update({(name, event, rises): size for event, rises, size in totals.rows()})
    return counts, sizes


def _count_on_items(table: Table) -> Counter[str]:
    counts = Counter[str]()
    for batch in table.batches(["event", "item"]):
        counts.update(dict(batch.drop_nulls()["event"].value_counts().iter_rows()))
    return counts
