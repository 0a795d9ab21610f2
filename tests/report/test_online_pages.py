import dataclasses

import numpy as np
import polars as pl

import rankgauge as rg
from rankgauge.cli.synthetic import shop

LABELS = "Object.values(Chart.instances).map(c => c.scales.y.ticks.map(t => t.label.join('|')))"
TABLES_FIT = """[...document.querySelectorAll('table')].every(
    table => table.getBoundingClientRect().right <= table.closest('section').getBoundingClientRect().right)"""  # noqa: E501


def log(variants, users=6000):
    """One request of two items for each user. In the small country c49, only the control clicks."""
    rng, user = np.random.default_rng(0), np.arange(users).repeat(2)
    country = np.where(user < 60, 49, user // 6 % 49)
    variant = np.array([*variants])[user % len(variants)]
    click = (rng.random(len(user)) < 0.5) & ((country != 49) | (variant == variants[0]))
    columns = {"request": user, "user": user, "variant": variant, "click": click * 1}
    columns |= {"item": np.tile([1, 2], users), "position": np.tile([1, 2], users)}
    columns |= {"country": [f"c{number}" for number in country]}
    flags = {"member": user // 6 % 2, "promo": user // 12 % 2}
    return pl.DataFrame(columns | {name: np.array(["no", "yes"])[on] for name, on in flags.items()})


def test_the_sample_ratio_check_is_always_shown(show):
    result = rg.abtest(log("ab"), control="a")
    for text in (str(result), show(result).inner_text("main")):
        assert "Sample-ratio check: passed, p 1.0000" in text
        assert "b 3,000 50.0% 50.0%" in " ".join(text.split())


def test_an_invalid_test_shows_no_lift(show):
    result = rg.abtest(log("abb"), control="a", by="member")
    assert "b 4,000 50.0% 66.7%" in " ".join(str(result).split())
    page = show(result)
    assert "Sample-ratio check: failed, p <0.0001" in page.inner_text("main")
    assert page.locator(".good, .stat, canvas").count() == 0


def test_chart_rows_are_distinct_on_a_phone_and_tables_fit_on_paper(show):
    variants = ["control", "treatment_rerank_v1", "treatment_rerank_v2"]
    result = rg.abtest(log(variants), control="control", by=["member", "promo"])
    effects, segments = show(result, "phone").evaluate(LABELS)
    assert len({*effects}) == len(result.effects) and len({*segments}) == 8
    assert segments[0].replace("|", "") == "treatment_rerank_v1member=no"
    assert show(result, "paper").evaluate(TABLES_FIT)


def test_a_chart_that_is_cut_keeps_the_harm_and_says_so(show):
    result = rg.abtest(log("ab"), control="a", by="country")
    assert [row.value for row in result.segments] == [f"c{number}" for number in range(50)]
    page = show(result)
    assert page.evaluate(LABELS)[1][0] == "country=c49"
    assert "The 40 rows that did worst are shown, of 50" in page.inner_text("main")


def test_an_inconclusive_estimate_below_zero_gives_its_reason(show):
    tables = shop()
    backwards = tables["old"].with_columns(-pl.col("score"))
    result = rg.ips_dcg(tables["log"].head(30_000), backwards, propensity=[1, 0.6, 0.4])
    assert result.difference.interval[1] < 0 and result.verdict == "inconclusive"
    reason = f"errs low: {result.never_shown:.1%} of the new top"
    assert reason in show(result).inner_text(".verdict") and reason in str(result)
    whole = dataclasses.replace(result, never_shown=0, clipped=0)
    assert (whole.verdict, whole.reason) == ("worse", "The whole interval lies below 0.")
