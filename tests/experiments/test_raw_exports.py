"""Event exports as shops have them: redelivered, with refunds, logins and other tools' names."""

import json
import random

import polars as pl
import pytest

import rankgauge as rg

EVENT, B = pl.col("event"), pl.col("variant") == "b"
SOLD = EVENT == "purchase"


def export(users=600, time="2026-03-15T10:00:00Z", tag="r", seed=1):
    """An A/A test in which each user makes one request, and some orders have two lines."""
    draw, rows = random.Random(seed), []
    for user in range(users):
        own = {"user": f"u{user}", "request": f"{tag}{user}", "variant": "ab"[user % 2]}
        own["time"] = time
        rows += [own | {"event": "impression", "item": 1000 + p, "position": p} for p in (1, 2, 3)]
        if draw.random() < (0.2, 0.2, 0.9)[user % 3]:
            rows.append(own | {"event": "click", "item": 1001})
        for item in (1001, 1002)[: draw.choice([0, 0, 0, 0, 1, 1, 2])]:
            sale = {"revenue": float(draw.randint(20, 80)), "order_id": f"o{user}"}
            rows.append(own | {"event": "purchase", "item": item} | sale)
    return pl.DataFrame(rows, infer_schema_length=None).with_row_index("event_id")


LOG = export()
SALES = LOG.filter(SOLD, B)


def means(result, metric="revenue"):
    (effect,) = (effect for effect in result.effects if effect.metric == metric)
    return pytest.approx((effect.control_value, effect.value))


def by_hand(log):
    return tuple(log.filter(variant=name)["revenue"].sum() / 300 for name in "ab")


def codes(result):
    return {finding.code for finding in result.findings}


def plus(log, *rows):
    return pl.concat([log, *rows], how="diagonal_relaxed")


@pytest.mark.parametrize("dropped", [[], ["order_id"], ["event_id"], ["order_id", "time"]])
def test_a_redelivered_event_counts_once(dropped, tmp_path):
    first, again = (pl.lit(f"2026-03-15T10:00:0{s}Z").alias("received_at") for s in (1, 9))
    log = plus(LOG.with_columns(first), SALES.with_columns(again)).drop(dropped)
    log.write_csv(tmp_path / "log.csv")
    for source in (log, log.reverse(), tmp_path / "log.csv"):
        result = rg.abtest(source)
        assert by_hand(LOG) == means(result)
        assert "redelivered" in codes(result)


def test_repeats_that_could_be_two_sales_are_refused_until_an_id_tells():
    reloaded = plus(LOG, SALES.with_columns(pl.col("event_id") + 10**6))
    unnamed = reloaded.rename({"event_id": "ingested_at"}).drop("order_id")
    for log in (reloaded, unnamed):
        with pytest.raises(rg.InputError, match="one event logged twice or two equal amounts"):
            rg.abtest(log)
    assert by_hand(reloaded) == means(rg.abtest(reloaded.with_row_index("line_id")))


@pytest.mark.parametrize("column", ["index", "row_id", "delivery_date", "collection"])
def test_a_column_that_differs_by_line_shows_no_redelivery(column):
    with pytest.raises(rg.InputError, match="one event logged twice or two equal amounts"):
        rg.abtest(plus(LOG, SALES).drop("event_id").with_row_index(column))


def test_purchases_with_no_order_id_are_told_apart_by_their_time():
    log = plus(LOG, SALES.with_columns(time=pl.lit("2026-03-15T11:00:00Z"))).drop("event_id")
    assert by_hand(log) == means(rg.abtest(log.with_columns(order_id=None)))


@pytest.mark.parametrize(
    ("event", "sign"),
    [
        ("returning_purchase", 1),
        ("cart_purchase", 1),
        ("cancellation_fee", 1),
        ("return_requested", 0),
        ("payment_failed", 0),
        ("purchase_cancelled", -1),
    ],
)
def test_an_event_counts_by_the_money_that_it_moves(event, sign):
    own = SALES[::2].with_columns(event=pl.lit(event))
    expected = by_hand(plus(LOG, own.with_columns(pl.col("revenue") * sign)))
    assert expected == means(rg.abtest(plus(LOG, own)))


def test_a_refund_is_taken_off_sales_that_are_named_like_a_cart():
    log = LOG.with_columns(EVENT.replace("purchase", "cart_checkout"))
    result = rg.abtest(plus(log, SALES.with_columns(event=pl.lit("refund"))))
    assert (by_hand(LOG)[0], 0) == means(result)


def test_revenue_on_items_that_were_merely_shown_is_guarded_only_if_asked():
    shown = LOG.filter(EVENT == "impression").select("user", "request", "variant", "item")
    log = shown.with_columns(revenue="item", click=pl.col("item") == 1001)
    unasked = rg.abtest(log)
    assert unasked.effects == rg.abtest(log.drop("revenue")).effects
    assert any("100% of the rows" in c and "--business revenue" in c for c in unasked.cautions())
    assert by_hand(log) == means(rg.abtest(log, business="revenue"))
    for honest in (log.with_columns(pl.col("revenue") * pl.col("click")), log.filter("click")):
        assert by_hand(honest) == means(rg.abtest(honest))


@pytest.mark.parametrize("until", [20260315, "20260315", "2026-03-15"])
def test_until_takes_in_the_whole_of_a_date_but_no_more_than_an_epoch(until):
    assert rg.abtest(LOG, until=until).effects == rg.abtest(LOG).effects
    with pytest.raises(rg.InputError, match="between since and until"):
        rg.abtest(LOG, until="1773532800")  # that day's midnight


def test_the_lines_of_one_event_all_count():
    assert by_hand(LOG) == means(rg.abtest(LOG.with_columns(event_id="request")))


@pytest.mark.parametrize("event", ["refund", "Order Refunded", "item_returned"])
def test_a_refund_is_taken_off_whatever_its_sign(event):
    refunds = SALES[::2].with_columns(event=pl.lit(event))
    signed = plus(LOG, refunds.with_columns(-pl.col("revenue")))
    for log in (signed, plus(LOG, refunds)):
        assert by_hand(signed) == means(rg.abtest(log))
    with pytest.raises(rg.InputError, match="negative on some"):
        rg.abtest(plus(signed, refunds))
    costs = plus(LOG, refunds).rename({"revenue": "shipping_cost"})
    result = rg.abtest(costs, business="shipping_cost")
    assert by_hand(plus(LOG, refunds)) == means(result, "shipping_cost")


@pytest.mark.parametrize("event", ["add_to_cart", "view_item", "begin_checkout", "Product Added"])
def test_a_price_on_the_way_to_a_sale_is_no_revenue(event):
    priced = SALES.with_columns(event=pl.lit(event))
    assert by_hand(LOG) == means(rg.abtest(plus(LOG, priced)))
    # A column that only such events have is about them.
    assert by_hand(priced) == means(rg.abtest(plus(LOG.drop("revenue"), priced)))


@pytest.mark.parametrize("sale", ["purchase", "booking"])
def test_an_amount_on_clicks_beside_purchases_is_refused(sale):
    log = LOG.with_columns(EVENT.replace("purchase", sale))
    with pytest.raises(rg.InputError, match="the item's price, or income"):
        rg.abtest(plus(log, SALES.with_columns(event=pl.lit("click"))))


@pytest.mark.parametrize(
    ("shown", "clicked", "bought", "user"),
    [
        ("view_item_list", "select_item", "purchase", "user_pseudo_id"),
        ("Product List Viewed", "Product Clicked", "Order Completed", "anonymousId"),
        ("product_impression", "product_click", "purchase", "user"),
    ],
)
def test_common_event_names_are_known(shown, clicked, bought, user):
    names = {"impression": shown, "click": clicked, "purchase": bought}
    log = LOG.with_columns(EVENT.replace(names)).rename({"user": user})
    assert rg.abtest(log).effects == rg.abtest(LOG).effects


def test_a_log_whose_clicks_may_be_unread_is_refused():
    log = LOG.with_columns(EVENT.replace("click", "tap"))
    for analyse in (rg.abtest, rg.judge):
        with pytest.raises(
            rg.InputError, match=r"no click event.*--grades tap=1,cart=2,purchase=3"
        ):
            analyse(log)
    graded = rg.abtest(log, grades={"tap": 1, "cart": 2, "purchase": 3})
    assert graded.effects[0] == rg.abtest(LOG).effects[0]
    assert rg.abtest(log, grades={"purchase": 1}).verdict == "inconclusive"


def test_a_variant_whose_clicks_have_another_name_is_refused():
    log = LOG.with_columns(event=pl.when(B).then(EVENT.replace("click", "tap")).otherwise(EVENT))
    with pytest.raises(rg.InputError, match=r"'b' has no click.*\(tap\)"):
        rg.abtest(log)
    graded = rg.abtest(log, grades={"click": 1, "tap": 1, "purchase": 3})
    assert graded.effects[0] == rg.abtest(LOG).effects[0]
    assert rg.abtest(log.filter(EVENT != "tap")).verdict == "worse"


@pytest.mark.parametrize("blank", [None, ""])
def test_a_login_admits_no_anonymous_request(blank):
    """Half of each variant's requests are anonymous, and in b those who click log in."""
    anonymous = pl.col("user").str.slice(1).cast(int) % 4 > 1
    hidden = anonymous & ~(B & (EVENT == "click"))
    log = LOG.drop("revenue").with_columns(
        pl.when(hidden).then(pl.lit(blank)).otherwise("user").alias("user")
    )
    expected = rg.abtest(log.filter(LOG.select(~anonymous).to_series()))
    assert rg.abtest(log).effects == expected.effects
    with rg.Monitor(horizon="fixed") as monitor:
        for (request,), rows in log.group_by("request"):
            own = {"variant": rows["variant"][0], "request": request}
            monitor.add_samples(
                [own | {"user": rows["user"][0], "ranking": [1001, 1002, 1003]}]
                + [
                    own | {"user": user, "ranking": [], "actions": {event: [item]}}
                    for user, event, item in rows[3:]["user", "event", "item"].rows()
                ]
            )
        live = monitor.significance()
    assert (live.effects[0].control_value, live.effects[0].value) == means(expected, "ndcg@10")


def test_revenue_after_a_login_is_outside_the_test_and_a_search_names_the_user():
    anonymous = pl.col("user").str.slice(1).cast(int) % 4 > 1
    log = LOG.with_columns(pl.when(SOLD | ~anonymous).then("user"))
    assert rg.abtest(log).effects == rg.abtest(LOG.filter(~anonymous)).effects
    searches = LOG["request", "user"].unique().with_columns(event=pl.lit("search"))
    assert by_hand(LOG) == means(rg.abtest(plus(log, searches)))


def test_revenue_is_guarded_unasked_and_other_income_is_named():
    log = LOG.with_columns(pl.when(B).then(0.3).otherwise(1) * pl.col("revenue")).drop("revenue")
    log = log.rename({"literal": "Revenue"})
    assert rg.abtest(log).verdict == "conflict"
    assert rg.abtest(log, columns={"revenue": "none"}).verdict == "inconclusive"
    assert "Not tested" in rg.abtest(log.rename({"Revenue": "gmv"})).cautions()[0]


def test_ids_that_pandas_wrote_as_floats_are_whole_numbers(tmp_path):
    log = LOG.with_columns(query=pl.lit("q"))
    searches = log["request", "user", "query"].unique().with_columns(event=pl.lit("search"))
    plus(searches, log).cast({"item": pl.Float64}).write_csv(tmp_path / "log.csv")
    items = rg.judge(tmp_path / "log.csv", debias=False).table["item"].cast(pl.String)
    assert sorted(items) == ["1001", "1002", "1003"]


def interleaved(sold_as):
    """Users click the items of b, and only those of a sell."""
    draw, rows = random.Random(0), []
    for user in range(600):
        items, teams = rg.interleave({"a": ["a1", "a2"], "b": ["b1", "b2"]}, request=user, k=4)
        own = {"user": user, "request": user}
        for at, (item, team) in enumerate(zip(items, teams, strict=True), 1):
            rows.append(own | {"event": "impression", "item": item, "position": at, "team": team})
        if user % 2:
            rows.append(own | {"event": "click", "item": "b1"})
        elif user % 3 == 0:
            rows += [
                own | {"event": "order", "item": item, "revenue": price}
                for item, price in sold_as(draw)
            ]
    return pl.DataFrame(rows, infer_schema_length=None)


def test_interleaving_credits_an_amount_to_its_own_item_alone():
    result = rg.abtest(interleaved(lambda _: [("a2", 60), ("gift-card", 20)]))
    assert (result.verdict, (10, 0)) == ("conflict", means(result))
    assert "uncredited_amounts" in codes(result)
    for item in (None, "gift-card"):
        with pytest.raises(rg.InputError, match="either team could have earned it"):
            rg.abtest(interleaved(lambda draw, item=item: [(item, draw.randint(20, 80))]))


EARLIER = export(time="2026-03-01T10:00:00Z", tag="p", seed=2).drop("variant")


def test_one_export_is_the_test_and_its_before():
    # These belong to earlier requests, and happened during the test: they are in neither.
    late = EARLIER.filter(SOLD).with_columns(
        time=pl.lit("2026-03-16T10:00:00Z"), event=pl.lit("refund")
    )
    after = export(time="2026-03-20T10:00:00Z", tag="s", seed=3)
    both, window = plus(LOG, EARLIER, late, after), {"since": "2026-03-15", "until": "2026-03-15"}
    result, expected = rg.abtest(both, before=both, **window), rg.abtest(LOG, before=EARLIER)
    assert [e.interval for e in result.effects] == [
        pytest.approx(e.interval) for e in expected.effects
    ]
    assert result.variance_removed > 0
    json.dumps(result.to_dict())
    with pytest.raises(rg.InputError, match=r"before since\. Either the test ran then"):
        rg.abtest(both, before=both, since="2026-03-20")
    with pytest.raises(rg.InputError, match="between since and until"):
        rg.abtest(both, since="2027-01-01")


def test_a_plan_comes_from_a_log_with_no_variant(tmp_path, command):
    totals = EARLIER.group_by("user").agg(pl.sum("revenue"))["revenue"]
    plan = rg.sample_size(2, EARLIER, primary="revenue_per_user")
    assert plan.deviation == pytest.approx(totals.std())
    assert plan.users == rg.sample_size(2, totals.std()).users
    EARLIER.write_csv(path := tmp_path / "before.csv")
    done = command("abtest", str(path), "--detect", "2", "--primary", "revenue_per_user", "--json")
    assert json.loads(done.out)["users"] == plan.users


def test_a_cap_that_lowers_nothing_says_so():
    flat = LOG.filter(~SOLD | (pl.col("item") == 1001)).with_columns(pl.col("revenue").clip(0, 20))
    result = rg.abtest(flat, cap="revenue")
    assert ("not_capped" in codes(result), result.cautions()) == (True, [])


def test_of_undated_totals_the_last_to_arrive_counts():
    with rg.Monitor() as monitor:
        for user in range(4):
            for left in (50, 20, 0, 50)[: 2 + user % 2 * 2]:  # The last is a resend.
                monitor.add_sample(
                    user, "ab"[user % 2], ["x"], request=1, business={"revenue": left}
                )
        assert means(monitor.significance()) == (20, 0)


def test_the_monitor_takes_a_log_as_abtest_does():
    log = LOG.with_columns(device=pl.col("user").str.len_chars().cast(pl.String))
    teams = interleaved(lambda _: [("a2", 60)]).drop("revenue")
    for own, by in ((log, "device"), (teams, ())):
        with rg.Monitor(horizon="fixed") as monitor:
            with pytest.raises(rg.InputError, match="add_log"):
                monitor.add_samples(own)
            assert monitor.add_log(own, by) == monitor.add_log(own, by) == 600
            live, expected = monitor.significance(), rg.abtest(own, by=by)
        assert len(live.segments) == len(expected.segments)
        assert [e.interval for e in live.effects] == [
            pytest.approx(e.interval) for e in expected.effects
        ]


@pytest.mark.parametrize(
    ("later", "left"),
    [
        ({"business": {"revenue": 0}}, 0),
        ({"business": {"revenue": 20}}, 20),
        ({"ranking": [], "business": {"revenue": -50}}, 0),
        ({"ranking": [], "actions": {}, "business": {"revenue": -30}}, 20),
        ({"actions": {}, "business": {"revenue": 0}}, 50),  # The impression was sent again.
    ],
)
def test_the_monitor_takes_a_refund_in_any_order(later, left):
    for step in (1, -1):
        with rg.Monitor() as monitor:
            for user in range(4):
                sale = {"user": user, "variant": "ab"[user % 2], "request": user, "time": 1e9}
                sale |= {"ranking": ["x"], "actions": {"purchase": ["x"]}}
                sale["business"] = {"revenue": 50}
                monitor.add_samples(
                    [sale, *[sale | {"time": 1e9 + 60} | later] * (user % 2)][::step]
                )
            assert (50, left) == means(monitor.significance())
