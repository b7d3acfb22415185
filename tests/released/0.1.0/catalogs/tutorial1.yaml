package: pantry_errors

errors:
  OutOfStock:
    code: P001
    doc: The pantry holds less than a recipe needs.
    message: "need {wanted:,} g of {item}, but have {held:,} g"
    help: Buy more {item}.
    fields: {item: str, wanted: int, held: int}
    example: {item: flour, wanted: 1500, held: 200}

  UnreadableStock:
    code: P002
    message: "cannot read the stock list {path}: {source}"
    fields: {path: str}
    source: [OSError, json.JSONDecodeError]
