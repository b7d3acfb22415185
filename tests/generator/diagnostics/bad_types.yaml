package: demo
errors:
  Gone:
    message: gone
    fields:
      a: string
      b: list[itn]
      c: list
      d: dict[str]
      e: Literal[fast]
      f: __import__('os').system('true')
      g: Decimal
      h: int |
