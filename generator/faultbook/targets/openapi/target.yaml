files:
  - {template: openapi.json.jinja, path: openapi.json}
