# A service's 15 errors, for the size of what is generated.
package: booking_errors
url: https://example.org/booking
output: {helpers: [fastapi], docs: false, tests: false}
categories:
  AuthError: {doc: The caller is not known or not allowed., http: 401}
  NotFound: {doc: Something that the request names does not exist., http: 404}
  Conflict: {doc: The request clashes with the present state., http: 409}
errors:
  MissingToken: {code: B01, parents: AuthError, message: the request has no token}
  ExpiredToken:
    code: B02
    parents: AuthError
    message: "the token expired on {day}"
    fields: {day: datetime.date}
  BadLogin:
    code: B03
    parents: AuthError
    message: "{user} cannot log in"
    fields: {user: str, password: {type: str, sensitive: true}}
  MissingScope:
    code: B04
    parents: AuthError
    http: 403
    message: "the token lacks {scopes}"
    fields: {scopes: "list[str]"}
  NoRoom: {code: B05, parents: NotFound, message: "there is no room {room}", fields: {room: int}}
  NoGuest: {code: B06, parents: NotFound, message: "there is no guest {name!r}", fields: {name: str}}
  NoBooking: {code: B07, parents: NotFound, message: "there is no booking {id}", fields: {id: int}}
  RoomTaken:
    code: B08
    parents: Conflict
    message: "room {room} is taken on {day}"
    help: Choose another day.
    fields: {room: int, day: datetime.date}
  AlreadyPaid: {code: B09, parents: Conflict, message: "booking {id} is paid", fields: {id: int}}
  TooLate: {code: B10, parents: Conflict, message: it is too late to cancel}
  TooManyGuests:
    code: B11
    http: 422
    message: "the room sleeps {most}, not {count}"
    fields: {count: int, most: int}
  Declined: {code: B12, http: 402, message: "the card was declined: {why}", fields: {why: str}}
  RateLimited:
    code: B13
    http: 429
    retryable: true
    message: too many requests
    fields: {wait: {type: int, header: Retry-After}}
  PaymentsDown:
    code: B14
    http: 503
    retryable: true
    message: "the payment service does not answer: {source}"
    source: OSError
  StorageFailed:
    code: B15
    message: "shard {shard} failed: {source}"
    fields: {shard: {type: str, internal: true}}
    source: Exception
