package: my_library.exceptions
output:
  dir: .
  layout: module
  code: src            # src/my_library/exceptions.py
  docs: docs/errors
  tests: false
