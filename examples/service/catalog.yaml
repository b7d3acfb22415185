# yaml-language-server: $schema=../../generator/faultbook/catalog.schema.json

package: shop_errors
title: Errors of the shop
url: https://example.org/shop
base: ShopError
output:
  helpers: [fastapi]
  targets: {openapi: api, typescript: web, markdown: false, pytest: false}

errors:
  UnknownItem:
    code: SHOP1
    title: Unknown item
    http: 404
    message: "there is no {item!r}"
    fields: {item: str}
  OutOfStock:
    code: SHOP2
    title: Out of stock
    http: 409
    message: "only {left} of {item} are left"
    fields:
      item: str
      left: int
      restock: {type: datetime.date, doc: When more are due.}
      shelf: {type: str, internal: true}
  BadOrder:
    code: SHOP3
    title: Bad order
    http: 400
    message: "the order is refused: {reason}"
    fields: {reason: str}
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
    source: OSError
    fields:
      wait: {type: int, header: Retry-After, doc: Seconds until it is worth trying again.}
