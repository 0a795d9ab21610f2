"""The pages of a diff and of a tuning, in a browser."""

import pytest

import rankgauge as rg

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.parametrize("on", ["desktop", "phone"])
def test_a_diff_lists_the_most_changed_first_and_shows_the_moves(show, on):
    old = {"same": ["a"], "q": ["a", "b", "c"], "lost": ["a"]}
    new = {"same": ["a"], "q": ["b", "a", "d"]}
    page = show(rg.diff(old, new, queries={"q": MARKUP}, items={"d": MARKUP}), on)
    assert page.locator(".queries tbody a").all_inner_texts() == ["lost", MARKUP, "same"]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("link", name=MARKUP).click()
    page.wait_for_selector("dialog .move")
    moves = ["↓ to 2", "↑ from 2", "↑ to 1", "↓ from 1", "gone", "new"]
    assert page.locator("dialog .move").all_inner_texts() == moves
    assert page.locator("dialog td .text").last.inner_text() == MARKUP
    page.locator("dialog").get_by_role("button", name="Previous").click()
    page.get_by_text("no results", exact=True).wait_for()


def test_a_tuning_leads_with_its_verdict(show):
    runs = {MARKUP: {q: ["y", "x"] for q in "123"}, "b": {q: ["z", "y"] for q in "123"}}
    page = show(rg.tune({q: ["y"] for q in "123"}, runs), "phone")
    assert page.inner_text("h1") == "Tuning found nothing"
    assert f"No setting beats {MARKUP}" in page.inner_text(".verdict")
    assert page.locator("canvas").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
