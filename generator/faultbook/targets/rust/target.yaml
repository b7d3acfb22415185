comment: "//"
files:
  - {template: errors.rs.jinja, path: errors.rs}
