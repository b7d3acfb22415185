package: demo
errors:
  Gone:
    message: gone
    fields:
      a: {type: int, default: many}
      b: {type: int, default: null}
      c: {type: decimal.Decimal, default: 1}
      d: {type: int, default: 1, if_none: unknown}
      e: {type: str, default: null}
    example: {a: [1], cc: 2}
