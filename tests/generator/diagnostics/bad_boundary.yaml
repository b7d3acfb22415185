package: demo
errors:
  Failed: {message: m, fields: {op: str, status: int}}
  Broken: {message: m, poison: always}
  Lost: {message: m, fields: {reason: str, size: int}}
statuses:
  api:
    error: Failed
    poisoned: Broken
    values: {1: BUSY, 2: {name: FIRE, poison: true}}
boundaries:
  calling:
    from: Failed
    to: Lost
    statuses: {BUSSY: Broken, FIRE: Broken}
  reading:
    from: OSError
    to: {error: Lost, with: {reason: "{sorce}", size: large}}
