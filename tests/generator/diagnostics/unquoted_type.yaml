package: demo
errors:
  Gone:
    message: gone
    fields: {shape: tuple[int, ...], name: str}
