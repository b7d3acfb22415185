package: demo
errors:
  Gone:
    message: "{name}: {source}"
    fields: {name: str}
    source: {type: OSError, convert: true}
