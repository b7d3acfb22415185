comment: "//"
files:
  - {template: errors.ts.jinja, path: errors.ts}
