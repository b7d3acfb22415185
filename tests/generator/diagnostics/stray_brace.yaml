package: demo
errors:
  Gone:
    message: "{name} expected '}'"
    fields: {name: str}
