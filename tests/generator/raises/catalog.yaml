package: bank_errors
base: BankError
output: {helpers: [convert, fastapi], targets: {markdown: false, pytest: false}}
categories:
  CardError: {doc: A card is refused.}
errors:
  Declined: {parents: CardError, http: 402, message: declined}
  Expired: {parents: CardError, http: 410, message: expired}
  Stolen: {parents: CardError, poison: always, message: stolen}
  Frozen:
    http: 423
    message: "frozen: {reason}"
    fields: {reason: str}
    cases: {ByBank: by the bank, ByOwner: by its owner}
  Unread: {transparent: true, source: {type: OSError, convert: true}}
  Garbled: {message: garbled, source: ValueError}
  Failed: {message: failed, fields: {op: str, status: int}}
  Busy: {message: busy}
  Unpaid: {message: unpaid}
  Skipped: {message: skipped, poison: never}
statuses:
  terminal: {error: Failed, values: {1: JAMMED, 2: BUSY}}
boundaries:
  paying: {from: CardError, to: Unpaid}
  skipping: {from: CardError, to: Skipped}
  dialling: {from: Failed, to: Unpaid, statuses: {BUSY: Busy}}
