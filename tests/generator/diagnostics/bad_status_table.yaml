package: demo
errors:
  Failed: {message: m, fields: {op: str}}
statuses:
  api:
    error: Failed
    values:
      0: {name: OK, poison: true}
      1: BUSY
      0x1: BUSY
      GONE: 2
