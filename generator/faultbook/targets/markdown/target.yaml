comment: "<!--"
comment_end: "-->"
files:
  - {template: error.md.jinja, path: "errors/{page}.md", each: pages}
  - {template: former.md.jinja, path: "errors/{former_page}.md", each: former_pages}
  - {template: code.md.jinja, path: "errors/{code}.md", each: code_pages}
  - {template: index.md.jinja, path: index.md}
  - {template: hierarchy.md.jinja, path: hierarchy.md}
  - {template: hierarchy.svg.jinja, path: hierarchy.svg}
  - {template: types.md.jinja, path: types.md, when: data.types}
  - {template: statuses.md.jinja, path: statuses.md, when: data.statuses}
  - {template: boundaries.md.jinja, path: boundaries.md, when: data.boundaries or data.conversions}
  - {template: errors.json.jinja, path: errors.json, comment: ""}
  - {template: nav.yml.jinja, path: nav.yml, comment: "#", comment_end: ""}
  - {template: contents.rst.jinja, path: contents.rst, comment: "..", comment_end: ""}
