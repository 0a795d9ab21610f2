"""The options of a search. Nothing heavy is imported here."""

import os
from dataclasses import dataclass

from rankgauge.base.calling import Requesting
from rankgauge.base.options import capped, option, whole
from rankgauge.live.runs import USUAL_DEPTH

DEEPEST = 100_000


@dataclass(frozen=True)
class Searching(Requesting):
    """Options of a search. Each is also a key of the engine's file, which they override."""

    k: int | None = option(
        None,
        f"results to fetch for each query (default: {USUAL_DEPTH})",
        capped(whole(1), DEEPEST),
        flag="-k --k",
    )
    page_size: int | None = option(
        None, "most results to ask for in one request (default: 1000, if it can page)", whole(1)
    )
    resume: str | None = option(
        None,
        "a file that keeps finished queries until all are done, so that a rerun skips them",
        os.fspath,
        also=[os.PathLike[str]],
    )
