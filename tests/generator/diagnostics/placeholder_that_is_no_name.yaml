package: demo
errors:
  Gone:
    message: "{0} {name.upper} {name[0]} {name!x} {name:{width}} {name:>9999}"
    fields: {name: str}
