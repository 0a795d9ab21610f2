"""Positions, pages and amounts of synthetic logs, through frames and files in small batches."""

import json

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge import InputError
from rankgauge.inputs.files import stored
from rankgauge.inputs.keys import spilling
from rankgauge.inputs.logs import open_log
from rankgauge.inputs.tables import frames
from rankgauge.inputs.tables.schemas import Role

REQUESTS = 600
request, position = pl.col("request"), pl.col("position")


def clean(lengths=(5,)):
    random = np.random.default_rng(0)
    sizes = random.choice(lengths, REQUESTS)
    ids = np.repeat(np.arange(REQUESTS), sizes)
    places = np.concatenate([np.arange(1, size + 1) for size in sizes])
    return pl.DataFrame(
        {
            "request": ids,
            "user": ids // 2,
            "variant": np.where(ids // 2 % 2, "b", "a"),
            "item": places + 100 * (ids % 7),
            "position": places,
            "click": (random.random(len(ids)) < 0.5 / places).astype(int),
        }
    )


def shuffled(log):
    return log.sample(fraction=1, shuffle=True, seed=0)


def as_events(log):
    clicks = log.filter(click=1).with_columns(event=pl.lit("click"))
    return pl.concat([log.with_columns(event=pl.lit("impression")), clicks]).drop("click")


@pytest.fixture(params=["frame", "lazy", "jsonl"])
def read(request, tmp_path, monkeypatch):
    """Gives a log's cleaned rows and its findings' codes."""
    monkeypatch.setattr(stored, "BLOCK", 1 << 16)
    monkeypatch.setattr(frames, "BATCH_ROWS", 1000)
    monkeypatch.setattr(spilling, "BUDGET", 1 << 18)

    def run(log, *amounts):
        source = log.lazy() if request.param == "lazy" else log
        if request.param == "jsonl":
            rows = ({k: v for k, v in row.items() if v is not None} for row in log.to_dicts())
            (source := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
        extra = [Role(name, "number", required=True, nullable=True) for name in amounts]
        opened = open_log(source, extra=extra)
        parts = [pages.rows for pages in opened.parts(["variant", "user", "click", *amounts])]
        rows = pl.concat(parts, how="vertical_relaxed").cast({"request": int, "item": int})
        return rows.sort("request", "position"), {finding.code for finding in opened.findings}

    return run


def ranking(rows):
    return rows.select("request", "item", "position").sort("request", "position").rows()


@pytest.mark.parametrize("name", ["serp_pos", "n", "ListIdx"])
@pytest.mark.parametrize("shape", [shuffled, as_events])
def test_a_column_that_could_be_the_position_is_not_overlooked(read, name, shape):
    with pytest.raises(InputError, match=f"--column position={name}"):
        read(shape(clean()).rename({"position": name}))


def test_other_numbers_are_not_taken_for_the_position(read):
    random, log = np.random.default_rng(0), clean()
    others = {"price": random.integers(0, 500, len(log)), "stars": random.integers(1, 6, len(log))}
    others |= {"index": np.arange(len(log)), "user_rank": log["user"] % 3}
    rows, codes = read(log.drop("position").with_columns(**others))
    assert ranking(rows) == ranking(log) and "row_order" in codes


MIXES = {
    "variant is": pl.col("variant") == "b",
    "device is": pl.col("device") == "phone",
    "time is|request is": request > 400,
    "": request.hash() % 3 == 0,
}


@pytest.mark.parametrize("cause", MIXES)
@pytest.mark.parametrize("lengths", [(5,), (2, 3, 5, 6)])
def test_sources_that_count_differently_are_refused(read, cause, lengths):
    device = pl.when(request % 5 < 3).then(pl.lit("phone")).otherwise(pl.lit("desktop"))
    log = clean(lengths).with_columns(device=device, time=request + 10**9)
    log = shuffled(log.with_columns(position - MIXES[cause].cast(int)))
    with pytest.raises(InputError, match="counts positions from 0"):
        read(log)


def test_a_log_of_clicks_alone_is_checked_too(read):
    log = clean().filter(click=1).with_columns(position - (pl.col("variant") == "b").cast(int))
    with pytest.raises(InputError, match="variant is a"):
        read(log)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("lacking", [request % 3 == 0, request < 200])
def test_requests_may_lack_their_top_item(read, first, lacking):
    log = clean((3, 5)).filter(~lacking | (position > 1))
    assert ranking(read(log.with_columns(position - 1 + first))[0]) == ranking(log)


def test_lists_of_many_lengths_may_lack_their_top_item():
    for seed in range(10):
        log = clean(range(2, 200)).filter((request.hash(seed) % 4 > 0) | (position > 1))
        (pages,) = open_log(log.with_columns(position - 1)).parts()
        assert pages.rows["position"].equals(log["position"])


def test_a_flag_that_starts_late_is_named(read):
    late = pl.when(request > 500)
    assert "other_columns" in read(clean().with_columns(liked=late.then(True)))[1]
    assert "other_columns" not in read(clean().with_columns(note=late.then("item")))[1]


def test_only_impressions_say_where_positions_start(read):
    log = as_events(clean()).with_columns(position - (pl.col("event") == "click").cast(int))
    assert ranking(read(log)[0]) == ranking(clean())


def paged(own_ids):
    """A log with pages of five, and the same with positions that restart."""
    log = clean((5, 5, 5, 5, 8, 10, 13)).with_columns(page=(position - 1) // 5)
    log = log.with_columns(request * 10 + pl.col("page") * own_ids)
    return log, shuffled(log.with_columns(position - 5 * pl.col("page")))


PAGE = pl.col("page")
SPELLINGS = [
    {"page": PAGE + 1},
    {"pageIndex": PAGE, "position": position - 1},
    {"page_number": pl.when(PAGE > 0).then(PAGE + 1)},
    {"offset": PAGE * 5},
    {"start": PAGE * 5 + 1},
    {"page": PAGE + 1, "position": position + 5 * PAGE},
]


@pytest.mark.parametrize("own_ids", [False, True])
@pytest.mark.parametrize("columns", SPELLINGS)
def test_later_pages_keep_their_depth(read, own_ids, columns):
    log, restarting = paged(own_ids)
    source = restarting.with_columns(**columns).drop({"page"} - columns.keys())
    assert ranking(read(source)[0]) == ranking(log)


def test_any_column_can_be_named_as_the_page(tmp_path, command):
    log, restarting = paged(False)
    restarting.rename({"page": "screen"}).write_csv(path := tmp_path / "log.csv")
    assert "--column page=NAME" in command("abtest", path).err
    found, want = rg.abtest(path, columns={"page": "screen"}), rg.abtest(log)
    assert found.effects[0].difference == pytest.approx(want.effects[0].difference)


def test_a_search_event_can_state_the_page(read):
    log, restarting = paged(True)
    events = as_events(restarting)
    searches = events.unique("request").with_columns(event=pl.lit("search"), item=None)
    source = pl.concat([events.with_columns(page=None), searches], how="vertical_relaxed")
    assert ranking(read(source)[0]) == ranking(log)


@pytest.mark.parametrize("own_ids", [False, True])
def test_page_sizes_that_differ(read, own_ids):
    size = pl.when(variant="a").then(3).otherwise(6)
    log = clean((6, 12)).with_columns(page=(position - 1) // size + 1, page_size=size)
    log = log.with_columns(request * 10 + PAGE * own_ids)
    source = log.with_columns(position - size * (PAGE - 1))
    assert ranking(read(source)[0]) == ranking(log)
    if own_ids:
        with pytest.raises(InputError, match="pages of 3 and of 6 items"):
            read(source.drop("page_size"))
    else:
        assert ranking(read(source.drop("page_size"))[0]) == ranking(log)


def test_a_second_list_with_no_page_column_is_refused(read):
    again = clean().filter(request < 15).with_columns(pl.col("item") + 50)
    with pytest.raises(InputError, match=r"restart within 15 requests.*page or offset"):
        read(pl.concat([clean(), again]))


def test_pages_of_a_log_of_clicks_alone(read):
    log, restarting = (rows.filter(click=1) for rows in paged(False))
    assert ranking(read(restarting)[0]) == ranking(log)


def test_an_unclear_first_page_is_refused(read):
    log = paged(True)[1]
    for page in (pl.when(PAGE > 0).then(PAGE), PAGE + (pl.col("variant") == "b")):
        with pytest.raises(InputError, match="could be the first page"):
            read(log.with_columns(page=page))


def test_a_variant_whose_actions_all_miss_is_refused(read):
    misspelt = (pl.col("event") == "click") & (pl.col("variant") == "b")
    with pytest.raises(InputError, match="no action of the variant 'b'"):
        read(as_events(clean()).with_columns(pl.col("item") + 50 * misspelt))


def test_columns_that_only_sound_like_paging_are_left_alone(read):
    log = clean().with_columns(page=pl.lit("home"), offset=pl.row_index(), start=request + 10**9)
    assert ranking(read(log)[0]) == ranking(clean())


def test_every_amount_reaches_its_request(read):
    random, log = np.random.default_rng(1), clean()
    some = log.sample(30, seed=1).with_columns(click=0)
    ghosts = some.with_columns(item=999, position=None)
    orders = some.with_columns(item=None, position=None, user=None, variant=None)
    log = pl.concat(
        [log, some, ghosts, orders, some.with_columns(item=998)], how="vertical_relaxed"
    )
    revenue = np.where(random.random(len(log)) < 0.5, random.normal(9, 20, len(log)), np.nan)
    log = shuffled(log.with_columns(revenue=pl.Series(revenue).fill_nan(None)))

    def totals(rows):
        return rows.group_by("request").agg(pl.sum("revenue")).sort("request")["revenue"]

    assert np.allclose(totals(read(log, "revenue")[0]), totals(log))


def test_an_amount_that_could_mean_two_things_is_refused(read):
    total, log = request % 37 + 1.5, clean()
    for revenue in (total, total * pl.col("click"), (request % 9 == 0) * 50):
        with pytest.raises(InputError, match="request's total or each row's own"):
            read(log.with_columns(revenue=revenue), "revenue")
    log = log.with_columns(revenue=pl.col("click") * 50)
    twice = pl.concat([log, log[:100]])
    with pytest.raises(InputError, match="logged twice or two equal amounts"):
        read(twice, "revenue")
    rows, _ = read(twice.with_row_index("order_id"), "revenue")
    assert rows["revenue"].sum() == twice["revenue"].sum()


def test_a_latency_counts_once_for_its_request(read):
    rows, _ = read(clean().with_columns(latency_ms=request + 1), "latency_ms")
    assert rows["latency_ms"].sum() == REQUESTS * (REQUESTS + 1) / 2


def test_amounts_with_no_request_are_refused(read):
    events = as_events(clean()).with_columns(revenue=(pl.col("event") == "click") * 2)
    lost = events.filter(event="click")[:50].with_columns(request=None)
    with pytest.raises(InputError, match="'revenue' is on events with no request id"):
        read(pl.concat([events, lost], how="vertical_relaxed"), "revenue")


@pytest.mark.parametrize("shape", [shuffled, as_events])
@pytest.mark.parametrize("blank", [None, ""])
def test_requests_with_no_variant_are_set_aside(read, shape, blank):
    outside = pl.col("user") % 5 == 0
    rows, codes = read(
        shape(clean().with_columns(pl.when(~outside).then("variant").otherwise(pl.lit(blank))))
    )
    assert ranking(rows) == ranking(clean().filter(~outside)) and "no_variant" in codes


@pytest.mark.parametrize("late", ['"late": 1', '"late" : true', '"a": {"late": "1"}'])
def test_a_json_key_may_first_appear_anywhere(tmp_path, monkeypatch, late):
    monkeypatch.setattr(stored, "BLOCK", 1 << 10)
    lines = [f'{{"request": {n}, "item": 1, "click": 0' for n in range(200)]
    lines[150] += f", {late}"
    (path := tmp_path / "log.jsonl").write_text("}\n".join([*lines, ""]))
    name = "a.late" if "{" in late else "late"
    (pages,) = open_log(path, actions=[name]).parts([name])
    assert pages.rows[name].arg_true().to_list() == [150]


@pytest.mark.parametrize(
    ("times", "want"),
    [([20240131143000, 20240201000000], "2024-02-01"), ([202401311430], "2024-01-31 14:30")],
)
def test_compact_times_are_not_milliseconds(times, want):
    log = pl.DataFrame({"item": 1, "time": times})
    assert str(open_log(log).latest()).startswith(want)
    with pytest.raises(InputError, match="cannot be 0"):
        open_log(pl.DataFrame({"item": 1, "time": [20240131] * 20 + [0]})).latest()


def empty_logs(folder):
    log = clean().with_columns(query=1, liked=0)
    unshown = log.with_columns(position=None)
    for number, rows in enumerate([log[:0], as_events(log)[:0], log.drop("position")[:0], unshown]):
        for suffix in ("csv", "parquet", "json", "ndjson"):
            getattr(rows, f"write_{suffix}")(path := folder / f"{number}.{suffix}")
            yield path
        yield from (rows, rows.lazy(), rows.to_dicts(), rows.to_dict(as_series=False))
    yield as_events(log).with_columns(request=None)
    for number, text in enumerate(
        ['{"index": {"_index": "ubi_events"}}', '{"hits": {"hits": []}}']
    ):
        (path := folder / f"ubi{number}.json").write_text(text)
        yield path


@pytest.mark.parametrize("name", ["abtest", "judge", "position_bias"])
def test_a_log_with_nothing_in_it_is_bad_input(tmp_path, command, name):
    for log in empty_logs(tmp_path):
        with pytest.raises(InputError):
            getattr(rg, name)(log)
    assert command(name.removeprefix("position_"), tmp_path / "0.csv").status == 2
