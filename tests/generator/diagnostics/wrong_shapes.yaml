package: demo
errors:
  Gone:
    message: [gone]
    exit: 300
    http: teapot
    retryable: maybe
    poison: allways
    code:
    fields: [name]
    source: {convert: true}
  Lost: lost
