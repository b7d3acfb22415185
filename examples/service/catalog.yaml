# yaml-language-server: $schema=../../generator/faultbook/catalog.schema.json

package: shop_errors
title: Errors of the shop
url: https://example.org/shop
base: ShopError
output:
  helpers: [fastapi]
  targets: {openapi: api, typescript: web, rust: rs, pytest: false}

types:
  Rule:
    doc: A rule that a delivery address must keep.
    enum: [required, digits]
  Violation:
    doc: One part of an address that breaks a rule.
    message: "{part} ({rule})"
    fields:
      part: {type: str, doc: The name of the parameter.}
      rule: Rule
      value: {type: str, sensitive: true, doc: What was given.}

categories:
  OrderError: {doc: The order must be changed before it is sent again.}

errors:
  UnknownItem:
    code: SHOP1
    title: Unknown item
    parents: OrderError
    http: 404
    message: "there is no {item!r}; try {known:or}"
    fields: {item: str, known: "list[str]"}
    example: {item: salt, known: [rice, tea]}
  OutOfStock:
    code: SHOP2
    title: Out of stock
    parents: OrderError
    http: 409
    message: "shelf {shelf} has {left:# box|# boxes} of {item}"
    detail: "only {left:# box is|# boxes are} left"
    fields:
      item: str
      left: int
      days: {type: int, doc: Days until more are due.}
      shelf: {type: str, internal: true}
  BadOrder:
    code: SHOP3
    title: Bad order
    parents: OrderError
    http: 400
    message: "the order is refused: {reason}"
    fields: {reason: str}
    example: {reason: it asks for nothing}
    cases:
      Empty: it asks for nothing
      TooLarge:
        message: "it asks for more than {most}"
        fields: {most: int}
  SupplierDown:
    code: SHOP4
    title: The supplier does not answer
    http: 503
    retryable: true
    message: "cannot reach the supplier: {source}"
    detail: we cannot reach our supplier
    guide: Nothing was charged. Send the same order again after `Retry-After` seconds.
    source: OSError
    fields:
      wait: {type: int, header: Retry-After, doc: Seconds until it is worth trying again.}
  BadAddress:
    code: SHOP5
    title: Bad address
    parents: OrderError
    http: 400
    message: "the address has {violations:# fault|# faults}: {violations:and}"
    guide: guides/address.md
    fields: {violations: "list[Violation]"}
    example:
      violations: [{part: street, rule: required}, {part: postcode, rule: digits}]
  NoPostcode:
    code: SHOP6
    http: 400
    message: the order has no postcode
    deprecated: The service now answers with `BadAddress`.
