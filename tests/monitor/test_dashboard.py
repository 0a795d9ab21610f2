import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

PLAIN = {"user": "u", "variant": "a", "ranking": ["x", "y"], "clicks": ["y"]}
MARKUP = '<img src=x onerror="document.title=1">"\\'
expect.set_options(timeout=30_000)


def test_the_dashboard_from_its_first_sample_to_a_stopped_server(tmp_path, command, running):
    with running(tmp_path / "m.db") as (process, http), sync_playwright() as browsers:
        page = browsers.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(str(http.base_url))
        expect(page.locator("#welcome")).to_contain_text(f"curl {http.base_url}/v1/samples")
        assert "as planned" not in page.inner_text("main")

        http.post("/v1/samples", json=[PLAIN | {"segments": {"device": MARKUP}, "time": 0}])
        assert command("demo", "--play", http.base_url.port).status == 0
        count = http.get("/v1/status").json()["samples"]
        expect(page.locator("#samples")).to_have_text(f"{count:,}")
        expect(page.locator("h1")).to_have_text("b is better than a.")
        assert MARKUP in page.inner_text("main")
        assert page.evaluate("Object.keys(Chart.instances).length") == 3
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("#health").bounding_box()["y"] < 800

        # The selected text changes on the server, and a new section appears above it.
        page.locator("#samples").select_text()
        days_ago = [{"experiment": MARKUP, "time": time.time() - 86400 * n} for n in (1, 0)]
        http.post("/v1/samples", json=[PLAIN, *(PLAIN | own for own in days_ago)])
        expect(page.locator("#experiments")).to_contain_text(MARKUP)
        assert page.evaluate("getSelection().toString()") == f"{count:,}"
        page.evaluate("getSelection().removeAllRanges()")
        expect(page.locator("#samples")).to_have_text(f"{count + 1:,}")

        page.locator("#experiments a", has_text="<img").click()
        expect(page.locator("#samples")).to_have_text("2")
        values = page.evaluate("Object.values(Chart.instances)[0].data.datasets[0].data")
        assert values[1:-1] == [None] * 23
        assert not errors

        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        page.route("**/live*", lambda route: route.fulfill(status=401))
        expect(page.locator("#stale")).to_contain_text("401")
        page.route("**/live*", lambda route: route.fulfill(status=404))
        expect(page.locator("#stale")).to_contain_text("has been deleted")
        page.unroute("**/live*")
        process.kill()
        expect(page.locator("#stale")).to_contain_text("not answering. These figures are")
        expect(page.locator("#stale")).to_be_in_viewport()
