package: demo
errors:
  A: {transparent: true, source: {type: OSError, convert: true}}
  B: {transparent: true, source: {type: IOError, convert: true}}
