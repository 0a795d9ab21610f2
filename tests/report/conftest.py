import shutil

import pytest

import rankgauge as rg

DESKTOP, PHONE, A4 = 1280, 390, 718  # widths in pixels; that of A4 is within 1 cm margins


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Open a result's page. The test fails if the page logs an error or asks for another file."""
    events, pages = [], []

    def opened(result, on="desktop", fragment="", command=None):
        path = tmp_path / f"report-{len(pages)}.html"
        rg.write_report(result, path, command)
        width = {"desktop": DESKTOP, "phone": PHONE, "paper": A4}[on]
        pages.append(page := browser.new_page(viewport={"width": width, "height": 900}))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(error))
        page.on("request", lambda r: r.url.startswith(path.as_uri()) or events.append(r.url))
        page.emulate_media(media="print" if on == "paper" else "screen")
        page.goto(path.as_uri() + fragment)
        return page

    yield opened
    for page in pages:
        page.close()
    assert events == []
