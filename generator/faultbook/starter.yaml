package: my_errors
base: Error
output:
  helpers: []  # Also: lookup, convert, wire, problem.

categories:
  ConfigError:
    doc: A configuration cannot be used.
    exit: 78

errors:
  MissingSetting:
    code: E001
    category: ConfigError
    doc: A required setting has no value.
    message: "{file} does not set {key!r}"
    help: Add a line `{key} = ...` to {file}.
    fields:
      key: str
      file: {type: Path, doc: The file that was read.}
    bases: [KeyError]
    example: {key: port, file: app.toml}

  UnreadableConfig:
    code: E002
    category: ConfigError
    doc: A configuration file cannot be read.
    message: "cannot read the configuration: {source}"
    help: Check that the file exists and that you may read it.
    source: OSError
    example: {source: Permission denied}
