comment: "//"
files:
  - {template: errors.h.jinja, path: errors.h}
