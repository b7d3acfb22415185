package: demo
errors:
  Gone:
    message: gone
    fields:
      a: {type: int, default: 1}
      b: int
