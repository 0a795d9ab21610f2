import gzip
import json
import random

import numpy as np
import polars as pl
import pytest

from rankgauge import InputError
from rankgauge.inputs.logs import open_log
from rankgauge.inputs.tables.schemas import Role


def read(source, *columns, **how):
    """Each request's (item, position, *columns) rows, and the findings by code."""
    log, found = open_log(source, **how), {}
    for pages in log.parts(columns):
        for start, end in zip(pages.starts[:-1], pages.starts[1:], strict=True):
            rows = pages.rows[int(start) : int(end)]
            assert rows["request"].n_unique() == 1 and rows["request"][0] not in found
            found[rows["request"][0]] = rows.select("item", "position", *columns).rows()
    return found, {finding.code: finding.message for finding in log.findings}


def frame(columns, *rows):
    return pl.DataFrame(rows, schema=columns.split(), orient="row")


WIDE = "request item position click"


def test_a_clean_log_is_not_copied():
    log = frame(WIDE, (1, 5, 1, True), (1, 6, 2, False), (2, 6, 1, False))
    (pages,) = open_log(log).parts(["click"])
    assert pages.starts.tolist() == [0, 2, 3]
    for name in ("request", "item", "position"):
        assert np.shares_memory(pages.rows[name].to_numpy(), log[name].to_numpy())


@pytest.mark.parametrize("spell", [int, "item {}".format])
@pytest.mark.parametrize("seed", range(3))
def test_messy_logs_match_a_plain_loop(spell, seed):
    draw, rows = random.Random(seed), []
    for request in range(40):
        size = draw.choice([1, 3, 10, 60])
        for position in draw.sample(range(1, 2 * size + 1), size):
            row = (request, spell(draw.randrange(3 * size) << 22), position, draw.random() < 0.3)
            rows += [row] * draw.choice([1, 1, 1, 2])
    draw.shuffle(rows)
    expected = {}
    for request, item, position, click in rows:
        best, clicked = expected.setdefault(request, {}).get(item, (position, False))
        expected[request][item] = (min(best, position), clicked or click)
    found, notes = read(frame(WIDE, *rows), "click")
    assert found == {
        request: sorted(((item, *rest) for item, rest in items.items()), key=lambda row: row[1])
        for request, items in expected.items()
    }
    assert f"{len(rows) - sum(map(len, expected.values()))} rows" in notes["repeats"]


def test_events_become_shown_items():
    log = frame(
        "request event item position user revenue",
        ("r", "Click", "b", None, None, None),
        ("r", "impression", "a", 0, "u", None),
        ("r", "impression", "b", 1, None, None),
        ("r", "click", "b", 1, None, None),
        ("r", "add_to_cart", "b", None, None, 9.5),
        ("r", "click", "ghost", 2, None, None),
        ("empty", "search", None, None, "v", None),
        (None, "click", "a", 0, "w", None),
        ("anonymous", "impression", "a", 0, None, None),
    )
    revenue = Role("revenue", "number", required=True, nullable=True)
    found, notes = read(log, "click", "cart", "user", "revenue", extra=[revenue])
    assert found == {
        "r": [("a", 1, False, False, "u", 0), ("b", 2, True, True, "u", 9.5)],
        "empty": [(None, 1, False, False, "v", 0)],
    }
    for code in ("repeats", "never_shown", "no_request", "incomplete_requests"):
        assert notes[code].endswith(": 1 row.")
    assert {"positions_from_zero", "other_events"} < set(notes)


def test_events_without_impressions_keep_their_clicks_and_searches():
    rows = [(1, "click", 7, 3), (1, "purchase", 7, None), (2, "search", None, None)]
    found, notes = read(frame("request event item position", *rows), "click", "purchase")
    assert found == {1: [(7, 3, True, True)], 2: [(None, 1, False, False)]}
    assert "no_impressions" in notes


def test_actions_that_never_meet_an_impression_are_refused():
    log = frame(
        "request event item position",
        (1, "impression", 7, 1),
        (1, "click", 8, 2),
        (2, "click", 7, 1),
    )
    with pytest.raises(InputError, match="no action is on an item that its request showed"):
        read(log, "click")
    found, _ = read(log.with_columns(pl.col("event").replace("impression", "none")), "click")
    assert found == {1: [(7, 1, False), (8, 2, True)], 2: [(7, 1, True)]}


def test_an_impression_column_is_a_flag_and_not_a_total():
    columns = "request item position impressions click"
    found, notes = read(frame(columns, (1, 7, 1, 1, 1), (1, 8, 2, 0, 0)), "click")
    assert found == {1: [(7, 1, True)]} and "never_shown" in notes
    with pytest.raises(InputError, match="250 impressions"):
        read(frame(columns, (1, 7, 1, 250, 12)), "click")


def test_the_first_position_is_settled_for_the_whole_log():
    rows = [(1, 1, 0, True), (1, 2, 1, False), (2, 1, 1, True)]
    for log in (frame(WIDE, *rows), frame(WIDE, *rows).lazy()):
        assert read(log)[0] == {1: [(1, 1), (2, 2)], 2: [(1, 2)]}


def test_a_stray_zero_does_not_shift_the_log():
    with pytest.raises(InputError, match="1 row at position 0 and 50 at position 1"):
        read(frame(WIDE, *[(n, 1, min(n, 1), False) for n in range(51)]))


def test_a_rare_clash_is_counted_and_a_common_one_refused():
    rows = [(n, 1, 1, False) for n in range(20)] + [(0, 2, 1, True)]
    found, notes = read(frame(WIDE, *rows))
    assert found[0] == [(1, 1)] and notes["position_clash"].endswith("1 row.")
    with pytest.raises(InputError, match="own request id"):
        read(frame(WIDE, rows[0], rows[-1]))


def test_missing_columns_are_assumed_aloud():
    found, notes = read(frame("request item click", (1, 9, 0), (2, 9, 0), (1, 4, 1)))
    assert found[1] == [(9, 1), (4, 2)]
    assert "row_order" in {f.code for f in _exhaust(frame("request item click", (1, 9, 0)))}
    found, notes = read(frame("userId movieId", (1, 9), (1, 4)), "click")
    assert found == {0: [(9, 1, True)], 1: [(4, 1, True)]}
    assert set(notes) == {"no_request_column", "rows_are_clicks"}


def test_without_requests_an_action_takes_the_impression_before_it():
    events = [("impression", 3), ("impression", 1), ("click", None), ("cart", None)]
    events += [("impression", 2), ("impression", 5), ("Clicked", None)]
    log = frame("item time event position", *[(7, 1e9 + n, *e) for n, e in enumerate(events)])
    for source in (log, log.reverse().lazy()):
        found, _ = read(source, "click", "cart")
        assert sorted(row[1:] for (row,) in found.values()) == [
            (1, True, True),
            (2, False, False),
            (3, False, False),
            (5, True, False),
        ]


def test_a_session_holds_a_request_for_each_query():
    wide = {"session_id": [1] * 3, "query": [*"qqp"], "item": [7, 8, 8], "position": [1, 2, 1]}
    rows = [(1, "q", 7, 1, "impression"), (1, "q", 8, 2, "impression"), (1, None, 8, 2, "click")]
    events = frame("session query item position event", *rows, (1, "p", 8, 1, "impression"))
    for log in (wide | {"click": [0, 1, 0]}, events):
        found, notes = read(log, "click")
        assert list(found.values()) == [[(7, 1, False), (8, 2, True)], [(8, 1, False)]]
        assert set(notes) == {"session_requests"}
    with pytest.raises(InputError, match="read from 'session_id'"):
        read(pl.DataFrame(wide).drop("query").with_columns(item=pl.row_index(), click=True))


def test_unread_flag_columns_are_named(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "request,item,click,like,price,Shared,is_cart,paid\nr,a,1,0,3,no,1,0.0\nr,b,0,1,1,YES,0,0.0\n"
    )
    assert read(path, actions=["click"])[1]["other_columns"].endswith("(like, Shared).")
    assert read(path, actions=["like", "shared"])[1] == {}


def _exhaust(source):
    log = open_log(source)
    list(log.parts(["position"]))
    return log.findings


def test_a_typed_file_equals_a_clean_one(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(
        "Request_ID,Product_ID,Rank,Clicked,dwell_time\nr,a,1.0,no,\nr,b,2,YES,45\nr,c,3,,\n"
    )
    found, _ = read(path, "click", "dwell>=30", actions=["click", "dwell>=30"])
    assert found == {"r": [("a", 1, False, False), ("b", 2, True, True), ("c", 3, False, False)]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("request,item,position,click\n1,a,1,0\n1,b,-1,0\n", "line 3: the position is -1"),
        ("request,item,position,click\n1,a,1.5,0\n", "line 2: the position is 1.5"),
        ("request,item,position,click\n1,,1,0\n", "line 2: the item is missing"),
        ("request,item,position,click\n,a,1,0\n", "line 2"),
        ("request,item,position,click\n1,a,1,maybe\n", "maybe"),
        ("request,item,position,click\n1,a,,1\n", "no shown item"),
        ("request,item,position,tapped\n1,a,1,1\n", "tapped.*--column click=NAME"),
    ],
)
def test_bad_logs_are_refused(tmp_path, text, message):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "log.csv", "click")


def ubi_event(action, item, ordinal, **rest):
    details = {"object": {"object_id": item}, "position": {"ordinal": ordinal}}
    return {"action_name": action, "query_id": "q", "event_attributes": details} | rest


def test_ubi_takes_ranks_from_the_hit_list(tmp_path):
    query = {"query_id": "q", "user_query": "tv", "client_id": "c", "timestamp": 1717527762025}
    query |= {"query_response_object_ids": [7, "8"], "query_attributes": {"variant": "b"}}
    events = [
        ubi_event("click", 8, {"index": 5}, timestamp="2024-06-04T19:03:00"),
        ubi_event("click", 8, {"index": 5}, timestamp="2024-06-04T19:03:00"),
        ubi_event("impression", 7, 1),
        ubi_event("click", 7, 1, query_id=None),
    ]
    queries, actions = tmp_path / "queries.json", tmp_path / "events.ndjson"
    queries.write_text(json.dumps({"hits": {"hits": [{"_source": query}]}}, indent=1))
    actions.write_text("\n".join(map(json.dumps, events)))
    found, notes = read([queries, actions], "click", "query", "user", "variant")
    assert found == {"q": [("7", 1, False, "tv", "c", "b"), ("8", 2, True, "tv", "c", "b")]}
    assert {"ubi_positions", "repeats", "no_request"} == set(notes)

    actions.write_text(json.dumps(events[0]) + "\n{broken")
    with pytest.raises(InputError, match=r"events\.ndjson, line 2"):
        open_log(actions)


def test_the_ubi_sample(shared):
    path = shared / "data/ubi-sample/ubi_queries_events.ndjson.gz"
    with gzip.open(path, "rt") as file:
        events = [r for r in map(json.loads, file) if r.get("application") == "esci_ubi_sample"]
    clicks = {
        (e["query_id"], details["object"]["object_id"], details["position"]["ordinal"] + 1)
        for e in events
        if e.get("action_name") == "click" and (details := e["event_attributes"])
    }
    found, _ = read(path, "click", "application")
    ours = {
        (request, item, position)
        for request, rows in found.items()
        for item, position, click, application in rows
        if click and application == "esci_ubi_sample"
    }
    assert ours == clicks and len(clicks) > 50
    # The sample's other application counts from 1, and must not be shifted with this one.
    assert max(row[1] for rows in found.values() for row in rows if row[3] == "Chorus") == 20


def test_raw_yandex_events_equal_the_derived_impressions(shared):
    folder, rows, request = shared / "data/yandex-clicks", [], 0
    for part in ("train", "test"):
        with gzip.open(folder / f"{part}Sample.txt.gz", "rt") as file:
            pages = [page for page in file.read().split(";") if page.strip()]
        for request, page in enumerate(pages, request + 1):  # noqa: B020
            shown, _, clicked = page.strip().partition("\t")[2].partition(":")
            items = shown.replace(",", " ").split()
            rows += [(request, "impression", item, at) for at, item in enumerate(items, 1)]
            rows += [(request, "click", item, None) for item in clicked.replace(",", " ").split()]
    (pages,) = open_log(frame("request event item position", *rows)).parts(["click"])
    expected = json.loads((folder / "expected.json").read_text())
    clicks = pages.rows.group_by("position").agg(pl.sum("click")).sort("position")["click"]
    assert clicks.to_list() == expected["clicks_by_position"]
    assert len(pages.starts) - 1 == expected["pages"]
