"""The built site, in a real browser. `make test-browser` runs this; `make test` does not."""

import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

SITE = Path(__file__).parents[2] / "site"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
# Collects every address and anchor that a page refers to.
LINKS = "[...document.querySelectorAll('a[href], img[src]')].map(each => each.href || each.src)"


@pytest.fixture
def address():
    handler = partial(SimpleHTTPRequestHandler, directory=SITE)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def browser():
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    assert path, "install Chromium, or set CHROMIUM to the path of a browser"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.mark.parametrize("width", [1280, 375])
def test_search_and_links(address, browser, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    troubles = []
    page.on("pageerror", troubles.append)
    page.on("response", lambda response: response.ok or troubles.append(response.url))
    # Anything that is not the site's own is stopped before it leaves the browser.
    page.route(
        lambda url: not url.startswith(address),
        lambda route: (troubles.append(route.request.url), route.abort()),
    )

    page.goto(f"{address}/index.html")
    page.locator(
        ".md-header__button[for=__search]" if width < 960 else ".md-search__button"
    ).click()
    page.get_by_role("combobox").fill("FB0203")
    page.locator("a[href*='InvalidTensorSize.html?h=']").first.click()
    expect(page.locator("article h1")).to_contain_text("InvalidTensorSize")
    expect(page.locator("article pre").first).to_contain_text("lm_head.weight needs")
    page.locator("article").get_by_role("link", name="CheckpointError").click()
    expect(page.locator("article h1")).to_contain_text("CheckpointError")

    for name in ("index", "hierarchy", "statuses", "boundaries", "errors/DriverError"):
        page.goto(f"{address}/reference/{name}.html")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        own = [link for link in page.evaluate(LINKS) if link.startswith(address)]
        assert own
        for link in own:
            assert (SITE / link.removeprefix(f"{address}/").partition("#")[0]).exists(), link
    assert troubles == []
