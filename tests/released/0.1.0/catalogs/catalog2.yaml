errors:
  Unreadable:
    transparent: true
    source: {type: OSError, convert: true}
    fields:
      path: {type: str | None, default: null}
    bases: [OSError]
  BadConfig:
    message: "{name} is not valid: {source}"
    fields: {name: str}
    source: [json.JSONDecodeError, UnicodeDecodeError]
    example: {name: app.json, source: Expecting value}
