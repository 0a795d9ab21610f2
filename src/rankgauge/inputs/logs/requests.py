"""Makes request ids for a log that has none, or whose ids span several lists."""

from collections.abc import Mapping

import polars as pl

from rankgauge.inputs.logs.pages import Pages


def may_mix_users(frame: pl.DataFrame, pages: Pages) -> bool:
    """Two lists under one id lose rows to the cleaning, or lie end to end."""
    if len(pages.rows) != len(frame):
        return True
    return not pages.heads("user").equals(pages.values_at("user", pages.starts[1:] - 1))


def by_user(frame: pl.DataFrame, events: Mapping[str, str]) -> tuple[pl.DataFrame, int]:
    """Split each request that was shown to several users; and how many those are.

    An action may name another user than its impression, as it does after a login.
    """
    shown = [event for event, usual in events.items() if usual == "impression"]
    rows = frame.filter(pl.col("event").is_in(shown)) if shown else frame
    ids = rows.select("request", "user").drop_nulls().unique()["request"]
    if (reused := ids.filter(ids.is_duplicated()).unique()).is_empty():
        return frame, 0
    request = pl.col("request")
    apart = pl.concat_str(request, pl.lit("\x1f"), "user", ignore_nulls=True)
    own = pl.when(request.is_in(reused.implode())).then(apart).otherwise(request.cast(pl.String))
    return frame.with_columns(request=own), len(reused)


def by_query(frame: pl.DataFrame) -> pl.DataFrame:
    """Split each session by query. An event with no query belongs to the search before it."""
    query = pl.col("query")
    if frame["query"].has_nulls():
        frame = frame.with_columns(query.forward_fill().backward_fill().over("request"))
    return frame.with_columns(request=pl.concat_str("request", query.fill_null(""), separator="\t"))


def by_impression(frame: pl.DataFrame, events: Mapping[str, str]) -> pl.DataFrame:
    """Split the events of each item, which share ``request``, into one request per impression.

    An action takes the latest impression before it that no later action of its kind needs, or
    else the next free one. It keeps to its own position if all the item's events state one.
    """
    if "time" in frame.columns:
        frame = frame.sort("time", maintain_order=True)
    kind, key, nth = pl.col("#kind"), pl.col("#key"), pl.col("#nth")
    shown, position = kind == "impression", pl.lit(None)
    if "position" in frame.columns:
        position = pl.when(pl.col("position").is_not_null().all().over("request")).then("position")
    number = (nth + (pl.col("#before") - nth).cum_min(reverse=True).over(key, kind)).clip(nth)
    if "impression" in events.values():
        number = number.clip(upper_bound=shown.sum().over(key))
    numbered = (
        frame.with_columns(
            pl.col("event").replace(events).alias("#kind"),
            pl.concat_str("request", position, ignore_nulls=True).alias("#key"),
        )
        .with_columns(
            pl.int_range(1, pl.len() + 1).over(key, kind).alias("#nth"),
            shown.fill_null(False).cum_sum().over(key).alias("#before"),
        )
        .with_columns(request=pl.concat_str(key, number, separator="#"))
    )
    return numbered.select(frame.columns)
