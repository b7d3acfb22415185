# Uses every part of the language.
package: shop_errors
doc: What can go wrong in a shop.
url: https://example.org/shop
base: {name: ShopError, mixin: shop_mixins.Shouting}
include: [statuses.yaml, features.yaml]
skip_frames: shop_internals
retired_codes: [S000]
constants:
  SIZES: {type: "tuple[int, ...]", value: [1, 2]}

categories:
  OrderError:
    exit: 65
    http: 422
    help: Check order {order}.
    fields:
      order: int
      note: {type: str | None, default: null}
  Transient:
    retryable: true
    bases: [builtins.TimeoutError]
  ShopWarning:
    root: false
    bases: UserWarning
    freeform: true

errors:
  OutOfStock:
    code: S001
    category: OrderError
    message: "order {order:04} needs {count:,} of {item!r} {{today}}"
    fields:
      item: str
      count: {type: int, doc: How many were ordered.}
    renamed_from: SoldOut
    example: {order: 7, item: tea, count: 1200}
  Backordered:
    parents: [OutOfStock, Transient]
    fields:
      days: {type: int | None, default: null, keyword_only: true, if_none: some}
    help: Wait {days} days.
  Discontinued:
    code: S002
    parents: OutOfStock
    deprecated: Use OutOfStock.
  BadLogin:
    code: S003
    message: "{user} cannot log in with {password!r:>20}"
    help: "{password} is wrong."
    fields:
      user: str
      password: {type: str, sensitive: true}
    http: 401
  Everything:
    code: S004
    message: "{ratio:.1%} {path} {sizes} {mode} {price:.2f}"
    fields:
      ratio: float
      path: Path
      sizes: tuple[int, ...]
      mode: Literal["fast", "slow", 3]
      price: decimal.Decimal
      raw: {type: bytes, default: "é"}
      pair: {type: "tuple[str, Path] | None", default: null}
      tags: {type: "list[str]", default: [new]}
      counts: {type: "dict[int, set[str]]", default: {}}
      home: {type: Path, default: /srv/shop}
      other: {type: OutOfStock | None, default: null}
      anything: {type: Any, default: null}
  Unreadable:
    code: S005
    transparent: true
    source: {type: OSError, convert: true}
    fields:
      path: {type: str | None, default: null}
      token: {type: str | None, default: null, sensitive: true}
    bases: OSError
  Absent:
    code: S006
    message: "absent at {location}: {source}"
    source: {type: FileNotFoundError, convert: true}
    location: true
  BadJson:
    code: S007
    message: "{name} is not JSON: {source}"
    fields: {name: str}
    source: [json.JSONDecodeError, UnicodeDecodeError]
  Wrapped:
    message: "while shopping: {source}"
    source: {type: [Exception, ShopError], optional: true}
  TimeoutError:
    category: Transient
    message: timed out
  TypeError:
    message: a class may take a builtin's name
  Legacy:
    freeform: true
    fields:
      response: {type: object, default: null}
  Parsed:
    mixin: {class: shop_mixins.FromLine, replaces: constructor}
    example: {args: ["7: no tea"]}
  Counted:
    mixin: {class: shop_mixins.Plural, replaces: message}
    fields: {count: int}
  Recounted:
    parents: Counted
    message: "counted {count} again"
  Lengthy:
    message: m
    fields:
      a_name_so_long_that_it_cannot_be_assigned_on_one_line:
        type: Literal["the first of the choices", "the second of the choices"] | None
        default: null
  Both:
    parents: [ShopWarning, OutOfPaper]
  LowStock:
    category: ShopWarning
  Noted:
    code: S008
    title: A note was left
    message: "{text} on {shelf}"
    attributes: {retries: 2, tags: [a, b]}
    args: fields
    fields:
      text: str
      shelf: {type: int, internal: true, attribute: _shelf}
      wait: {type: datetime.timedelta | None, default: null, header: Retry-After}
      more: {type: "dict[str, int]", extra: true}
  _Fixed:
    parents: Noted
    fields: {item: str}
    fix: {text: "no {item!r}"}
    drop: wait
    order: [item, shelf]
  Closing:
    code: S009
    message: closing
    bases: SystemExit
  BadOrder:
    code: S010
    number: 10
    http: 400
    message: "order {order} is refused: {reason}"
    help: Mend the order.
    fields: {order: int, reason: str}
    cases:
      Empty: it has no {{items}}
      TooHeavy:
        number: 11
        doc: A courier cannot lift it.
        message: "it weighs {kilos:.1f} kg, on {shelf}"
        help: Take out {kilos} kg.
        fields:
          kilos: float
          shelf: {type: Path, internal: true}
          urgent: {type: bool, default: false}
          tags: {type: "list[str]", default: []}
