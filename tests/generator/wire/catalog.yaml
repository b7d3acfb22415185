# The catalog of the wire cases, which Python, TypeScript and Rust all run.
package: wire_errors
url: https://example.org/wire
output:
  helpers: [lookup, convert, fastapi, telemetry]
  targets: {typescript: web, rust: rs, openapi: api}

types:
  Report:
    doc: What one check found.
    fields:
      state: {type: State, default: open}
      worst: Violation | None
      all: {type: "dict[str, list[Violation]]", default: {}, doc: By the name of each form.}
  State: {enum: [open, refunded, "rooms:write", 2fa, "日本", Self, "+"]}
  Violation:
    message: "{path} {rule} ({value}, {shard}, {type})"
    fields:
      path: str
      rule: str
      value: {type: str, sensitive: true}
      shard: {type: str, internal: true}
      type: {type: int | None, default: null, if_none: untyped}

categories:
  AuthError: {doc: The caller may not do this., http: 403}
  Object:

errors:
  Invalid:
    code: W1
    http: 422
    message: "order {order} fails on shard {shard}: {violations:and}"
    detail: "{violations:# rule is|# rules are} broken: {violations:or}"
    help: "Mend {violations}."
    guide: See [the rules](https://example.org/rules).
    fields: {order: int, violations: "list[Violation]", shard: {type: str, internal: true}}
    example:
      violations: [{path: a, rule: is empty}, {path: b, rule: is long, type: 2}]
  Checked:
    code: W2
    message: "{report} is {state!r} or {state:>10}, not {others:or}"
    fields:
      report: Report
      state: {type: State, default: refunded}
      others: {type: "set[State]", default: [open]}
  Forbidden:
    code: W3
    parents: AuthError
    message: "{user!r} ({user!a}) lacks {scopes:and}, {scopes:# scope|# scopes}; {token!s:>12} {scopes}"
    fields: {user: str, scopes: "list[str]", token: {type: str | None, sensitive: true}}
  Counted:
    code: W4
    message: "{n} {n:,} {n:#x} {n:+08d} {n:_b} {n:*^9} {n:.1f} {n:# file|# files}"
    fields: {n: int}
  Measured:
    code: W5
    message: "{x} {x:.2f} {x:,.0f} {x:.3e} {x:G} {x:.3} {x:+.1%} {x:012.3f} {x:<9} {x:# g|# gs}"
    fields: {x: float}
  Held:
    code: W6
    message: "{type} {self} {data} {pair} {many} {sizes} {flag} {flag:d} {mode:.2} {file}"
    fields:
      type: 'Literal["a", "b"]'
      self: {type: str | None, if_none: nobody}
      data: bytes
      pair: tuple[str, int]
      many: tuple[float, ...]
      sizes: dict[int, bool]
      flag: bool
      mode: str
      file: Path
  Busy: {code: W7, http: 503, retryable: true, message: "busy {{now}} \"\u202e\\"}
  Wrapped:
    code: W8
    retryable: true
    message: "failed at {location}: {source}"
    detail: it failed
    source: {type: [OSError, Error], optional: true}
    location: true
  Refused:
    code: W9
    message: "{host} refused: {reason}"
    fields: {host: str, reason: str}
    cases:
      Closed: it is closed
      Full: {message: "{used:# seat is|# seats are} taken", fields: {used: int}}
  Timeout:
    parents: Refused
    deprecated: Raise Busy.
    fix: {host: gateway, reason: "no answer from {host}"}
  Driver:
    message: "{op} failed with {status_name}"
    fields: {op: str, status: int}
  Passed: {freeform: true, poison: always}

statuses:
  driver:
    error: Driver
    values: {1: SLOW, 2: {name: DEAD, poison: true}}
