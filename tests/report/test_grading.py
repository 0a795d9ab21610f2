import pytest

import rankgauge as rg

ITEMS = {"007": "<img src=x onerror=alert(1)></script>", "=x": "word " * 2000, 'a,"b': "é"}
RUN = {"q": [*ITEMS, "d"]}


@pytest.fixture
def visit(browser, tmp_path):
    """Open pools in one browser, as on a phone. A page may log nothing."""
    context = browser.new_context(viewport={"width": 390, "height": 700}, has_touch=True)
    events = []
    context.on("console", lambda message: events.append(message.text))
    context.on("weberror", lambda error: events.append(error.error))

    def opened(result, script=""):
        rg.write_report(result, path := tmp_path / "pool.html")
        page = context.new_page()
        page.add_init_script(script)
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert events == []


def status(page):
    return page.get_by_role("status").inner_text()


def downloaded(page, tmp_path):
    with page.expect_download() as download:
        page.tap("#download")
    assert download.value.suggested_filename == "pool.csv"
    download.value.save_as(path := tmp_path / "grades.csv")
    return path


def test_keys_undo_skip_reload_and_a_download_that_is_a_truth(visit, tmp_path):
    page = visit(rg.pool(None, [RUN], queries={"q": "<b>tv</b>"}, items=ITEMS))
    assert page.inner_text("#pair h1") == "<b>tv</b>" and page.inner_text("#pair p") == ITEMS["007"]
    for key in ["1", "u", "3", "9", "Control+2", "2", "s"]:
        page.keyboard.press(key)
    page.reload()
    assert status(page) == "2 of 4 graded, 1 skipped"
    page.keyboard.press("Backspace")
    page.keyboard.down("0")
    page.keyboard.down("0")  # It is held down.
    page.tap("#skip")
    assert page.inner_text("#done h1") == "1 skipped, and the rest graded"
    metrics = ["dcg@10", "judged@10"]
    wanted = rg.evaluate({"q": {"007": 3, "=x": 2, 'a,"b': 0}}, RUN, metrics)
    assert rg.evaluate(downloaded(page, tmp_path), RUN, metrics).metrics == wanted.metrics
    page.tap("#again")
    page.tap("#grades button >> nth=1")
    assert (status(page), page.inner_text("#done h1")) == ("4 of 4 graded", "All graded")


def test_the_buttons_stay_in_place_on_a_phone(visit):
    page = visit(rg.pool(None, [RUN], items=ITEMS))
    before = page.locator("#grades").bounding_box()
    page.tap("#grades button >> nth=0")
    assert page.locator("#grades").bounding_box() == before
    size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
    assert page.evaluate(size) == [390, 700]


def test_work_belongs_to_its_pool_and_tabs_share_it(visit):
    first, twin = (visit(rg.pool(None, [RUN], items=ITEMS)) for _ in range(2))
    first.keyboard.press("2")
    twin.get_by_text("1 of 4 graded").wait_for()
    assert status(visit(rg.pool(None, [RUN], items=ITEMS | {"d": "other"}))) == "0 of 4 graded"


def test_without_storage_it_warns_and_still_downloads(visit, tmp_path):
    denied = "Object.defineProperty(window, 'localStorage', {get() { throw new Error('no') }})"
    labels = {"bad": 0, "+": 2}
    page = visit(rg.pool(None, [RUN], grades=labels, sample=1), denied)
    assert "not keeping your work" in page.get_by_role("alert").inner_text()
    page.keyboard.press("1")
    assert "1 is part-graded" in page.inner_text("#whole")
    result = rg.evaluate(downloaded(page, tmp_path), RUN, "idcg@1", grades=labels)
    assert result["idcg@1"] == 2


def test_ten_thousand_pairs(visit):
    page = visit(rg.pool(None, [{query: [*range(10)] for query in range(1000)}]))
    page.keyboard.type("0123" * 5)
    page.reload()
    assert status(page) == "20 of 10,000 graded"


def test_the_page_is_the_same_whichever_run_found_what(tmp_path):
    one, two = {"q": ["a", "b"], "r": ["c"]}, {"q": ["b", "d"], "r": ["e"]}
    for name, runs in {"x": {"bm25": one, "dense": two}, "y": {"A": two, "B": one}}.items():
        rg.write_report(rg.pool(None, runs), tmp_path / name, f"rankgauge pool {name}")
    assert (tmp_path / "x").read_bytes() == (tmp_path / "y").read_bytes()


def test_queries_with_no_results_count_as_far_as_the_grading_has_come(visit, tmp_path):
    run = {f"q{at}": ["a"] * (at % 2) for at in range(20)}
    page = visit(pool := rg.pool(None, [run], sample=20))
    assert status(page) == "0 of 20 graded" and "stop here" not in page.inner_text("#whole")
    for _ in range(4):
        page.keyboard.press("3")
    passed = (pool["item"] == "a").arg_true()[4]
    result = rg.evaluate(downloaded(page, tmp_path), run)
    assert (result.queries, result["ndcg@10"]) == (passed, pytest.approx(4 / passed))
    for _ in range(6):
        page.keyboard.press("3")
    assert status(page) == "20 of 20 graded"
    assert rg.evaluate(downloaded(page, tmp_path), run)["ndcg@10"] == 0.5
