errors:
  TillError:
    code: T001
    message: "{op}: {status_name} ({status})"
    help: Call support.
    fields: {op: str, status: int}
  PrinterError:
    message: "{op}: {status}"
    fields: {op: str, status: int}
  TillBroken:
    message: "the till is broken: {reason}"
    fields: {reason: str}
    poison: always
  OutOfPaper:
    message: out of paper
  Declined:
    message: "{card} was declined"
    fields: {card: str}
  PaymentFailed:
    message: "{text} at {location}"
    fields: {text: str}
    location: true
  Harmless:
    message: harmless
    poison: never

statuses:
  till:
    error: TillError
    poisoned: {error: TillBroken, with: {reason: "{source}"}}
    values:
      0: OK
      1: {name: BUSY, doc: Another sale is open., help: Finish the other sale.}
      2: {name: NO_PAPER, becomes: OutOfPaper}
      3: DECLINED
      0x10: {name: ON_FIRE, poison: true}
  printer:
    error: PrinterError
    check: printed
    success: non-negative
    values:
      -5: EIO

boundaries:
  paying:
    from: [TillError, PrinterError, ConnectionError]
    to:
      error: PaymentFailed
      with: {text: "paying with {card}: {source}"}
    fields: {card: str}
    statuses: {DECLINED: Declined}
  outermost:
    from: ShopError
    to: Wrapped
  ignoring:
    from: ShopError
    to: Harmless
