package: depot_errors
url: https://example.org/depot
categories:
  StockError: {exit: 65, http: 409, bases: [LookupError]}
errors:
  Short:
    code: D1
    category: StockError
    message: "{count:,} of {item!r} are missing from {class}"
    help: Order {item}.
    fields:
      item: str
      count: int
      class: {type: str | None, default: null, if_none: any shelf}
      sizes: {type: "dict[tuple[int, int], bytes]", default: {}}
      pin: {type: str | None, default: null, sensitive: true}
    renamed_from: Lacking
    retryable: true
  Unread:
    code: D2
    transparent: true
    source: {type: OSError, convert: true}
    fields: {path: {type: Path | None, default: null}}
    location: true
  Failed:
    message: "{op}: {status_name}"
    fields: {op: str, status: int}
  Lost: {message: "lost: {source}", source: Exception}
  Plain: {freeform: true}
statuses:
  lift:
    error: Failed
    values: {1: {name: BUSY, help: Wait.}, 2: {name: FALLEN, poison: true}}
boundaries:
  lifting: {from: Failed, to: Lost}
