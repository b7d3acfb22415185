"""The reference and the TypeScript client, in Chromium. `make test-browser` runs this."""

import os
import shutil
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

HERE = Path(__file__).parent
PUBLISHED = "https://example.org/shop/"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
ORDER = """async ([item, query]) => {
  const { order } = await import("/build/orders.js");
  return order("", item, query).catch((e) => `${e.name}: ${e.error.error} ${e.error.status}`);
}"""


@pytest.fixture
def page(address):
    """Only the service is really asked. Every other request is answered here, or stopped."""

    def answer(route):
        url = route.request.url
        if url.startswith(PUBLISHED):
            path = HERE / "site" / url.removeprefix(PUBLISHED)
            if path.is_dir() and not url.endswith("/"):
                route.fulfill(
                    content_type="text/html",
                    body=f'<meta http-equiv="refresh" content="0; url={url}/">',
                )
            else:
                route.fulfill(path=path / "index.html" if path.is_dir() else path)
        elif url.startswith(f"{address}/build/"):
            route.fulfill(path=HERE / url.removeprefix(f"{address}/"))
        elif url.startswith(f"{address}/orders/proxied"):
            route.fulfill(status=502, content_type="text/html", body="<h1>Bad Gateway</h1>")
        elif url.startswith(f"{address}/"):
            route.continue_()
        else:
            route.abort()

    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=path).new_page()
        page.route("**/*", answer)
        yield page


def test_a_code_leads_to_its_page(page, address):
    problem = httpx.post(f"{address}/orders/tea?count=1&street=&postcode=x").json()
    page.goto(f"{PUBLISHED}errors/{problem['code']}/", wait_until="commit")
    page.wait_for_url(f"{problem['type']}/")
    article = page.locator("article")
    expect(article.locator("pre").first).to_have_text(problem["detail"])
    expect(article.locator("li").last).to_have_text(
        "postcode must be digits alone, as in <zone><route>."
    )
    page.screenshot(path=HERE / "build/page.png", full_page=True)
    article.get_by_role("link", name="rule", exact=True).click()
    expect(article).to_contain_text("Rule.DIGITS")
    page.goto(PUBLISHED)
    expect(article.get_by_role("row").filter(has_text="SHOP6")).to_contain_text(["400"])
    expect(article.get_by_role("row").filter(has_text="SHOP6")).to_contain_text("Deprecated.")


def test_the_client(page, address):
    page.goto(f"{address}/openapi.json")
    assert page.evaluate(ORDER, ["tea", "count=1&street=&postcode=x"]) == "mend street, postcode"
    assert page.evaluate(ORDER, ["coffee", "count=1"]) == "we cannot reach our supplier; try again"
    assert page.evaluate(ORDER, ["proxied", "count=1"]) == "CatalogException: (unknown) 502"
