"""The arm of a log whose lists were shown in random order.

Every position of a shuffled list holds an equally attractive item on average, so click rates by
position give the curve, although no query or item is ever seen twice. Long lists may hold better
or worse items than short ones, so only lists of one length are compared.
"""

import numpy as np
import polars as pl

from rankgauge.inputs.logs import Pages
from rankgauge.inputs.tables.schemas import Role, words

RANDOM_ORDER = Role(
    "random_order",
    "flag",
    words("""random_bool is_random randomised randomized is_randomised is_randomized shuffled
        is_shuffled"""),
    nullable=True,
)
SHUFFLED_LENGTH = "shuffled_length"


def shuffled_lengths(pages: Pages) -> pl.Series:
    """For each row the length of its list, or null if that was not shuffled.

    One row may flag its request. A list with rows flagged both ways was only partly shuffled.
    """
    flags, lengths = pages.rows[RANDOM_ORDER.name].cast(pl.Boolean), np.diff(pages.starts)
    said, denied = (
        np.logical_or.reduceat(each.fill_null(False).to_numpy(), pages.starts[:-1])
        for each in (flags, ~flags)
    )
    own = pl.Series(SHUFFLED_LENGTH, (lengths * (said & ~denied)).repeat(lengths))
    return own.replace(0, None)
