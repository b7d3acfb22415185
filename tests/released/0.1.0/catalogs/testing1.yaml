triggers:
  path: tests/triggers   # the default
  missing: fail          # the default is skip
