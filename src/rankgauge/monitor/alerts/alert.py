"""An alert, from its onset to its end, and its wording."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from rankgauge.base.display import printable
from rankgauge.monitor.options import DAY

CODES = ("missing_data", "missing_actions", "mix_shift", "quality_drop")
LASTING = 7 * DAY  # A change that goes on for so long becomes the usual level.


@dataclass
class Alert:
    """Times are epoch seconds. The figures are requests for ``missing_data``, and else nDCG."""

    code: str
    variant: str  # empty where the whole experiment has stopped
    onset: int
    period: int  # the start of the period that raised it
    observed: float = 0.0
    expected: float = 0.0
    season: str = "none"  # what had been learnt by then: weekly, daily or none
    state: str = "active"  # or recovering; once it has an end, recovered or lasting
    end: int | None = None

    @property
    def size(self) -> float:
        """The change as a fraction of the usual figure: -0.25 for a drop by a quarter."""
        return self.observed / self.expected - 1 if self.expected else -1.0

    def finish(self, end: int, state: str = "recovered") -> None:
        self.end, self.state = end, state

    def to_dict(self) -> dict[str, Any]:
        times = {name: timestamp(getattr(self, name)) for name in ("onset", "period", "end")}
        return asdict(self) | times | {"size": self.size, "message": printable(self._message())}

    def _message(self) -> str:
        when = f"since {_readable(self.onset)}"
        if self.end is not None and self.state == "recovered":
            when = f"from {_readable(self.onset)} to {_readable(self.end)}"
        if not self.variant:
            return f"No new request {'has arrived' if self.end is None else 'arrived'} {when}."
        levels = f"{self.observed:.4f} where {self.expected:.4f} is usual"
        what = {
            "missing_data": f"{self.observed:,.0f} requests {when}, where at least "
            f"{self.expected:,.0f} are usual.",
            "missing_actions": f"no action on any request {when}. Check the click tracking.",
            "mix_shift": f"a shift in the traffic mix alone moved nDCG by {self.size:+.0%} {when}: "
            f"{levels}.",
            "quality_drop": f"nDCG dropped by {-self.size:.0%} {when}: {levels} for the time and "
            "traffic mix.",
        }
        outcome = {
            "recovering": " It is recovering.",
            "lasting": " It did not recover, and is now taken as usual.",
        }
        return f"{self.variant}: {what[self.code]}{outcome.get(self.state, '')}"


def timestamp(seconds: float | None) -> str | None:
    """ISO 8601 text in UTC."""
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _readable(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")
