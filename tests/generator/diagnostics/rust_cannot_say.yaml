package: demo
output: {targets: {rust: rs}}
types:
  Vec: {fields: {cause: OSError}}
errors:
  A:
    message: "{count:n}"
    fields: {count: int, due: datetime.date, either: int | str}
  B: {mixin: {class: mine.Text, replaces: message}}
