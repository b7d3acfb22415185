package: my_errors
base: Error
output:
  helpers: []  # Also: lookup, convert, wire, problem, fastapi, telemetry.

categories:
  ConfigError:
    doc: A configuration cannot be used.
    exit: 78

errors:
  MissingSetting:
    code: E001
    parents: ConfigError
    doc: A required setting has no value.
    message: "{file} does not set {key!r}"
    help: Add a line `{key} = ...` to {file}.
    fields:
      key: str
      file: {type: Path, doc: The file that was read.}
    bases: [KeyError]
    example: {key: port, file: app.toml}

  OutOfRange:
    code: E002
    parents: ConfigError
    doc: A setting is larger than the program allows.
    message: "{key} is {value:,}, but the limit is {limit:,}"
    fields: {key: str, value: int, limit: int}
    example: {key: port, value: 70000, limit: 65535}
