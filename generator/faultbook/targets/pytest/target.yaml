comment: "#"
format: python
files:
  - {template: contracts.py.jinja, path: test_contracts.py}
  - {template: triggers.py.jinja, path: test_triggers.py}
