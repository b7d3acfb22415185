"""What a customer finds on the pages: guides, the index, types, and a code's address."""

import json
import random
from html.parser import HTMLParser

import markdown
import pytest
from markdown_it import MarkdownIt

from faultbook.targets.markdown.guide import guide

RENDERERS = [
    MarkdownIt().render,
    lambda text: markdown.markdown(text, extensions=["pymdownx.superfences", "attr_list"]),
]
PIECES = [
    "<img src=x>",
    "<script>",
    "`",
    "``",
    "```",
    "~~~",
    "\n",
    "\n\n",
    "    ",
    "- ",
    "> ",
    "\\",
]
PIECES += ["[a](javascript:b)", "[a](java\nscript:b)", "[a](&#106;avascript:b)", "[c]", "word "]
PIECES += ["[c]: javascript:b", "[c]:\n javascript:b", "*d*{: onclick=e }", "<javascript:b>", " "]


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("render", RENDERERS, ids=["commonmark", "python-markdown"])
def test_a_guide_is_markdown_whose_html_is_text(render):
    source = "See [the rules](https://a.org/r), [x](../index.md#y) or <https://b.org>.\n\n"
    source += "- **one** `list<T>` {n}\n- <b>two</b>\n\n```html\n<p>&amp;</p>\n```"
    page = Tags(render(guide(source)))
    links = [
        attributes["href"] for tag, attributes in page.found if tag == "a" and "href" in attributes
    ]
    assert links == ["https://a.org/r", "../index.md#y", "https://b.org"]
    assert {"li", "strong", "pre"} <= {tag for tag, _ in page.found}
    assert all(text in page.text for text in ("list<T> {n}", "<b>two</b>", "<p>&amp;</p>"))
    rng = random.Random(0)
    for _ in range(400):
        source = "".join(rng.choices(PIECES, k=rng.randint(1, 12)))
        for tag, attributes in Tags(render(guide(source))).found:
            assert tag not in ("img", "script") and "onclick" not in attributes, source
            assert "script:" not in attributes.get("href", "").partition("/")[0], source


def test_a_guide_may_be_a_file_beside_its_catalog(project):
    project.write("parts/a.yaml", "errors: {A: {message: m, guide: a.md}}")
    (project.folder / "parts/a.md").write_bytes("\ufeff1. Zürich\r\n2. Bern\r\n".encode())
    project.generate("include: parts/a.yaml")
    assert "\n1. Zürich\n2. Bern\n".encode() in project.files()["docs/errors/A.md"]


def test_the_pages_of_a_service(wire_project):
    pages = {
        name[5:]: text.decode()
        for name, text in wire_project.files().items()
        if name.startswith("docs/")
    }
    assert "| `W7` | [Busy](errors/Busy.md) | 503 |" in pages["index.md"]
    assert "**Deprecated.** Raise Busy. |" in pages["index.md"]
    assert "[Invalid](Invalid.md)" in pages["errors/W1.md"]
    assert "2 rules are broken" in pages["errors/Invalid.md"]
    assert "[`list[Violation]`](../types.md#violation)" in pages["errors/Invalid.md"]
    assert "| `rooms:write` | `State.ROOMS_WRITE` |" in pages["types.md"]
    assert [name for name, text in pages.items() if "shard" in text] == ["errors.json"]


def test_a_code_that_cannot_be_a_page_has_none(project):
    codes = {"A": "a", "B": "../x", "C": "E1", "D": "e1", "E": "INDEX", "F": "E2"}
    errors = {name: {"message": "m", "code": code} for name, code in codes.items()}
    project.generate(json.dumps({"package": "demo", "url": "https://a.org", "errors": errors}))
    assert {path.stem for path in (project.out / "docs/errors").iterdir()} == {
        *codes,
        "Error",
        "E2",
    }
