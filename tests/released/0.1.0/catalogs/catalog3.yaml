errors:
  SqliteError:
    message: "{op} failed with {status_name} ({status})"
    fields: {op: str, status: int}
  Corrupt:
    message: "the database is damaged: {reason}"
    fields: {reason: str}
    poison: always
  Busy: {message: the database is busy, retryable: true}
  Duplicate:
    message: "{table} already has that row"
    fields: {table: str}
  WriteFailed:
    message: "cannot write to {table}: {source}"
    fields: {table: str}
    source: SqliteError

statuses:
  sqlite:
    error: SqliteError
    check: checked
    success: [0, 100, 101]
    poisoned: {error: Corrupt, with: {reason: "{source}"}}
    values:
      1: SQLITE_ERROR
      5: {name: SQLITE_BUSY, becomes: Busy}
      11: {name: SQLITE_CORRUPT, poison: true, doc: The file is malformed., help: Restore a backup.}
      19: SQLITE_CONSTRAINT

boundaries:
  writing:
    doc: For statements that change a table.
    from: SqliteError
    to: WriteFailed
    fields: {table: str}
    statuses: {SQLITE_CONSTRAINT: Duplicate}
