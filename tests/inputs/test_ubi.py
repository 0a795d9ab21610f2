"""UBI records as applications really send them. All are synthetic."""

import json

import pytest

from rankgauge import InputError
from rankgauge.inputs.logs import open_log


def query(id, hits, text="tv", second=0, **attributes):
    record = {"query_id": id, "user_query": text, "timestamp": 1_700_000_000 + second}
    return record | {"query_response_hit_ids": list(hits), "query_attributes": attributes}


def event(id, item, ordinal, action="click", second=9, **rest):
    details = {"object": {"object_id": item}, "position": {"ordinal": ordinal}}
    record = {"action_name": action, "query_id": id, "timestamp": 1_700_000_000 + second}
    return record | {"event_attributes": details} | rest


@pytest.fixture
def read(tmp_path):
    """Gives each request as text, such as ``tv: a1 B2`` for a click on b at position 2."""

    def run(*records):
        (path := tmp_path / "ubi.ndjson").write_text("\n".join(map(json.dumps, records)))
        (pages,) = open_log(path).parts(["query", "click"])
        return sorted(
            f"{rows['query'][0]}: "
            + " ".join(
                f"{item.upper() if click else item}{position}"
                for item, position, click in rows.select("item", "position", "click").rows()
            )
            for rows in pages.rows.drop_nulls("item").partition_by("request")
        )

    return run


@pytest.mark.parametrize("ordinal", [1, 3])
@pytest.mark.parametrize(
    "later",
    [
        query("s", "cd", page=2),
        query("s", "cd", offset=2),
        query("s", "cd") | {"query": '{"from": 2, "size": 2}'},
    ],
)
def test_page_two_keeps_its_depth(read, later, ordinal):
    click = event("s", "c", ordinal)
    assert read(query("s", "ab"), later, click) == ["tv: a1 b2 C3 d4"]
    assert read(query("r", "ab"), later, click) == ["tv: C3 d4", "tv: a1 b2"]


def test_page_two_that_nothing_names_is_refused(read):
    with pytest.raises(InputError, match="later page"):
        read(query("s", "ab"), query("s", "cd"), event("s", "c", 1))
    with pytest.raises(InputError, match="later page"):
        read(query("r", "ab"), query("s", "cd"), event("s", "c", 3))


def test_an_action_joins_the_search_that_showed_its_item(read):
    typed = [query("s", "ab", "t"), query("s", "bc", "to", 2), query("s", "cb", "toy", 4)]
    clicks = [event("s", "a", 1), event("s", "b", 1, second=3), event("s", "c", 1)]
    assert read(*clicks, *reversed(typed)) == ["t: A1 b2", "to: B1 c2", "toy: C1 b2"]
    assert read(*typed, event("s", "b", 2, user_query="t"))[0] == "t: a1 B2"


def test_a_sorted_or_filtered_list_is_another_search(read):
    lists = [query("s", "ab"), query("s", "ab", second=1), query("s", "ba", second=2)]
    lists.append(query("s", "cd", second=3, brand="x"))
    assert read(*lists, event("s", "b", 1)) == ["tv: B1 a2", "tv: a1 b2", "tv: c1 d2"]


def test_keystrokes_with_impression_events(read):
    shown = [event("s", i, 1, "impression", 1, user_query=t) for i, t in (("a", "t"), ("b", "toy"))]
    assert read(*shown, event("s", "b", 1)) == ["t: a1", "toy: B1"]


def test_one_variant_of_an_application_counting_from_zero_is_refused(read):
    records = [query(f"r{n}", "", variant="ab"[n % 2]) for n in range(80)]
    for n in range(80):
        records += [event(f"r{n}", item, at + n % 2, "impression") for at, item in enumerate("abc")]
    with pytest.raises(InputError, match="variant is b start at 1"):
        read(*records, event("r0", "a", 0))


def response(records, first, total, relation="eq", **rest):
    hits = [{"_id": first + n, "_source": record} for n, record in enumerate(records)]
    return {"hits": {"total": {"value": total, "relation": relation}, "hits": hits}} | rest


def test_search_responses_must_be_whole(read):
    one, two, click = [query("r", "a")], [query("s", "b")], event("s", "b", 1)
    assert read(response(one, 0, 2), response(two, 1, 2), click) == ["tv: B1", "tv: a1"]
    for responses in (
        [response(one, 0, 2)],
        [response(one, 0, 2)] * 2,
        [response(one, 0, 2), response([click], 1, 2)],
        [response(one, 0, 1, "gte")],
        [response(one, 0, 1, timed_out=True)],
        [response(one, 0, 1, _shards={"failed": 1})],
    ):
        with pytest.raises(InputError, match="truncated search response"):
            read(*responses, click)


def test_ubi_fields_may_first_appear_late(read):
    views = [{"action_name": "page_view", "message": "x" * 1000}] * 100
    assert read(*views, query("s", "a"), event("s", "a", 1)) == ["tv: A1"]
