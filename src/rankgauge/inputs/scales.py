"""The columns in which a truth from ``judge`` says what its grades are. They survive a file."""

from collections.abc import Collection
from enum import StrEnum

SCALE = "grade_scale"
# Each of these columns says how far a grade moves under an error common to all queries.
CURVE_ERROR = "curve_error"  # The examination curve is off by a standard error.
RESCALE_ERROR = "rescale_error"  # So is the factor that puts behaviour on the labels' scale.
LABEL_GAP = "label_gap"  # Labels that follow the logged order give way to behaviour.
SHARED_ERRORS = (CURVE_ERROR, RESCALE_ERROR, LABEL_GAP)


class Scale(StrEnum):
    """The values of the column ``grade_scale``, the least fit for a comparison first."""

    UNCORRECTED = "uncorrected"  # These carry the position bias of the log.
    SMOOTHED = "smoothed"  # Rates drawn towards a prior, the more so the lower they were shown.
    MIXED = "mixed"  # Rates beside labels, with no common unit.
    RATE = "rate"  # Gain per examination: right on average, however noisy each one is.
    MAPPED = "mapped"  # The grade of an action or a label, read like any other truth.

    @classmethod
    def of(cls, values: Collection[str | None]) -> "Scale":
        """The scale of a table whose rows state ``values``."""
        return next((scale for scale in cls if scale.value in values), cls.MAPPED)

    @property
    def flaw(self) -> str | None:
        """Why grades on this scale cannot compare rankers, and the way out."""
        return _FLAWS.get(self)


_FLAWS = {
    Scale.UNCORRECTED: "The grades are not corrected for position, so they favour the ranker that "
    "served the log. Judge a log in which items move (rankgauge.swap), or give judge a known "
    "curve with --propensity, or --no-debias if position plays no part.",
    Scale.SMOOTHED: "The grades are smoothed, which favours the ranker that served the log. Judge "
    "again without --smoothing.",
    Scale.MIXED: "Labels and grades from behaviour are on different scales, which favours the "
    "ranker whose items were labelled. Label more of the items that the log shows, or give judge "
    "--no-rescale if the scales agree.",
}
