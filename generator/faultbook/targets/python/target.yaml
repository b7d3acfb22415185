comment: "#"
format: python
files:
  - {template: module.py.jinja, path: "{folder}.py", when: single_module}
  - {template: module.py.jinja, path: "{folder}/__init__.py", when: not single_module}
  - {template: helper.py.jinja, path: "{folder}/{name}.py", each: helper_files}
  - {template: feature.py.jinja, path: "{folder}/{name}.py", each: features}
  - {template: py.typed.jinja, path: "{folder}/py.typed", when: not single_module}
  # It travels with the package, for `faultbook explain`.
  - {template: errors.json.jinja, path: "{folder}/errors.json", when: not joined, comment: ""}
  - {template: fastapi.py.jinja, path: "{folder}/fastapi.py", when: has_fastapi}
  - {template: openapi.json.jinja, path: "{folder}/openapi.json", when: has_fastapi, comment: ""}
