"""The error reference, from the description of the catalog that ships with the classes."""

import json
from functools import cache
from importlib import resources
from typing import Any

import jinja2

_PAGE = jinja2.Environment(autoescape=True, trim_blocks=True).from_string("""\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Faultbook errors</title>
<style>
body { font: 16px/1.5 system-ui; max-width: 50rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.1rem; margin-top: 2rem } pre { white-space: pre-wrap }
</style>
<h1>Faultbook errors</h1>
{% for error in errors %}
<h2 id="{{ error.code }}"><a href="#{{ error.code }}">{{ error.code }}</a> {{ error.name }}</h2>
<p>{{ error.doc }} HTTP {{ error.http }}{{ ", worth retrying" if error.retryable }}.</p>
{% if error.example %}
<pre>{{ error.example.message }}</pre>
<p><b>Help:</b> {{ error.example.help }}</p>
{% endif %}
{% endfor %}
</html>
""")


@cache
def entries() -> list[dict[str, Any]]:
    text = resources.files("faultbook_errors").joinpath("errors.json").read_text("utf-8")
    return sorted(json.loads(text)["errors"], key=lambda entry: entry["code"])


def find(key: str) -> dict[str, Any] | None:
    """By code or by name, in any letter case."""
    key = key.lower()
    return next((e for e in entries() if key in (e["code"].lower(), e["name"].lower())), None)


def page(errors: list[dict[str, Any]]) -> str:
    return _PAGE.render(errors=errors)
